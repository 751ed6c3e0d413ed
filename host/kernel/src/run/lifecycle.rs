//! The first and the last entry of each run.

use std::sync::Arc;

use lazaret_core::{Ask, Caveat, Code, Failure, Outcome, lock};
use lazaret_engine::Sha;
use serde_json::json;

use super::recording::Recording;
use super::{Checkpoint, Durability, Run, Tree};
use crate::policy::{ChildKey, Document, Grant};
use crate::report::{Report, unrecorded_write};
use crate::store::{
    Bytes, ChildRow, DocumentRow, EndRow, Event, JobRow, Page, ResultRow, StartedEvent,
};

impl Tree {
    /// `digests` are those of the documents.
    pub(crate) async fn audit_start(
        &self,
        grant: &Grant,
        digests: Vec<Sha>,
        documents: &Result<Vec<Document>, Failure>,
    ) -> Result<(), Failure> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let spec = &self.job.spec;
        let interrupted = || {
            let message = format!("it was interrupted; go on with `lazaret resume {}`", self.id);
            Failure::new(Code::Suspended, message)
        };
        let unrecorded = |error: &dyn std::fmt::Display| {
            let kept = if spec.is_recorded { "recorded" } else { "audited" };
            Failure::of_storage(format!("it could not be {kept}, so it was not run: {error}"))
        };
        let mut page = journal.page();
        match &spec.resumes {
            Some(resumed) if resumed.is_in_the_audit => {}
            Some(_) => page = page.audit(self.id, &Event::Resumed { scope: &grant.scope }),
            None => {
                // The batch knows of the run before the journal does. Otherwise, after a kill, the
                // batch could start the input anew while `lazaret resume` went on with this run.
                if spec.is_recorded {
                    let noted = self.checkpoint(Checkpoint::BeforeRecording, interrupted()).await;
                    noted.map_err(|error| unrecorded(&error))?;
                }
                page = digests.iter().fold(page, |page, digest| page.with_document(*digest));
                let others = self.ticket.digests.iter();
                page = others.fold(page, |page, digest| page.with_document(Sha(*digest)));
                page = spec
                    .loose_component()
                    .into_iter()
                    .fold(page, |page, agent| page.with_component(agent));
                let start = StartedEvent {
                    documents_sha256: digests,
                    caller: self.ticket.caller.as_deref(),
                    ..StartedEvent::of(grant, self.job.input_sha256, spec.is_recorded)
                };
                page = page
                    .audit(self.id, &Event::Started(start))
                    .put_row(self.id, 0, || self.job_row(grant, documents));
            }
        }
        // A front end is about to say that it has accepted the run, and a power cut must not undo that.
        let is_promised = self.ticket.observer.is_some() && spec.is_recorded;
        let durability = if is_promised { Durability::PowerCut } else { Durability::Kill };
        self.store_start(page, durability).await.map_err(|error| unrecorded(&error))?;
        if !spec.is_recorded {
            return Ok(());
        }
        journal.store.check().map_err(|error| unrecorded(&error))?;
        self.recording().into_iter().for_each(Recording::set_stored);
        if let Some((call, target)) = self.recording().and_then(|it| it.history.rows.unconfirmed())
        {
            let message = format!(
                "a write to `{target}` began and was not confirmed; {}",
                call.how_to_settle()
            );
            return Err(Failure::new(Code::OutcomeUnknown, message));
        }
        // Whoever resumes it may write, so nobody else may take it for an input that never ran.
        if self.job.may_write {
            self.checkpoint(Checkpoint::BeforeWriting, interrupted())
                .await
                .map_err(unrecorded_write)?;
        }
        Ok(())
    }

    /// Whether a run that a passing cause has stopped must be resumed, and not run anew. That is so
    /// if a new run would repeat a write or a question, or if the journal could not note its end.
    pub(crate) fn must_be_resumed(&self) -> bool {
        let Some(recording) = self.recording().filter(|it| it.is_stored()) else { return false };
        let cannot_end =
            || self.job.may_write && self.journal.as_ref().is_some_and(|it| it.store.is_failing());
        self.has_begun_writing() || recording.was_resumed() || cannot_end()
    }

    fn job_row(&self, grant: &Grant, documents: &Result<Vec<Document>, Failure>) -> JobRow {
        let spec = &self.job.spec;
        let kept = |it: &Document| DocumentRow {
            name: it.name.clone(),
            bytes: Bytes(it.bytes.clone()),
            marking: it.marking.clone(),
            is_trusted: it.is_trusted,
        };
        JobRow {
            agent: grant.name().to_string(),
            component: spec
                .loose_component()
                .map(|agent| (Sha(agent.digest()), agent.trust_level())),
            signature: spec.loose_component().and_then(|it| it.signature_text()).map(str::to_owned),
            input: spec.input.clone(),
            output_schema: spec.output_schema.as_ref().map(|schema| schema.as_ordered().clone()),
            model: spec.model.clone(),
            batch: spec.batch,
            scope: Ask::from(&grant.scope),
            narrowings: spec.narrowings.clone(),
            source: self.source.clone(),
            documents: documents
                .as_ref()
                .map(|all| all.iter().map(kept).collect())
                .map_err(Failure::clone),
            seed: self.recording().map(|it| it.history.seed).unwrap_or_default(),
            note: spec.note.clone(),
        }
    }

    /// A recorded run's result is on the disk before anyone is given it.
    pub(crate) async fn audit_end(&self, report: &mut Report, root: Option<&Run>) {
        let Some(journal) = &self.journal else { return };
        let page = journal.page().audit(
            self.id,
            &Event::ended(&report.outcome, root.is_some_and(Run::is_tainted), report.spend),
        );
        match self.recording() {
            Some(recording) if recording.is_stored() => {
                Box::pin(self.store_result(recording, page, report, root.is_some())).await
            }
            // It never reached the journal, so there is nothing to end.
            Some(_) => return journal.store.release(true),
            // The caveat below tells of a failure.
            None => _ = self.store(page, Durability::Kill).await,
        }
        report.caveats.extend(journal.caveat().await);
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
                || self.was_cancelled_by_caller(it)
                || recording.is_final(it) && (has_root || !was_resumed)
        });
        report.bookkeeping.is_resumable = !is_final;
        let page =
            page.put_row(self.id, 0, || ResultRow { line: json!(report), is_final, was_resumed });
        // On a failure the claim stays with the queued pages, and goes when they do.
        let Err(error) = self.store(page, Durability::PowerCut).await else {
            return self.journal.iter().for_each(|it| it.store.release(is_final));
        };
        report.bookkeeping.is_resumable = true;
        if let Err(failure) = &mut report.outcome {
            // The journal may still offer this run for a resume, beside any new one.
            failure.retryable &= !self.job.may_write;
        }
        let message = format!("this result could not be recorded: {error}");
        report.caveats.push(Caveat::new("not_recorded", message));
    }

    /// For a tree that was dropped before its end. A recorded one is left as it is, to be resumed.
    pub(crate) fn audit_abandonment(&self, root: Option<&Run>) {
        match (&self.journal, self.recording()) {
            (_, Some(recording)) => recording.interrupt(),
            (Some(journal), None) => {
                let code = if lock(&journal.writes_in_doubt).is_empty() {
                    Code::Cancelled
                } else {
                    Code::OutcomeUnknown
                };
                let (outcome, is_tainted) =
                    (Err(Failure::new(code, "")), root.is_some_and(Run::is_tainted));
                journal.add(
                    journal
                        .page()
                        .audit(self.id, &Event::ended(&outcome, is_tainted, self.spend())),
                );
            }
            (None, None) => {}
        }
    }
}

