//! The first and the last entry of each run.

use std::sync::Arc;

use lazaret_core::outcome::{Caveat, Code, Failure, Outcome};
use lazaret_core::scope::Ask;
use serde_json::json;

use super::kept::{self, Concluded, End, Job, Run};
use super::page::Page;
use super::trail::{Outlive, Trail};
use super::{Event, Recording, Start};
use crate::admission::Grant;
use crate::children::Place;
use crate::tape::Bytes;
use crate::tree::{Node, Tree};
use crate::{Document, Report, Sha, Task};

impl Tree {
    /// `digests` are those of the documents.
    pub(crate) async fn open_trail(
        &self,
        (task, grant): (&Task, &Grant),
        digests: Vec<Sha>,
        documents: &Result<Vec<Document>, Failure>,
    ) -> Result<(), Failure> {
        let Some(trail) = &self.trail else { return Ok(()) };
        let interrupted = || {
            let message = format!("it was interrupted; go on with `lazaret resume {}`", self.id);
            Failure::new(Code::Suspended, message)
        };
        let unrecorded = |error: &dyn std::fmt::Display| {
            let kept = if task.is_recorded { "recorded" } else { "audited" };
            Failure::of_storage(format!("it could not be {kept}, so it was not run: {error}"))
        };
        let mut page = trail.page();
        match &task.resumes {
            Some(resumed) if resumed.is_in_the_audit => {}
            Some(_) => page = page.audit(self.id, &Event::Resumed { scope: &grant.scope }),
            None => {
                // The batch knows of the run before the journal does. Otherwise, after a kill, the
                // batch could start the input anew while `lazaret resume` went on with this run.
                if let Some(note) = task.before_start.as_ref().filter(|_| task.is_recorded) {
                    let noted = note(&self.report(Err(interrupted())));
                    noted.map_err(|error| unrecorded(&error))?;
                }
                page = digests.iter().fold(page, |page, digest| page.with_document(*digest));
                let others = self.order.iter().flat_map(|order| &order.digests);
                page = others.fold(page, |page, digest| page.with_document(Sha(*digest)));
                page = task
                    .loose_component()
                    .into_iter()
                    .fold(page, |page, agent| page.with_component(agent));
                let start = Start {
                    documents_sha256: digests,
                    caller: self.order.as_ref().and_then(|order| order.caller.as_deref()),
                    ..Start::of(grant, self.terms.input_sha256, task.is_recorded)
                };
                page = page
                    .audit(self.id, &Event::Started(start))
                    .keep(self.id, 0, || self.job(task, grant, documents));
            }
        }
        // A front end is about to say that it has accepted the run, and a power cut must not undo that.
        let is_promised = self.order.is_some() && task.is_recorded;
        let outlive = if is_promised { Outlive::PowerCut } else { Outlive::Kill };
        self.store_start(page, outlive).await.map_err(|error| unrecorded(&error))?;
        if !task.is_recorded {
            return Ok(());
        }
        trail.check().map_err(|error| unrecorded(&error))?;
        self.recording().into_iter().for_each(Recording::set_stored);
        if let Some((call, target)) = self.recording().and_then(|it| it.past.rows.unconfirmed()) {
            let message = format!(
                "a write to `{target}` began and was not confirmed; {}",
                call.how_to_settle()
            );
            return Err(Failure::new(Code::OutcomeUnknown, message));
        }
        // Whoever resumes it may write, so nobody else may take it for an input that never ran.
        if self.terms.may_write { self.announce(interrupted()) } else { Ok(()) }
    }

    /// Whether a run that a passing cause has stopped must be resumed, and not run anew. That is so
    /// if a new run would repeat a write or a question, or if the journal could not note its end.
    pub(crate) fn must_be_resumed(&self) -> bool {
        let Some(recording) = self.recording().filter(|it| it.is_stored()) else { return false };
        let cannot_end =
            || self.terms.may_write && self.trail.as_ref().is_some_and(Trail::is_failing);
        self.has_begun_writing() || recording.was_resumed() || cannot_end()
    }

    fn job(&self, task: &Task, grant: &Grant, documents: &Result<Vec<Document>, Failure>) -> Job {
        let kept = |it: &Document| kept::Document {
            name: it.name.clone(),
            bytes: Bytes(it.bytes.clone()),
            marking: it.marking.clone(),
            is_trusted: it.is_trusted,
        };
        Job {
            agent: grant.name().to_string(),
            component: task.loose_component().map(|agent| (Sha(agent.digest()), agent.standing())),
            signature: task.loose_component().and_then(|it| it.signature_text()).map(str::to_owned),
            input: task.input.clone(),
            output_schema: task.output_schema.as_ref().map(|schema| schema.as_ordered().clone()),
            model: task.model.clone(),
            batch: task.batch,
            scope: Ask::from(&grant.scope),
            narrowings: task.narrowings.clone(),
            source: self.source.clone(),
            documents: documents
                .as_ref()
                .map(|all| all.iter().map(kept).collect())
                .map_err(Failure::clone),
            seed: self.recording().map(|it| it.past.seed).unwrap_or_default(),
            note: task.note.clone(),
        }
    }

