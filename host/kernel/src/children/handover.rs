//! What passes from a parent to a new child: an input, the handles in it, documents and taint.

use std::collections::BTreeSet;
use std::sync::Arc;

use lazaret_core::manifest::Content;
use lazaret_core::{Code, Failure, Provenance, Rejection, Taint};
use serde_json::Value;
use tokio::time::Instant;

use super::follow_up::Followed;
use crate::policy::{Child, Definition, Grant};
use crate::report::{RecoverableError, host_failed};
use crate::run::{Run, RunStart, SharedDocument, check_json};

#[derive(Default)]
pub(super) struct Handover {
    pub(super) input: ChildInput,
    pub(super) start: RunStart,
    /// Documents that were selected for the child but are outside its scope.
    pub(super) withheld: Vec<Arc<SharedDocument>>,
}

#[derive(Default)]
pub(super) struct ChildInput {
    /// The input that the child receives.
    pub(super) text: String,
    /// The input with its handles replaced by their text, if it had any. Schemas are checked against this.
    opened: Option<String>,
    pub(super) refusal: Option<RecoverableError>,
    is_checked: bool,
    /// Whether the text is a question for a follow-up, which no input schema applies to.
    is_question: bool,
}

impl Handover {
    /// Builds the handover. A bad handle counts as invalid input for the child, not as a failure of
    /// the parent.
    pub(super) fn new(
        parent: &Run,
        request: &Child,
        grant: &Grant,
        followed: Option<Result<Followed, RecoverableError>>,
    ) -> Self {
        followed
            .transpose()
            .and_then(|it| Self::try_new(parent, request, grant, it))
            .unwrap_or_else(|refusal| Self {
                input: ChildInput { refusal: Some(refusal), ..ChildInput::default() },
                ..Self::default()
            })
    }

    fn try_new(
        parent: &Run,
        request: &Child,
        grant: &Grant,
        followed: Option<Followed>,
    ) -> Result<Self, RecoverableError> {
        let name = grant.name();
        let unfit = |rejection| RecoverableError::of_arguments(rejection, name);
        let (mut start, mut withheld) = (parent.start_of_child(), Vec::new());
        match followed {
            Some(Followed { latest, .. }) => start = follow_up(parent, &latest, grant)?,
            None => {
                (start.documents, withheld) = (chosen_documents(parent, request).map_err(unfit)?)
                    .into_iter()
                    .partition(|held| held.provenance.is_within(&grant.scope));
            }
        }
        start
            .provenance
            .absorb(&Provenance::new(request.has_untrusted_input.then_some(Taint::Input), None));

        let question = request.follow_up.as_deref().map(Value::from);
        let mut input = ChildInput {
            text: "{}".to_owned(),
            is_question: question.is_some(),
            ..ChildInput::default()
        };
        if let Some(value) = question.as_ref().or(request.input.as_ref()) {
            input.text = value.to_string();
            let (value, _, opened) = parent.open(&input.text).map_err(unfit)?;
            if !opened.provenance.is_within(&grant.scope) {
                let message = format!(
                    "a handle holds text from outside the accounts or classifications of `{name}`"
                );
                let remedy =
                    "; text with no account can go to a restricted child only if it is `shared`";
                return Err(parent.deny_with_remedy(message, remedy));
            }
            input.opened = (!opened.handles.is_empty()).then(|| value.to_string());
            // As with documents, a child gets the text and its taint unless it takes its content sealed.
            if grant.definition.content() == Content::Sealed && !grant.unseals_everything() {
                start.handles.extend(&opened.handles);
            } else if let Some(text) = &input.opened {
                input.text = text.clone();
                opened.handles.mark_read();
                start.provenance.absorb(&opened.provenance);
            }
        }
        Ok(Self { input, start, withheld })
    }
}

/// A follow-up remembers all that `earlier` read, so it must be allowed to see as much.
fn follow_up(parent: &Run, earlier: &Run, grant: &Grant) -> Result<RunStart, RecoverableError> {
    let (had, has) = (&earlier.grant.scope, &grant.scope);
    if had.accounts() != has.accounts() || had.classifications() != has.classifications() {
        let message = format!(
            "a follow-up to `{}` cannot narrow its accounts or classifications",
            grant.name()
        );
        return Err(RecoverableError::new(Code::InvalidInput, message));
    }
    Ok(parent.start_of_follow_up(earlier).ok_or_else(host_failed)?)
}

fn chosen_documents(parent: &Run, request: &Child) -> Result<Vec<Arc<SharedDocument>>, Rejection> {
    let all = parent.state().documents.clone();
    let Some(wanted) = &request.documents else { return Ok(all) };
    let find = |wanted: &Value| match wanted {
        Value::String(handle) => parent.sealed_document(handle),
        index => all.get(usize::try_from(index.as_u64()?).ok()?).cloned(),
    };
    let chosen: Option<Vec<_>> = wanted.iter().map(find).collect();
    let mut chosen = chosen
        .ok_or_else(|| Rejection::plain("it names a document that this run does not hold"))?;
    let mut seen = BTreeSet::new();
    chosen.retain(|held| seen.insert(Arc::as_ptr(held)));
    Ok(chosen)
}

impl ChildInput {
    /// Checks the input against the child's schemas, and returns the refusal if any. `Err` ends the
    /// calling run.
    pub(super) async fn fault(
        &mut self,
        definition: &Definition,
        deadline: Instant,
    ) -> Result<Option<RecoverableError>, Failure> {
        if self.refusal.is_some()
            || self.is_question
            || std::mem::replace(&mut self.is_checked, true)
        {
            return Ok(self.refusal.take());
        }
        let (name, vouched) = (&definition.name, definition.vouched_input_schemas().count());
        for (index, schema) in definition.input_schemas().enumerate() {
            let text = self.opened.as_ref().unwrap_or(&self.text).clone();
            let Err(rejection) = check_json(text, [schema.clone()].into(), deadline).await? else {
                continue;
            };
            let mut error = RecoverableError::of_arguments(rejection, name);
            if index >= vouched {
                error.words =
                    format!("the input for `{name}` does not fit the schema in its manifest");
            } else if self.opened.is_some() {
                // The detail could quote the keys of sealed text.
                error.words.clone_from(&error.failure.message);
            }
            return Ok(Some(error));
        }
        Ok(None)
    }

    /// Refuses any input but `{}` for a child that is called as a tool and has no input schema.
    pub(super) fn unwanted_by(&self, definition: &Definition) -> Option<RecoverableError> {
        let is_unwanted = self.refusal.is_none()
            && !self.is_question
            && self.text != "{}"
            && definition.input_schemas().next().is_none();
        let message = || format!("`{}` takes no arguments; call it with {{}}", definition.name);
        is_unwanted.then(|| RecoverableError::new(Code::InvalidInput, message()))
    }
}
