//! Decides what to do for each input of a resumed batch, and keeps the results in input order.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use lazaret::{Input, RunId, Size, lock};
use serde_json::Value;

use super::earlier::{EarlierResults, Entry, OpenResult};
use super::edits::Row;
use super::follow::JournalSync;
use super::note::{InputContent, Note, Rerun, is_over_total_cost};
use super::records::SENT;
use super::sidecar::Sidecar;

/// An input to run. It comes with a run's id if it had been sent to the workers before a resume.
pub(crate) type Pending = (Input, Option<RunId>);

/// One position in the ordered queue of results.
pub(super) struct ResultSlot {
    /// The result, if it is known without a run.
    pub(super) known: Option<(Value, Note)>,
    pub(super) replaces: Option<Row>,
}

/// The planner pushes to this queue, and `ResultFile` pops from it.
pub(super) type ResultQueue = Arc<Mutex<VecDeque<ResultSlot>>>;

pub(crate) struct Planner {
    pub(super) earlier: EarlierResults,
    pub(super) follower: JournalSync,
    pub(super) sidecar: Arc<Sidecar>,
    pub(super) turns: ResultQueue,
    /// The threshold for running an input again: `Always`, or `OnRequest` with `--retry-failed`.
    pub(super) reruns_from: Rerun,
}

impl Planner {
    /// How many rows the result file has, and how many of them did not answer.
    pub(crate) fn rows(&self) -> (u64, u64) {
        self.earlier.rows()
    }

    /// The inputs that still have to run. This blocks.
    pub(crate) fn pending(
        mut self,
        inputs: impl Iterator<Item = Input>,
        limit: Size,
    ) -> impl Iterator<Item = Pending> {
        let sidecar = self.sidecar.clone();
        let split_legacy = move |input: Input| -> Box<dyn Iterator<Item = Input> + Send> {
            match input.path().is_some_and(|path| sidecar.has_split(path)) {
                true => Box::new(input.split_legacy(limit)),
                false => Box::new(std::iter::once(input)),
            }
        };
        let (mut inputs, mut rest) = (inputs.flat_map(split_legacy).fuse(), None);
        std::iter::from_fn(move || {
            // After the last input, handle leftover results. They may have cost money, even if
            // their files are gone.
            inputs.by_ref().find_map(|input| self.plan(input, limit)).or_else(|| {
                rest.get_or_insert_with(|| self.earlier.take_the_rest())
                    .find_map(|open| self.plan_open_result(open, None))
            })
        })
    }

    fn plan(&mut self, mut input: Input, limit: Size) -> Option<Pending> {
        if let Err(error) = self.sidecar.note_mailbox(input.source()) {
            tracing::warn!("a resume will not notice if an mbox has changed: {error}");
        }
        let Some((entry, noted, now)) = self.earlier.take(&mut input, limit) else {
            return self.run((input, None), None);
        };
        // Record the digest, to tell apart later files of this name. A note that cannot be written stays
        // in the sidecar's buffer, and stops the batch when the results are flushed.
        let is_first_sight = noted == InputContent::Unknown && now.sha256().is_some();
        let mut open = match entry {
            Entry::Open(open) => *open,
            Entry::Answered(run) => {
                if is_first_sight {
                    _ = self.sidecar.note_row(&run, Note { content: now, ..Note::default() });
                }
                return None;
            }
        };
        if is_first_sight {
            open.note.content = now;
            if open.unwritten.is_none() {
                _ = self.sidecar.note_row(&open.fields.run, open.note);
            }
        } else if noted == InputContent::Unreadable && now.sha256().is_some() {
            open.note.rerun = Rerun::Always;
        }
        self.plan_open_result(open, Some(input))
    }

    /// There is no `input` if its file has gone, or is not among this run's paths.
    fn plan_open_result(&self, mut open: OpenResult, input: Option<Input>) -> Option<Pending> {
        let source = open.fields.source.clone();
        if let Some(sent) = open.fields.run.parse().ok().filter(|_| open.fields.status == SENT) {
            let gone = || {
                Input::unreadable(Path::new(&source), "it has gone or changed since it was sent")
            };
            return self.run((input.unwrap_or_else(gone), Some(sent)), open.row);
        }
        match (self.follower.follow(&mut open), input) {
            (Some(run), _) => {
                let input = Input::resuming(&source, run, open.note.content.sha256());
                return self.run((input, None), open.row);
            }
            (None, Some(input)) if open.note.rerun >= self.reruns_from => {
                _ = self.sidecar.note_retry(&open.fields.run);
                let input = input.having_failed_alone(self.has_failed_alone(&open));
                return self.run((input, None), open.row);
            }
            _ => {}
        }
        let known = Some((open.unwritten?, open.note));
        lock(&self.turns).push_back(ResultSlot { known, replaces: open.row });
        None
    }

    fn run(&self, pending: Pending, replaces: Option<Row>) -> Option<Pending> {
        lock(&self.turns).push_back(ResultSlot { known: None, replaces });
        Some(pending)
    }

    /// Whether the input failed while others succeeded. A resume runs failed inputs together, so without
    /// this a few that always fail would look like an outage.
    fn has_failed_alone(&self, OpenResult { note, row, fields, .. }: &OpenResult) -> bool {
        let has_answers_after_it =
            row.as_ref().is_some_and(|row| row.position < self.earlier.last_answer);
        let failed_in_own_calls = note.rerun == Rerun::Always
            && !note.was_interrupted
            && fields
                .error
                .as_ref()
                .is_some_and(|it| !is_over_total_cost(it) && it.code != lazaret::Code::Cancelled);
        note.has_failed_alone || has_answers_after_it && failed_in_own_calls
    }
}