    /// A recorded run's result is on the disk before anyone is given it.
    pub(crate) async fn close_trail(&self, report: &mut Report, root: Option<&Node>) {
        let Some(trail) = &self.trail else { return };
        let page = trail.page().audit(
            self.id,
            &Event::ended(&report.outcome, root.is_some_and(Node::is_tainted), report.spend),
        );
        match self.recording() {
            Some(recording) if recording.is_stored() => {
                Box::pin(self.store_result(recording, page, report, root.is_some())).await
            }
            // It never reached the journal, so there is nothing to end.
            Some(recording) => return recording.release(true),
            // The caveat below tells of a failure.
            None => _ = self.store(page, Outlive::Kill).await,
        }
        report.caveats.extend(trail.caveat().await);
    }

    async fn store_result(
        &self,
        recording: &Recording,
        page: Page,
        report: &mut Report,
        has_root: bool,
    ) {
        let was_resumed = recording.was_resumed();
        // Whatever keeps a resumed root from starting again can be put right.
        let is_final = report.outcome.as_ref().err().is_none_or(|it| {
            it.retryable
                || self.was_called_off(it)
                || recording.is_final(it) && (has_root || !was_resumed)
        });
        report.bookkeeping.is_resumable = !is_final;
        let page =
            page.keep(self.id, 0, || Concluded { line: json!(report), is_final, was_resumed });
        // On a failure the claim stays with the queued pages, and goes when they do.
        let Err(error) = self.store(page, Outlive::PowerCut).await else {
            return recording.release(is_final);
        };
        report.bookkeeping.is_resumable = true;
        if let Err(failure) = &mut report.outcome {
            // The journal may still offer this run for a resume, beside any new one.
            failure.retryable &= !self.terms.may_write;
        }
        let message = format!("this result could not be recorded: {error}");
        report.caveats.push(Caveat::new("not_recorded", message));
    }

    /// For a tree that was dropped before its end. A recorded one is left as it is, to be resumed.
    pub(crate) fn abandon_trail(&self, root: Option<&Node>) {
        match (&self.trail, self.recording()) {
            (_, Some(recording)) => recording.interrupt(),
            (Some(trail), None) => {
                let code =
                    if trail.has_write_in_doubt() { Code::OutcomeUnknown } else { Code::Cancelled };
                let (outcome, is_tainted) =
                    (Err(Failure::new(code, "")), root.is_some_and(Node::is_tainted));
                trail.add(
                    trail.page().audit(self.id, &Event::ended(&outcome, is_tainted, self.spend())),
                );
            }
            (None, None) => {}
        }
    }
}

impl Node {
    /// For a child that no earlier process had started.
    pub(crate) fn open_trail(&self, place: Place, input: &str) {
        let Some(origin) = &self.origin else { return };
        self.jot(|page| {
            let (parent, name) = (origin.parent_id, &*origin.name);
            let start =
                Start::of(&self.grant, Sha::of(&[input.as_bytes()]), self.recording().is_some());
            let start = Start { way: origin.way, name: Some(name), parent: Some(parent), ..start };
            page.audit(self.id, &Event::Started(start)).keep(self.id, 0, || Run {
                parent,
                place,
                agent: self.grant.name().to_string(),
                name: name.to_owned(),
                scope: Ask::from(&self.grant.scope),
                budget: self.account.budget,
            })
        });
    }

    pub(crate) fn close_trail(self: &Arc<Self>, outcome: &Outcome) {
        if self.recalled_end().is_some() {
            return;
        }
        self.jot(|page| {
            let (spend, failure) = (self.account.spend(), outcome.as_ref().err());
            let page = page.audit(self.id, &Event::ended(outcome, self.is_tainted(), spend));
            match self.recording().zip(failure) {
                Some((recording, failure)) if !recording.is_final(failure) => page,
                // The tree's own deadline ends the tree, unless a resume gives it a new one.
                Some((_, failure))
                    if failure.code == Code::Deadline
                        && self.lineage().all(|it| it.until <= self.until) =>
                {
                    page
                }
                _ => page.keep(self.id, 0, || End { failure: failure.cloned(), fuel: spend.fuel }),
            }
        });
    }

    /// How it ended before its tree was resumed, if it had.
    pub(crate) fn recalled_end(&self) -> Option<&End> {
        self.past()?.rows.ends.get(&(self.id, 0))
    }
}
