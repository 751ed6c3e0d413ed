//! Asks a person about a call that has passed every other check, so that a yes adds no authority.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::taint::Taint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::children::BackgroundPolicy;
#[cfg(test)]
use crate::containment::Defence;
use crate::effect::{CallError, denied_with_remedy};
use crate::journal::{ApprovalAnswer, CallRecord, Event, rows};
use crate::owned::Owned;
use crate::tree::{Denial, Run, Way};
use crate::{RunId, Timeout};

/// A parent that never reads its queue does not make it grow without end.
const MAX_QUEUED_DENIALS: usize = 64;

/// Past this many for one input, an agent could only be wearing the person down.
const MAX_REFUSALS: u32 = 3;

pub(crate) type Approver = Arc<dyn Fn(Question) -> BoxFuture<'static, bool> + Send + Sync>;

/// When a tool's calls need a person's approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// Every call does.
    Always,
    /// A tainted run's calls do, if they write, act on the host or send data out.
    #[default]
    WhenTainted,
    /// None does. Whoever wrote the untrusted text can then call the tool, within its bounds.
    Never,
}

/// One call that waits for a person. A yes lets this call through, once, and no other.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// Where the input came from. This is untrusted text.
    pub source: String,
    /// The run that makes the call.
    pub run: RunId,
    /// That run's name.
    pub agent: String,
    /// The tool's name, or `files:NAME:write` for a folder.
    pub tool: String,
    /// Exactly what the tool will get, with sealed text in place. This is untrusted text.
    pub arguments: Value,
    /// What tainted the run, if anything did.
    pub tainted_by: Option<String>,
    /// How long the answer can take. After that the call is denied.
    pub expires_in: Duration,
}

/// A call, with what decides whether it needs approval.
pub(crate) struct ApprovalRequest<'a> {
    pub(crate) record: &'a CallRecord,
    pub(crate) tool: &'a str,
    /// The config's table for it.
    pub(crate) table: &'a str,
    pub(crate) approval: Approval,
    /// Whether it changes something or sends data out.
    pub(crate) is_risky: bool,
    /// The run's, when it made the call.
    pub(crate) taint: Option<&'a Taint>,
}

