//! Asks a person about a call that has passed every other check, so that a yes adds no authority.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::taint::Taint;
use serde::Deserialize;
use serde_json::Value;

use crate::children::BackgroundPolicy;
#[cfg(test)]
use crate::containment::Defence;
use crate::effect::{Stop, denied_with_remedy};
use crate::owned::Owned;
use crate::tree::{Denial, Node, Way};
use crate::{RunId, Timeout};

/// A parent that never reads its queue does not make it grow without end.
const MAX_QUEUED_DENIALS: usize = 64;

/// Past this many for one input, an agent could only be wearing the person down.
const MAX_REFUSALS: u32 = 3;

pub(crate) type Approver = Arc<dyn Fn(Question) -> BoxFuture<'static, bool> + Send + Sync>;

/// When a tool's calls need a person's approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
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
    pub(crate) async fn clear(
        &self,
        node: &Arc<Node>,
        arguments: impl FnOnce() -> Value,
    ) -> Result<(), Stop> {
        let Self { tool, table, approval, .. } = *self;
        let taint = self.taint.filter(|_| self.is_risky && approval == Approval::WhenTainted);
        #[cfg(test)]
        let taint = taint.filter(|_| !node.lacks(Defence::Taint));
        if taint.is_none() && approval != Approval::Always {
            return Ok(());
        }
        let Err(lack) = self.ask(node, arguments()).await? else { return Ok(()) };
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
    async fn ask(&self, node: &Arc<Node>, arguments: Value) -> Result<Result<(), String>, Stop> {
        let (tree, config) = (node.tree(), node.tree().runtime().config());
        let mut origins = node.line().filter(|run| run.way() == Way::Background);
        if let Some(in_background) = origins.next() {
            if let Some(parent) = in_background.line().nth(1)
                && config.background == Some(BackgroundPolicy::Parent)
                && let queue = &mut parent.state().denials
                && queue.len() < MAX_QUEUED_DENIALS
            {
                queue.push(Denial { run: node.id, tool: self.tool.to_owned(), arguments });
            }
            return Ok(Err("a run in the background cannot ask".to_owned()));
        }
        let Some(approver) = config.approver.clone() else {
            return Ok(Err("there is nobody to ask".to_owned()));
        };
        let question = Question {
            source: tree.source.clone(),
            run: node.id,
            agent: node.name().to_owned(),
            tool: self.tool.to_owned(),
            arguments,
            tainted_by: self.taint.map(Taint::to_string),
            expires_in: config.approval_timeout(),
        };
        let asking = async {
            let mut refusals = tree.refusals.lock().await;
            if *refusals >= MAX_REFUSALS {
                return Err(format!(
                    "{MAX_REFUSALS} were not given for this input, so no more are asked for"
                ));
            }
            let answering = Owned::spawn(async move { approver(question).await });
            let lack = match tokio::time::timeout(config.approval_timeout(), answering).await {
                Ok(Ok(true)) => return Ok(()),
                Ok(_) => "it was refused".to_owned(),
                Err(_) => format!("nobody answered in {}", Timeout(config.approval_timeout())),
            };
            *refusals += 1;
            Err(lack)
        };
        if node.is_out_of_time() {
            return Err(node.too_late().into());
        }
        Ok(node.within(tree.clock.stopped_for(asking)).await?)
    }
}
