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
use crate::effect::{Stop, denied_with_remedy};
use crate::journal::{Answered, Event, Turn, kept};
use crate::owned::Owned;
use crate::tree::{Denial, Node, Way};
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
pub(crate) struct Request<'a> {
    pub(crate) turn: &'a Turn,
    pub(crate) tool: &'a str,
    /// The config's table for it.
    pub(crate) table: &'a str,
    pub(crate) approval: Approval,
    /// Whether it changes something or sends data out.
    pub(crate) is_risky: bool,
    /// The run's, when it made the call.
    pub(crate) taint: Option<&'a Taint>,
}

impl Request<'_> {
    /// Passes if the call needs no approval, or gets it.
    pub(crate) async fn clear(&self, arguments: impl FnOnce() -> Value) -> Result<(), Stop> {
        let Self { turn: Turn { node, .. }, tool, table, approval, .. } = *self;
        let taint = self.taint.filter(|_| self.is_risky && approval == Approval::WhenTainted);
        #[cfg(test)]
        let taint = taint.filter(|_| !node.lacks(Defence::Taint));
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
            node,
            format!("`{tool}` needs approval{subject}, and {lack}"),
            &remedy,
        )
        .into())
    }

    /// The inner error says why there is no approval.
    async fn ask(&self, arguments: Value) -> Result<Result<(), String>, Stop> {
        let node = &self.turn.node;
        if let Some(in_background) = node.lineage().find(|run| run.way() == Way::Background) {
            self.queue_denial(&in_background, arguments);
            return Ok(Err("a run in the background cannot ask".to_owned()));
        }
        let tree = node.tree();
        let asked = node.past().and_then(|past| past.rows.questions.get(&self.turn.id.key()));
        let asked = asked.filter(|it| it.target == self.turn.target && it.arguments == arguments);
        match asked.map(|it| (it.is_approved, it.has_expired())) {
            Some((Some(false), _)) => return Ok(Err("it was refused".to_owned())),
            Some((_, true)) => {
                self.audit(Answered::Expired);
                return Ok(Err("the question expired".to_owned()));
            }
            Some((Some(true), _)) => return Ok(Ok(())),
            _ => {}
        }
        let config = tree.runtime().config();
        let can_wait = node.recording().is_some() && node.is_repeatable();
        if config.approver.is_none() && !can_wait {
            return Ok(Err("there is nobody to ask".to_owned()));
        }
        if node.is_out_of_time() {
            return Err(node.too_late().into());
        }
        let question = Question {
            source: tree.source.clone(),
            run: node.id,
            agent: node.name().to_owned(),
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
            let (tool, call) = (self.tool, self.turn.id);
            let message = format!(
                "a call to `{tool}` waits for `lazaret approve {call}` or `lazaret deny {call}`"
            );
            return Err(node.within(tree.clock.stopped_for(node.suspend(message))).await?.into());
        };
        let asking = async {
            let mut refusals = tree.refusals.lock().await;
            if *refusals >= MAX_REFUSALS {
                return Err(no_more());
            }
            let answering = Owned::spawn(async move { approver(question).await });
            let (answer, given) =
                match tokio::time::timeout(config.approval_timeout(), answering).await {
                    Ok(Ok(true)) => (Answered::Approved, Ok(())),
                    Ok(_) => (Answered::Refused, Err("it was refused".to_owned())),
                    Err(_) => (
                        Answered::Expired,
                        Err(format!("nobody answered in {}", Timeout(config.approval_timeout()))),
                    ),
                };
            self.audit(answer);
            *refusals += u32::from(given.is_err());
            given
        };
        Ok(node.within(tree.clock.stopped_for(asking)).await?)
    }

    /// It is a record for the parent to read. Nobody can answer it.
    fn queue_denial(&self, in_background: &Arc<Node>, arguments: Value) {
        if let Some(parent) = in_background.lineage().nth(1)
            && parent.tree().runtime().config().background == Some(BackgroundPolicy::Parent)
            && let state = &mut *parent.state()
            && state.denials.len() < MAX_QUEUED_DENIALS
        {
            let (run, tool) = (self.turn.node.id, self.tool.to_owned());
            let kept = || kept::Denial { run, tool: tool.clone(), arguments: arguments.clone() };
            parent.jot(|page| page.keep(parent.id, state.denials_queued, kept));
            state.denials_queued += 1;
            state.denials.push(Denial { run, tool, arguments });
        }
    }

    fn leave_for_later(&self, question: Question) {
        let Question { source, agent, tool, arguments, tainted_by, .. } = question;
        let (node, (run, number)) = (&self.turn.node, self.turn.id.key());
        let expires_unix_ms =
            kept::Question::expiry(node.tree().runtime().config().suspension_timeout());
        let target = self.turn.target.clone();
        let question = kept::Question {
            target,
            source,
            agent,
            tool,
            arguments,
            tainted_by,
            expires_unix_ms,
            is_approved: None,
        };
        node.jot(|page| page.keep(run, number, || question));
        self.audit(Answered::Waiting);
    }

    fn audit(&self, answer: Answered) {
        let (Turn { node, id, target, .. }, arguments_sha256) =
            (self.turn, self.turn.arguments_sha256());
        node.audit(|| Event::Approval { call: *id, target, arguments_sha256, answer });
    }
}
