//! The first and the last entry of each run.

use std::sync::Arc;

use lazaret_core::capability::Effect;
use lazaret_core::outcome::{Caveat, Code, Failure, Outcome};
use lazaret_core::scope::Ask;
use serde_json::json;

use super::kept::{self, Concluded, End, Job, Run};
use super::{Event, Start};
use crate::admission::Grant;
use crate::children::Place;
use crate::tape::Bytes;
use crate::tree::{Node, Tree};
use crate::{Document, Report, Sha, Task};

impl Tree {
    /// `input_sha256` is that of the task's input.
    pub(crate) async fn open_trail(
        &self,
        (task, grant): (&Task, &Grant),
        input_sha256: Sha,
        documents: &Result<Vec<Document>, Failure>,
    ) -> Result<(), Failure> {
        let Some(trail) = &self.trail else { return Ok(()) };
        let mut page = trail.page();
        if task.resumes.is_some() {
            page = page.audit(self.id, &Event::Resumed { scope: &grant.scope });
        } else {
            let digests: Vec<_> =
                documents.iter().flatten().map(|it| Sha::of(&[&it.bytes])).collect();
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
                ..Start::of(grant, input_sha256, task.is_recorded)
            };
            page = page
                .audit(self.id, &Event::Started(start))
                .keep(self.id, 0, || self.job(task, grant, documents));
        }
        let unrecorded = |error| {
            Failure::new(
                Code::HostFailed,
                format!("it could not be recorded, so it was not run: {error}"),
            )
        };
        // A front end is about to say that it has accepted the run, and a power cut must not undo that.
        match self.order.is_some() && task.is_recorded {
            true => trail.sync(page).await,
            false => trail.secure(page).await,
        }
        .map_err(unrecorded)?;
        if !task.is_recorded {
            return Ok(());
        }
        trail.check().map_err(unrecorded)?;
        if let Some((call, target)) = self.recording().and_then(|it| it.past.rows.unconfirmed()) {
            let message = format!(
                "a write to `{target}` began and was not confirmed; {}",
                call.how_to_settle()
            );
            return Err(Failure::new(Code::OutcomeUnknown, message));
        }
        // Whoever resumes it may write, so nobody else may take it for an input that never ran.
        if [Effect::Write, Effect::Host]
            .iter()
            .any(|effect| grant.scope.allows(effect.capability()))
        {
            let message = format!("it was interrupted; go on with `lazaret resume {}`", self.id);
            self.announce(Failure::new(Code::Suspended, message))?;
        }
        Ok(())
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
            output_schema: task.output_schema.as_ref().map(|schema| schema.as_json().clone()),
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
        let Some(recording) = self.recording() else { return trail.add(page) };
        let was_resumed = recording.past.tree.is_some();
        // Whatever keeps a resumed root from starting again can be put right.
        let is_final = report.outcome.as_ref().err().is_none_or(|it| {
            self.was_called_off(it) || recording.is_final(it) && (root.is_some() || !was_resumed)
        });
        let kept = trail
            .sync(page.keep(self.id, 0, || Concluded {
                line: json!(report),
                is_final,
                was_resumed,
            }))
            .await;
        recording.release(is_final && kept.is_ok());
        if let Err(error) = kept {
            report.caveats.push(Caveat::new(
                "not_recorded",
                format!("this result could not be recorded: {error}"),
            ));
        }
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
