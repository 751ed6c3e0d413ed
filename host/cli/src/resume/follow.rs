//! Brings a result up to date with what the journal says of its run.

use std::cell::OnceCell;

use lazaret::journal::{Journal, RunState};
use lazaret::{Caveat, Code, Failure, Report, RunId, Runtime, Spend};
use serde::Deserialize;
use serde_json::{Value, json};

use super::earlier::OpenResult;
use super::note::{Rerun, is_open};
use super::rows::Fields;
use crate::output::escape_formulas;

pub(super) struct JournalSync {
    runtime: Runtime,
    /// Opened on first use, which happens only if some result is a failure.
    journal: OnceCell<Option<Journal>>,
    /// Whether workers run the batch. One of them may share this machine's journal.
    is_remote: bool,
}

impl JournalSync {
    pub(super) fn new(runtime: Runtime, is_remote: bool) -> Self {
        Self { runtime, journal: OnceCell::new(), is_remote }
    }

    /// Updates `open` from the journal, if the journal knows its run. Returns the run if it can be resumed.
    pub(super) fn follow(&self, open: &mut OpenResult) -> Option<RunId> {
        let (failure, run) = (open.fields.error.as_ref()?, open.fields.run.parse().ok()?);
        let is_in_doubt = failure.code == Code::OutcomeUnknown;
        let journal = self.journal.get_or_init(|| self.runtime.journal().ok()).as_ref()?;
        if self.is_remote {
            open.follow_on_a_worker(journal, run);
            return None;
        }
        let state = journal
            .state(run)
            .inspect_err(|error| tracing::warn!("the result of {run} may be out of date: {error}"));
        match state.ok()? {
            RunState::Resumable => return Some(run),
            RunState::Waiting(line) => open.update(line, true),
            RunState::Ended(line) => open.update(line, false),
            RunState::NeverStarted if open.note.is_starting => {
                open.cancel(run, "it was interrupted before it began", false)
            }
            RunState::Settled { has_written } if is_in_doubt => {
                let found = if has_written { "took effect" } else { "did not take effect" };
                let message = format!("it was interrupted, and its write was settled: it {found}");
                open.cancel(run, &message, has_written)
            }
            RunState::NeverStarted | RunState::Settled { .. } | RunState::Unknown => {}
        }
        None
    }
}

impl OpenResult {
    /// The local journal may have only one of a job's attempts. So it can supply a newer result, but it
    /// cannot show that the input is safe to run again.
    fn follow_on_a_worker(&mut self, journal: &Journal, run: RunId) {
        let is_open = self.fields.error.as_ref().is_some_and(is_open);
        if let Ok(RunState::Waiting(mut line) | RunState::Ended(mut line)) =
            journal.state(self.fields.attempt().unwrap_or(run))
            && is_open
            && line["error"]["retryable"] != true
        {
            line["run"] = json!(run);
            self.update(line, false);
            self.note.rerun = Rerun::Never;
        }
    }

    fn update(&mut self, line: Value, is_resumable: bool) {
        let Ok(fields) = Fields::deserialize(&line) else { return };
        let rerun = Rerun::of(fields.error.as_ref(), fields.has_written());
        let as_in_csv = |it: &Fields| {
            it.error.as_ref().map(|it| (it.code.clone(), escape_formulas(&it.message)))
        };
        if as_in_csv(&fields) == as_in_csv(&self.fields) {
            self.note.rerun = self.note.rerun.max(rerun);
        } else {
            (self.note.rerun, self.fields, self.unwritten) = (rerun, fields, Some(line));
        }
        (self.note.is_resumable, self.note.is_starting) = (is_resumable, false);
        if is_resumable {
            self.note.rerun = Rerun::Never;
        }
    }

    /// Marks a run that cannot continue as cancelled. Its input is run again unless that would
    /// repeat a write.
    fn cancel(&mut self, run: RunId, message: &str, has_written: bool) {
        let failure = Failure::new(Code::Cancelled, message).retryable_if(!has_written);
        let mut line = Report::new(&self.fields.source, run, &self.fields.agent, Err(failure));
        line.spend = Spend::deserialize(&self.fields.spend).unwrap_or_default();
        line.caveats.extend(has_written.then(Caveat::write_sent));
        self.update(json!(line), false);
    }
}