impl Run {
    /// For a child that no earlier process had started.
    pub(crate) fn audit_start(&self, place: ChildKey, input: &str) {
        let Some(origin) = &self.origin else { return };
        self.append(|page| {
            let (parent, name) = (origin.parent_id, &*origin.name);
            let start = StartedEvent::of(
                &self.grant,
                Sha::of(&[input.as_bytes()]),
                self.recording().is_some(),
            );
            let start =
                StartedEvent { way: origin.way, name: Some(name), parent: Some(parent), ..start };
            page.audit(self.id, &Event::Started(start)).put_row(self.id, 0, || ChildRow {
                parent,
                place,
                agent: self.grant.name().to_string(),
                name: name.to_owned(),
                scope: Ask::from(&self.grant.scope),
                budget: self.account.budget,
            })
        });
    }

    pub(crate) fn audit_end(self: &Arc<Self>, outcome: &Outcome) {
        if self.recalled_end().is_some() {
            return;
        }
        self.append(|page| {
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
                _ => page
                    .put_row(self.id, 0, || EndRow { failure: failure.cloned(), fuel: spend.fuel }),
            }
        });
    }

    /// How it ended before its tree was resumed, if it had.
    pub(crate) fn recalled_end(&self) -> Option<&EndRow> {
        self.history()?.rows.ends.get(&(self.id, 0))
    }
}
