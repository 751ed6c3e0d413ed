//! Gathers what an approver is shown beside a call: the documents, the calls so far and the quotations.
//!
//! Only a recorded tree can wait for an approver, so no other keeps any of this.

use std::collections::VecDeque;
use std::sync::Arc;

use lazaret_core::{Answer, Code, Failure, Taint, lock};
use serde_json::Value;

use super::{Run, SharedDocument};
use crate::store::{CallSummary, Evidence, ShownDocument, ShownText};

const MAX_CALLS: usize = 50;
const MAX_QUOTATIONS: usize = 100;
const MAX_ATTACHMENTS: usize = 50;

/// These three are in bytes.
const MAX_VALUE: usize = 16 << 10;
const MAX_TEXT: usize = 64 << 10;
const MAX_ALL_TEXTS: usize = 512 << 10;

#[derive(Default)]
pub(super) struct KeptEvidence {
    calls: VecDeque<CallSummary>,
    calls_left_out: u64,
    quotations: Vec<(String, String)>,
}

impl Run {
    /// `text` is the arguments as the guest wrote them, and `changed` is what an approver made of them.
    pub(crate) fn keep_call(
        &self,
        (tool, is_write): (&str, bool),
        (text, changed): (&str, Option<Value>),
        result: Result<&Value, Failure>,
    ) {
        let still_waits = result.as_ref().is_err_and(|it| it.code == Code::Suspended);
        if self.recording().is_none() || still_waits {
            return;
        }
        let opened = || self.open(text).map_or_else(|_| text.into(), |(arguments, ..)| arguments);
        let call = CallSummary {
            tool: tool.to_owned(),
            is_write,
            arguments: shortened(&changed.unwrap_or_else(opened)),
            result: result.as_ref().ok().map(|result| shortened(result)),
            error: result.err().map(|failure| failure.message),
        };
        let kept = &mut *lock(&self.tree().evidence);
        if kept.calls.len() == MAX_CALLS {
            kept.calls.pop_front();
            kept.calls_left_out += 1;
        }
        kept.calls.push_back(call);
    }

    pub(crate) fn count_kept_calls(&self) -> u64 {
        let kept = lock(&self.tree().evidence);
        kept.calls.len() as u64 + kept.calls_left_out
    }

    pub(super) fn keep_quotations(&self, answer: &Answer) {
        for quote in answer.quotes().iter().filter(|_| self.recording().is_some()) {
            let words = match answer.output().pointer(&quote.field) {
                Some(Value::String(words)) => words.clone(),
                other => other.map(Value::to_string).unwrap_or_default(),
            };
            let kept = &mut lock(&self.tree().evidence).quotations;
            if kept.len() < MAX_QUOTATIONS && words.len() <= MAX_VALUE {
                kept.push((quote.field.clone(), words));
            }
        }
    }

    pub(crate) fn evidence(
        self: &Arc<Self>,
        sealed_arguments: Vec<(String, Vec<Taint>)>,
        recipient: Option<String>,
    ) -> Evidence {
        let (mut room, sender) = (MAX_ALL_TEXTS, self.verified_sender());
        let documents = self.input_documents().iter().map(|held| shown(held, &mut room)).collect();
        let kept = lock(&self.tree().evidence);
        Evidence {
            documents,
            unverified_because: sender.as_ref().err().map(|cause| (*cause).to_owned()),
            verified_sender: sender.ok(),
            recipient,
            calls: kept.calls.iter().cloned().collect(),
            calls_left_out: kept.calls_left_out,
            sealed_arguments,
            quotations: kept.quotations.clone(),
        }
    }
}

fn shortened(value: &Value) -> Value {
    match value.to_string() {
        json if json.len() > MAX_VALUE => format!("{}…", start(&json, MAX_VALUE)).into(),
        _ => value.clone(),
    }
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// `room` is how many more bytes of text may be kept.
fn shown(held: &SharedDocument, room: &mut usize) -> ShownDocument {
    let read = held.value();
    let line = |value: &Value| value.as_str().map(|text| start(text, 1_000).to_owned());
    let mut text_of = |name: Option<String>, part: &Value| {
        let whole = part["text"].as_str().unwrap_or_default();
        let text = start(whole, MAX_TEXT.min(*room)).to_owned();
        *room -= text.len();
        ShownText { name: name.unwrap_or_default(), is_cut: text.len() < whole.len(), text }
    };
    let body = text_of(Some(held.file.name.clone()), &read);
    let parts_of = |part| Value::as_array(part).into_iter().flatten();
    let (mut pending, mut attachments) =
        (VecDeque::from_iter(parts_of(&read["attachments"])), Vec::new());
    while let Some(part) = pending.pop_front().filter(|_| attachments.len() < MAX_ATTACHMENTS) {
        attachments.push(text_of(line(&part["name"]), part));
        pending.extend(parts_of(&part["attachments"]));
    }
    ShownDocument {
        is_earlier: held.is_earlier,
        from: line(&read["from"]["address"]),
        subject: line(&read["subject"]),
        date: line(&read["date"]),
        body,
        attachments,
    }
}
