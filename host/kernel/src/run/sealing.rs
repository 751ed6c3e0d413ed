//! Taint tracking and sealing for the text that enters and leaves a run.
//!
//! Untrusted text either taints the run that receives it, or is sealed: replaced by an opaque handle.

use std::fmt::Write;
use std::sync::Arc;

use lazaret_core::schema::Classes;
use lazaret_core::{Code, Failure, Provenance, Rejection, json, lock};
use lazaret_engine::Sha;
use serde_json::Value;

use super::handles::{HandleOpener, HandleTable, Lookalikes, SealedValue};
use super::{OpenedHandles, Run, SharedDocument};
use crate::report::RecoverableError;
use crate::store::Event;

impl Run {
    /// Records that the run received unsealed text with this provenance. Untrusted text taints the run.
    pub(crate) fn mark_read(&self, provenance: &Provenance) {
        self.state().provenance.absorb(provenance);
    }

    /// The provenance of all that the run has read.
    pub(crate) fn provenance(&self) -> Provenance {
        self.state().provenance.clone()
    }

    /// Records that the run's output includes sealed text with this provenance, which the run has not read.
    pub(crate) fn pass_on(&self, provenance: &Provenance) {
        self.state().passed_on.absorb(provenance);
    }

    /// The run's taint, without labels. Children inherit it, and calls are checked against it.
    pub(crate) fn taint(&self) -> Provenance {
        self.state().provenance.without_labels()
    }

    pub(crate) fn is_tainted(&self) -> bool {
        self.state().provenance.taint().is_some()
    }

    /// Where the text in its output came from.
    pub(crate) fn output_provenance(&self) -> Provenance {
        let state = self.state();
        let mut all = state.provenance.clone();
        all.absorb(&state.passed_on);
        all
    }

    /// Prepares a child's output or a tool's result for this run. Untrusted free text is replaced by handles,
    /// unless the run is already tainted or unseals everything.
    pub(crate) fn receive(
        &self,
        value: &Value,
        classes: &Classes,
        provenance: &Provenance,
    ) -> Result<Value, Failure> {
        let needs_sealing = provenance.taint().is_some() && !self.is_tainted();
        if (!needs_sealing || self.grant.unseals_everything()) && classes.has_text(value) {
            if needs_sealing {
                self.audit(|| Event::Unsealed { sha256: Sha::of_json(value) });
            }
            self.mark_read(provenance);
            return Ok(value.clone());
        }
        let (mut handles, mut shared) = (lock(&self.handles), None);
        classes.seal(value, &mut |text| {
            let provenance = shared.get_or_insert_with(|| Arc::new(provenance.clone())).clone();
            let mut json = String::with_capacity(text.as_str().map_or(0, |text| text.len() + 16));
            _ = write!(json, "{text}");
            handles.put(SealedValue::Text(json.into(), provenance)).map(Value::String)
        })
    }

    /// Parses JSON that this run wrote, and replaces its handles with their text. Also returns the new
    /// length.
    pub(crate) fn open(&self, text: &str) -> Result<(Value, usize, OpenedHandles), Rejection> {
        self.open_with(text, |opener, value| opener.open(value).map(drop))
    }

    /// Like [`open`](Self::open), for a tool's arguments. `check` is given the name of each that has a handle.
    pub(crate) fn open_arguments(
        &self,
        text: &str,
        check: impl Fn(&str) -> Result<(), Rejection>,
    ) -> Result<(Value, usize, OpenedHandles), Rejection> {
        let mut arguments = Vec::new();
        let (value, length, opened) = self.open_with(text, |opener, value| {
            for (name, argument) in value.as_object_mut().into_iter().flatten() {
                if opener.open(argument)? {
                    check(name)?;
                    arguments.push((name.clone(), std::mem::take(&mut opener.sources)));
                }
            }
            Ok(())
        })?;
        Ok((value, length, OpenedHandles { arguments, ..opened }))
    }

    fn open_with(
        &self,
        text: &str,
        open: impl FnOnce(&mut HandleOpener<'_>, &mut Value) -> Result<(), Rejection>,
    ) -> Result<(Value, usize, OpenedHandles), Rejection> {
        let (mut value, is_tainted, handles) =
            (json::parse(text)?, self.is_tainted(), lock(&self.handles));
        let lookalikes = match self.grant.definition.plan() {
            _ if is_tainted => Lookalikes::Kept,
            Some(_) => Lookalikes::Refused,
            None => Lookalikes::RefusedIfLong,
        };
        let mut opener = handles.opening(self.grant.limits.output_size, lookalikes);
        open(&mut opener, &mut value)?;
        opener.finish(&value, text.len()).map(|(length, opened)| (value, length, opened))
    }

    /// Gives the run a handle for a document, which it can pass on and cannot read.
    pub(crate) fn seal_document(&self, document: &Arc<SharedDocument>) -> Result<String, Failure> {
        lock(&self.handles).put(SealedValue::Document(document.clone()))
    }

    /// The document that one of its handles stands for.
    pub(crate) fn sealed_document(&self, handle: &str) -> Option<Arc<SharedDocument>> {
        match lock(&self.handles).get(handle).ok()? {
            SealedValue::Document(document) => Some(document.clone()),
            SealedValue::Text(..) | SealedValue::Part(..) => None,
        }
    }

    /// Whether `text` contains one of this run's handles.
    pub(crate) fn has_handle_in(&self, text: &str) -> bool {
        let handles = lock(&self.handles);
        !handles.is_empty() && handles.named_in(text).next().is_some()
    }

    pub(crate) fn has_handles(&self) -> bool {
        !lock(&self.handles).is_empty()
    }

    pub(crate) fn holds_sealed_text(&self) -> bool {
        lock(&self.handles).has_text()
    }

    pub(crate) fn drop_handles(&self) {
        *lock(&self.handles) = HandleTable::default();
    }

    /// Returns the JSON behind a handle, audits that, and taints the run if the text is untrusted.
    pub(crate) fn unseal(&self, handle: &str) -> Result<String, RecoverableError> {
        let refused = |no: Rejection| no.into_failure(Code::InvalidInput, "the call to `unseal`");
        let piece = lock(&self.handles).get(handle).map_err(refused)?.clone();
        let json = piece.json().map_err(refused)?;
        self.audit(|| Event::Unsealed { sha256: Sha::of(&[json.as_bytes()]) });
        self.mark_read(piece.provenance());
        piece.mark_read();
        Ok(json.into_owned())
    }
}
