//! Records the start and the end of each tree and each child run in the journal.

use std::sync::Arc;

use lazaret_core::sender::Mail;
use lazaret_core::{Ask, Caveat, Code, Failure, Outcome, lock};
use lazaret_engine::Sha;
use serde_json::json;

use super::recording::Recording;
use super::{Checkpoint, Durability, Run, Tree};
use crate::policy::{ChildKey, Document, Grant};
use crate::report::{Report, unrecorded_write};
use crate::store::{
    Bytes, ChildRow, DocumentRow, EndRow, Event, JobRow, Page, ResultRow, StartedEvent, SummaryRow,
};

/// The most characters that are kept of a sender or a subject.
const MAX_IN_SUMMARY: usize = 254;

impl Tree {
    /// Writes the tree's `started` or `resumed` entry. `digests` are those of the documents.
    pub(crate) async fn audit_start(
        &self,
        grant: &Grant,
        digests: Vec<Sha>,
        documents: &Result<Vec<Document>, Failure>,
    ) -> Result<(), Failure> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let spec = &self.job.spec;
        let interrupted = || {
            let message = format!("it was interrupted; {}", self.id.how_to_resume());
            Failure::new(Code::Suspended, message)
        };
        let unrecorded = |error: &dyn std::fmt::Display| {
            let kept = if spec.is_recorded { "recorded" } else { "audited" };
            Failure::of_storage(format!("it could not be {kept}, so it was not run: {error}"))
        };
        let mut page = journal.page();
        match &spec.resumes {
            Some(resumed) if resumed.is_in_the_audit => {}
            Some(_) => {
                let (scope, digests) = (&grant.scope, &self.policy().digests);
                page = page.audit(self.id, &Event::Resumed { scope, digests });
            }
            None => {
                // Notify the batch before writing to the journal. Otherwise, after a crash, the batch could
                // rerun the input while `lazaret resume` continued this run.
                if spec.is_recorded {
                    let noted = self.checkpoint(Checkpoint::BeforeRecording, interrupted()).await;
                    noted.map_err(|error| unrecorded(&error))?;
                }
                let summary = self.summary(None, None);
                // Erasing a document uses these digests to find the runs that keep anything of it.
                let own = digests.iter().copied().filter(|_| summary.is_some());
                let others =
                    self.ticket.digests.iter().copied().map(Sha).filter(|_| spec.is_recorded);
                page = own.chain(others).fold(page, Page::with_document);
                page = spec
                    .component_by_path()
                    .into_iter()
                    .fold(page, |page, agent| page.with_component(agent));
                let start = StartedEvent {
                    documents_sha256: digests,
                    caller: self.ticket.caller.as_deref(),
                    ..StartedEvent::of(
                        self.policy(),
                        grant,
                        self.job.input_sha256,
                        spec.is_recorded,
                    )
                };
                page = page
                    .audit(self.id, &Event::Started(start))
                    .put_row(self.id, 0, || self.job_row(grant, documents))
                    .with_summary(summary);
            }
        }
        // A server is about to tell its client that the run is accepted, so this must survive a power cut.
        let is_promised = self.ticket.observer.is_some() && spec.is_recorded;
        let durability =
            if is_promised { Durability::SurvivesPowerCut } else { Durability::SurvivesKill };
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
        // A resume of this tree may write, so from now on the input must not be treated as never run.
        if self.job.may_write {
            self.checkpoint(Checkpoint::BeforeWriting, interrupted())
                .await
                .map_err(unrecorded_write)?;
        }
        Ok(())
    }

    /// Whether a tree stopped by a temporary failure must be resumed rather than rerun. True if a rerun could
    /// repeat a write or an approval request, or if the journal cannot record the tree's end.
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
            shares_quotas: self.job.environment.shared_quotas.get().is_some(),
            agent: grant.name().to_string(),
            component: spec
                .component_by_path()
                .map(|agent| (Sha(agent.digest()), agent.trust_level())),
            signature: spec
                .component_by_path()
                .and_then(|it| it.signature_text())
                .map(str::to_owned),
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
            mailbox: spec.mailbox.clone(),
            each_attachment: spec.each_attachment,
            is_evaluation: spec.is_evaluation,
        }
    }

    /// Stores the sender and subject as soon as they are read, so that a run which is killed keeps them.
    pub(crate) fn store_summary(&self, root: &Run) {
        if self.job.spec.is_recorded {
            root.append(|page| page.with_summary(self.summary(Some(root), None)));
        }
    }

    /// The tree's source, sender, subject and error for lists of runs, if the journal may keep them.
    fn summary(&self, root: Option<&Run>, report: Option<&Report>) -> Option<SummaryRow> {
        (self.job.spec.is_recorded || self.policy().keeps_sources).then_some(())?;
        let first = root.and_then(|root| root.state().documents.first().cloned());
        let mail = first.as_ref().and_then(|held| held.mail());
        let short = |text: &str| String::from_iter(text.chars().take(MAX_IN_SUMMARY));
        Some(SummaryRow {
            source: self.source.clone(),
            sender: mail.and_then(Mail::only_sender).map(short),
            subject: mail.and_then(|mail| mail.subject.as_deref()).map(short),
            error: report.and_then(|it| Some(it.outcome.as_ref().err()?.message.clone())),
            has_ended: report.is_some(),
        })
    }

    /// Writes the tree's `ended` entry. A recorded tree's result is synced to disk before it is returned.
    pub(crate) async fn audit_end(&self, report: &mut Report, root: Option<&Run>) {
        let Some(journal) = &self.journal else { return };
        let page = journal.page().audit(
            self.id,
            &Event::ended(&report.outcome, root.is_some_and(Run::is_tainted), report.spend),
        );
        let page = page.with_summary(self.summary(root, Some(report)));
        match self.recording() {
            Some(recording) if recording.is_stored() => {
                Box::pin(self.store_result(recording, page, report, root.is_some())).await
            }
            // The tree's start was never stored, so there is no end to record.
            Some(_) => return journal.store.release(true),
            // If this fails, the caveat below reports it.
            None => _ = self.store(page, Durability::SurvivesKill).await,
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
        // If a resumed root could not even start, the cause can be fixed, so the result is not final.
        let is_final = report.outcome.as_ref().err().is_none_or(|it| {
            it.retryable
                || self.was_cancelled_by_caller(it)
                || recording.is_final(it) && (has_root || !was_resumed)
        });
        report.bookkeeping.is_resumable = !is_final;
        let page =
            page.put_row(self.id, 0, || ResultRow { line: json!(report), is_final, was_resumed });
        // On failure, this process keeps its claim on the tree for as long as the pages stay queued.
        let Err(error) = self.store(page, Durability::SurvivesPowerCut).await else {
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

    /// Audits a tree that was dropped before it ended. A recorded tree is left unfinished, to be resumed.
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
    /// Records a child's start. Not called for a child that was started before a resume.
    pub(crate) fn audit_start(&self, place: ChildKey, input: &str) {
        let Some(origin) = &self.origin else { return };
        self.append(|page| {
            let (parent, name) = (origin.parent_id, &*origin.name);
            let start = StartedEvent::of(
                self.policy(),
                &self.grant,
                Sha::of(&[input.as_bytes()]),
                self.recording().is_some(),
            );
            let start = StartedEvent {
                way: origin.way,
                name: Some(name),
                parent: Some(parent),
                follows: origin.follows,
                ..start
            };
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
        if self.recorded_end().is_some() {
            return;
        }
        self.append(|page| {
            let (spend, failure) = (self.account.spend(), outcome.as_ref().err());
            let page = page.audit(self.id, &Event::ended(outcome, self.is_tainted(), spend));
            match self.recording().zip(failure) {
                Some((recording, failure)) if !recording.is_final(failure) => page,
                // Hitting the whole tree's deadline is not final for a child: a resume gets a new deadline.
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

    /// How the run ended before its tree was resumed, if it had ended.
    pub(crate) fn recorded_end(&self) -> Option<&EndRow> {
        self.history()?.rows.ends.get(&(self.id, 0))
    }
}
