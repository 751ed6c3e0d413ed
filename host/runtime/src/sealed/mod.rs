//! How text enters a run and leaves it.
//!
//! Untrusted text either taints the run that gets it, or is replaced by a handle. There is no third way.

mod handles;
mod output;

use std::fmt::Write;
use std::sync::Arc;

use lazaret_core::json;
use lazaret_core::outcome::{Code, Failure};
use lazaret_core::schema::{Classes, Rejection};
use lazaret_core::taint::Provenance;
use serde_json::Value;

pub(crate) use self::handles::{HandleTable, OpenedHandles, PREFIX, SealedValue};
pub(crate) use self::output::{OutputRules, check_output};
#[cfg(test)]
use crate::containment::Defence;
use crate::journal::Event;
use crate::told::RecoverableError;
use crate::tree::Run;
use crate::{Sha, lock};

impl Run {
    /// Records that the run has been handed this text as it is.
    pub(crate) fn mark_read(&self, provenance: &Provenance) {
        self.state().provenance.absorb(provenance);
    }

    /// What a child inherits, and what a call is judged by.
    pub(crate) fn taint(&self) -> Provenance {
        self.state().provenance.taint_alone()
    }

    pub(crate) fn is_tainted(&self) -> bool {
        self.state().provenance.taint().is_some()
    }

    /// Where the text in its output came from.
    pub(crate) fn output_provenance(&self) -> Provenance {
        let state = self.state();
        let mut said = state.provenance.clone();
        said.absorb(&state.passed_on);
        said
    }

    /// What this run is handed of a child's output or a tool's result.
    pub(crate) fn receive(
        &self,
        value: &Value,
        classes: &Classes,
        provenance: &Provenance,
    ) -> Result<Value, Failure> {
        #[cfg(test)]
        if self.lacks(Defence::Sealing) {
            return Ok(value.clone());
        }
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

    /// Parses JSON that this run wrote, and opens its handles. It also gives the value's length.
    pub(crate) fn open(&self, text: &str) -> Result<(Value, usize, OpenedHandles), Rejection> {
        let (mut value, handles) = (json::parse(text)?, lock(&self.handles));
        let mut opening = handles.opening(self.grant.limits.output_size);
        opening.open(&mut value)?;
        opening.finish(&value, text.len()).map(|(length, opened)| (value, length, opened))
    }

    /// The JSON that a handle stands for. Having it taints the run.
    pub(crate) fn unseal(&self, handle: &str) -> Result<String, RecoverableError> {
        let refused = |no: Rejection| no.into_failure(Code::InvalidInput, "the call to `unseal`");
        let piece = lock(&self.handles).get(handle).map_err(refused)?.clone();
        let json = piece.json().map_err(refused)?;
        self.audit(|| Event::Unsealed { sha256: Sha::of(&[json.as_bytes()]) });
        self.mark_read(piece.provenance());
        piece.mark_read();
        Ok(json.to_owned())
    }
}
