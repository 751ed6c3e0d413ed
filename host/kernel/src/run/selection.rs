//! `select`, `items` and `reveal`. What each answer tells of untrusted text is counted before it is given.
//!
//! Every way in which one of them can fail on sealed text has the same message, so a failure is one answer.

use std::sync::Arc;

use lazaret_core::schema::{self, Class, Classes, ClosedUpTo, REST};
use lazaret_core::{
    Code, Failure, Provenance, Rejection, Schema, Setting, excerpt, json, lock, revealed,
};
use lazaret_engine::blocking;
use serde_json::Value;

use super::handles::{HANDLE_LENGTH, SealedValue};
use super::sealed_json::SealedJson;
use super::{HANDLE_PREFIX, Run, checked};
use crate::policy::Import;
use crate::report::RecoverableError;

/// Starts the message that an agent sees for a missing part, file or tool result. It is a prefix and not a
/// code, because released guests test for `tool_failed`.
pub(crate) const NOT_FOUND: &str = "not_found: ";

/// Larger text is parsed on a thread of its own.
const QUICK_TO_PARSE: usize = 64 << 10;

/// A schema whose fields are all closed.
pub(crate) struct ClosedSchema {
    pub(crate) schema: Schema,
    classes: Classes,
}

/// The items of a list, before any handles are made for them.
pub(crate) enum Items {
    Plain(Vec<Value>),
    Sealed(Arc<SealedJson>, Arc<Provenance>),
}

impl ClosedSchema {
    /// Blocks. The error quotes the schema, so it is only for the schema's author.
    pub(crate) fn new(text: &str, limits: ClosedUpTo) -> Result<Self, RecoverableError> {
        let refused = |cause: &str, detail: String| RecoverableError {
            failure: Failure::new(Code::InvalidInput, format!("the schema for `reveal` {cause}")),
            words: format!("the schema for `reveal` {cause}: {detail}"),
        };
        let invalid =
            |error: schema::BadSchema| refused("is not valid", excerpt(&error.to_string()));
        let schema = schema::from_agent(text).map_err(invalid)?;
        let classes = Classes::new(std::slice::from_ref(&schema), limits).map_err(invalid)?;
        match classes.fields().into_iter().find(|field| field.class == Class::Text) {
            None => Ok(Self { schema, classes }),
            Some(field) => {
                let place = if field.pointer.is_empty() { "it" } else { &excerpt(&field.pointer) };
                let remedy = field.remedy.unwrap_or_default();
                Err(refused("is not closed", format!("{place} can hold text; {remedy}")))
            }
        }
    }
}

impl Items {
    /// The bytes that handles for them take.
    pub(crate) fn size_of_handles(&self) -> usize {
        match self {
            Self::Plain(_) => 0,
            Self::Sealed(list, _) => list.items().map_or(0, <[_]>::len) * HANDLE_LENGTH,
        }
    }
}

impl Run {
    /// The part of a value at a JSON pointer. The outer error ends the run.
    pub(crate) async fn select(
        &self,
        value: &str,
        pointer: &str,
    ) -> Result<Result<Value, RecoverableError>, Failure> {
        match self.find_part(value, pointer).await {
            Ok(Ok(plain)) => Ok(Ok(plain)),
            Ok(Err(sealed)) => lock(&self.handles).put(sealed).map(|handle| Ok(handle.into())),
            Err(error) => Ok(Err(error)),
        }
    }