impl ApprovalRequest<'_> {
    /// Passes if the call needs no approval, or gets it.
    pub(crate) async fn clear(&self, arguments: impl FnOnce() -> Value) -> Result<(), CallError> {
        let Self { record: CallRecord { run, .. }, tool, table, approval, .. } = *self;
        let taint = self.taint.filter(|_| self.is_risky && approval == Approval::WhenTainted);
        #[cfg(test)]
        let taint = taint.filter(|_| !run.lacks(Defence::Taint));
        if taint.is_none() && approval != Approval::Always {
            return Ok(());
        }
        let Err(lack) = self.ask(arguments()).await? else { return Ok(()) };
        let (subject, remedy) = match taint {
            None => ("", String::new()),
            Some(taint) => (
                " in a tainted run",
                format!(
                    ". It was tainted by {taint}: {}; or exempt it with `approval = \"never\"` under [{table}]",
                    taint.remedy()
                ),
            ),
        };
        Err(denied_with_remedy(
            run,
            format!("`{tool}` needs approval{subject}, and {lack}"),
            &remedy,
        )
        .into())
    }

    /// The inner error says why there is no approval.
    async fn ask(&self, arguments: Value) -> Result<Result<(), String>, CallError> {
        let run = &self.record.run;
        if let Some(in_background) = run.lineage().find(|run| run.way() == Way::Background) {
            self.queue_denial(&in_background, arguments);
            return Ok(Err("a run in the background cannot ask".to_owned()));
        }
        let tree = run.tree();
        let asked =
            run.history().and_then(|history| history.rows.questions.get(&self.record.id.key()));
        let asked = asked.filter(|it| it.target == self.record.target && it.arguments == arguments);
        match asked.map(|it| (it.is_approved, it.has_expired())) {
            Some((Some(false), _)) => return Ok(Err("it was refused".to_owned())),
            Some((_, true)) => {
                self.audit(ApprovalAnswer::Expired);
                return Ok(Err("the question expired".to_owned()));
            }
            Some((Some(true), _)) => return Ok(Ok(())),
            _ => {}
        }
        let config = tree.runtime().config();
        let can_wait = run.recording().is_some() && run.is_repeatable();
        if config.approver.is_none() && !can_wait {
            return Ok(Err("there is nobody to ask".to_owned()));
        }
        if run.is_out_of_time() {
            return Err(run.too_late().into());
        }
        let question = Question {
            source: tree.source.clone(),
            run: run.id,
            agent: run.name().to_owned(),
            tool: self.tool.to_owned(),
            arguments,
            tainted_by: self.taint.map(Taint::to_string),
            expires_in: config.approval_timeout(),
        };
        let no_more =
            || format!("{MAX_REFUSALS} were not given for this input, so no more are asked for");
        let Some(approver) = config.approver.clone() else {
            if *tree.refusals.lock().await >= MAX_REFUSALS {
                return Ok(Err(no_more()));
            }
            if asked.is_none() {
                self.leave_for_later(question);
            }
            let (tool, call) = (self.tool, self.record.id);
            let message = format!(
                "a call to `{tool}` waits for `lazaret approve {call}` or `lazaret deny {call}`"
            );
            return Err(run.within(tree.clock.stopped_for(run.suspend(message))).await?.into());
        };
        let asking = async {
            let mut refusals = tree.refusals.lock().await;
            if *refusals >= MAX_REFUSALS {
                return Err(no_more());
            }
            let answering = Owned::spawn(async move { approver(question).await });
            let (answer, given) =
                match tokio::time::timeout(config.approval_timeout(), answering).await {
                    Ok(Ok(true)) => (ApprovalAnswer::Approved, Ok(())),
                    Ok(_) => (ApprovalAnswer::Refused, Err("it was refused".to_owned())),
                    Err(_) => (
                        ApprovalAnswer::Expired,
                        Err(format!("nobody answered in {}", Timeout(config.approval_timeout()))),
                    ),
                };
            self.audit(answer);
            *refusals += u32::from(given.is_err());
            given
        };
        Ok(run.within(tree.clock.stopped_for(asking)).await?)
    }

    /// It is a record for the parent to read. Nobody can answer it.
    fn queue_denial(&self, in_background: &Arc<Run>, arguments: Value) {
        if let Some(parent) = in_background.lineage().nth(1)
            && parent.tree().runtime().config().background == Some(BackgroundPolicy::Parent)
            && let state = &mut *parent.state()
            && state.denials.len() < MAX_QUEUED_DENIALS
        {
            let (run, tool) = (self.record.run.id, self.tool.to_owned());
            let kept = || rows::DenialRow { run, tool: tool.clone(), arguments: arguments.clone() };
            parent.append(|page| page.put_row(parent.id, state.denials_queued, kept));
            state.denials_queued += 1;
            state.denials.push(Denial { run, tool, arguments });
        }
    }

    fn leave_for_later(&self, question: Question) {
        let Question { source, agent, tool, arguments, tainted_by, .. } = question;
        let (run, (id, number)) = (&self.record.run, self.record.id.key());
        let expires_unix_ms =
            rows::QuestionRow::expiry(run.tree().runtime().config().suspension_timeout());
        let target = self.record.target.clone();
        let question = rows::QuestionRow {
            target,
            source,
            agent,
            tool,
            arguments,
            tainted_by,
            expires_unix_ms,
            is_approved: None,
        };
        run.append(|page| page.put_row(id, number, || question));
        self.audit(ApprovalAnswer::Waiting);
    }

    fn audit(&self, answer: ApprovalAnswer) {
        let (CallRecord { run, id, target, .. }, arguments_sha256) =
            (self.record, self.record.arguments_sha256());
        run.audit(|| Event::Approval { call: *id, target, arguments_sha256, answer });
    }
}