    /// A plain part, or else a sealed one.
    async fn find_part(
        &self,
        value: &str,
        pointer: &str,
    ) -> Result<Result<Value, SealedValue>, RecoverableError> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(invalid("the pointer for `select` must start with `/`, as in `/orders/0`"));
        }
        let missing = || RecoverableError {
            failure: Failure::new(Code::InvalidInput, "`select` found no such part"),
            words: format!("{NOT_FOUND}there is nothing at {}", excerpt(pointer)),
        };
        let mut steps = json::pointer_steps(pointer).into_iter().peekable();
        let mut value = parse(value, "select")?;
        loop {
            let Some(step) = steps.peek() else { return Ok(Ok(value)) };
            let (part, is_past_the_step) = match value {
                Value::String(ref text) if text.starts_with(HANDLE_PREFIX) => break,
                Value::Array(items) => {
                    (step.parse().ok().and_then(|index| items.into_iter().nth(index)), true)
                }
                // Members that a schema does not name are behind one handle.
                Value::Object(mut members) => match members.remove(step) {
                    None => (members.remove(REST).filter(Value::is_string), false),
                    member => (member, true),
                },
                _ => (None, true),
            };
            value = part.ok_or_else(missing)?;
            steps.next_if(|_| is_past_the_step);
        }
        let (whole, provenance) = self.parsed(value.as_str().unwrap_or_default(), "select").await?;
        self.learn_of(&provenance, revealed::SUCCESS_OR_FAILURE);
        let part = whole.as_ref().and_then(|whole| steps.try_fold(whole, |it, step| it.get(&step)));
        Ok(Err(SealedValue::Part(part.ok_or_else(missing)?.clone(), provenance)))
    }

    /// Finds a list's items. [`seal_items`](Self::seal_items) then gives them to the run.
    pub(crate) async fn find_items(&self, value: &str) -> Result<Items, RecoverableError> {
        let no_list = || invalid("the value for `items` is not a list");
        match parse(value, "items")? {
            Value::Array(items) => Ok(Items::Plain(items)),
            Value::String(handle) if handle.starts_with(HANDLE_PREFIX) => {
                let (list, provenance) = self.parsed(&handle, "items").await?;
                let count = list.as_ref().and_then(|list| Some(list.items()?.len()));
                self.learn_of(
                    &provenance,
                    count.map_or(revealed::SUCCESS_OR_FAILURE, revealed::length),
                );
                Ok(Items::Sealed(list.filter(|_| count.is_some()).ok_or_else(no_list)?, provenance))
            }
            _ => Err(no_list()),
        }
    }

    pub(crate) fn seal_items(&self, items: Items) -> Result<Value, Failure> {
        match items {
            Items::Plain(items) => Ok(items.into()),
            Items::Sealed(list, provenance) => {
                let mut handles = lock(&self.handles);
                let each = list.items().into_iter().flatten();
                each.map(|it| handles.put(SealedValue::Part(it.clone(), provenance.clone())))
                    .collect()
            }
        }
    }

    /// The value with its handles opened, if that fits the schema. Do not await this on a guest's fiber.
    pub(crate) async fn reveal(
        &self,
        value: &str,
        closed: Arc<ClosedSchema>,
    ) -> Result<Result<Value, RecoverableError>, Failure> {
        let handle = match parse(value, "reveal") {
            Ok(Value::String(text)) if text.len() == HANDLE_LENGTH => text,
            Ok(_) => String::new(),
            Err(error) => return Ok(Err(error)),
        };
        if handle.starts_with(HANDLE_PREFIX)
            && let Err(error) = self.held(&handle, "reveal")
        {
            return Ok(Err(error));
        }
        let (price, opened) = (revealed::value_or_failure(closed.classes.bits()), self.open(value));
        // A value that could not be opened may have been too large, which depends on the sealed text.
        if opened.as_ref().ok().is_none_or(|(.., opened)| opened.provenance.taint().is_some()) {
            self.learn(price);
        }
        let unfit = || invalid("the value for `reveal` does not fit its schema");
        let Ok((value, length, opened)) = opened else { return Ok(Err(unfit())) };
        opened.handles.mark_read();
        let is_quick = schema::is_quick(length, std::slice::from_ref(&closed.schema));
        let judged = checked(is_quick, self.deadline(), move |out_of_time| {
            schema::validate(&value, length, std::slice::from_ref(&closed.schema), out_of_time)?;
            // Sealing writes each number in one form, and would find any text that was left.
            closed.classes.seal(&value, &mut |_| Err(Rejection::plain("it has text")))
        });
        Ok(judged.await?.map_err(|_| unfit()))
    }

    /// Seals a whole value, whatever its provenance.
    pub(crate) fn seal_whole(&self, value: &Value, from: Provenance) -> Result<Value, Failure> {
        let sealed = SealedValue::Text(value.to_string().into(), from.into());
        lock(&self.handles).put(sealed).map(Value::from)
    }

    /// Whether some JSON has a handle of untrusted text, in a run that can make handles of its own. Such a run can
    /// shape any number of them so that the way in which a call is refused spells the text out.
    pub(crate) fn may_be_probing_with(&self, json: impl FnOnce() -> Option<String>) -> bool {
        let makes_handles =
            [Import::Selection, Import::Ask].iter().any(|it| it.is_granted(&self.grant));
        let is_untrusted = |piece: &SealedValue| piece.provenance().taint().is_some();
        makes_handles
            && json().is_some_and(|json| lock(&self.handles).named_in(&json).any(is_untrusted))
    }

    fn learn_of(&self, provenance: &Provenance, bits: f64) {
        if provenance.taint().is_some() {
            self.learn(bits);
        }
    }

    /// Stops the run once the text that it has had parsed takes more memory than its sandbox may.
    fn count_parsed(&self, bytes: usize) -> Result<(), Failure> {
        let (mut handles, limit) = (lock(&self.handles), self.grant.limits.memory);
        handles.bytes_parsed = handles.bytes_parsed.saturating_add(bytes);
        if handles.bytes_parsed <= limit.bytes() {
            return Ok(());
        }
        drop(handles);
        let message = format!(
            "the values that it selects from take more than {limit}; raise {}",
            Setting::Memory
        );
        self.stop(Failure::new(Code::OutOfMemory, message));
        self.check_running()
    }

    fn held(&self, handle: &str, function: &str) -> Result<SealedValue, RecoverableError> {
        let held = lock(&self.handles).get(handle).cloned();
        Ok(held.map_err(|no| no.into_failure(Code::InvalidInput, &subject(function)))?)
    }

    /// What a handle stands for. Each handle's text is parsed once. A document that could not be read has none.
    async fn parsed(
        &self,
        handle: &str,
        function: &str,
    ) -> Result<(Option<Arc<SealedJson>>, Arc<Provenance>), RecoverableError> {
        let held = self.held(handle, function)?;
        let provenance = match &held {
            SealedValue::Part(part, provenance) => {
                return Ok((Some(part.clone()), provenance.clone()));
            }
            SealedValue::Text(_, provenance) => provenance.clone(),
            SealedValue::Document(document) => Arc::new(document.provenance.clone()),
        };
        if let Some(known) = lock(&self.handles).parsed.get(handle) {
            return Ok((known.clone(), provenance));
        }
        let is_quick = held.size() <= QUICK_TO_PARSE;
        held.mark_read();
        let parse = move || {
            let value = json::parse(&held.json().ok()?).ok()?;
            // Each value becomes an allocation of its own, which about doubles its size.
            Some((json::footprint(&value).saturating_mul(2), SealedJson::new(value)))
        };
        let parsed = if is_quick { parse() } else { blocking(parse).await.ok().flatten() };
        let (bytes, parsed) = parsed.unzip();
        self.count_parsed(bytes.unwrap_or(0))?;
        lock(&self.handles).parsed.insert(handle.to_owned(), parsed.clone());
        Ok((parsed, provenance))
    }
}

fn subject(function: &str) -> String {
    format!("the value for `{function}`")
}

fn parse(value: &str, function: &str) -> Result<Value, RecoverableError> {
    let refused =
        |error| Rejection::from(error).into_failure(Code::InvalidInput, &subject(function));
    Ok(json::parse(value).map_err(refused)?)
}

fn invalid(message: &str) -> RecoverableError {
    RecoverableError::new(Code::InvalidInput, message)
}
