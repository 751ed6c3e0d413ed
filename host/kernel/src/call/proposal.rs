//! A call that has passed its checks and is not yet approved, and the objections that a call can meet.

use lazaret_core::reply::{Recipient, ReplyHeaders};
use lazaret_core::rule::Otherwise;
use lazaret_core::{Taint, excerpt};
use serde_json::Value;

use crate::report::CallError;
use crate::run::Run;
use crate::store::{QuotaCharge, QuotaRow};

#[derive(Default)]
pub(super) struct Proposal {
    /// Exactly what would be sent, which is what a person approves.
    pub(super) arguments: Value,
    /// If there are any, a person must approve the call.
    pub(super) objections: Vec<Objection>,
    /// Each argument that had a handle, and where its text came from. This names documents, so no agent sees it.
    pub(super) sealed_arguments: Vec<(String, Vec<Taint>)>,
    /// The headers that the host gives it, if it is a reply to mail.
    pub(super) reply: Option<ReplyHeaders>,
    pub(super) charges: Vec<QuotaCharge>,
}

/// Why a call is denied, or needs a person's approval.
pub(super) struct Objection {
    /// The agent reads this, so it has no value in it.
    pub(super) message: String,
    /// The rule, bound or quota, for the audit.
    pub(super) rule: Option<String>,
    /// Why an expression had no value. This can quote values, so it goes only to the operator's log.
    pub(super) error: Option<String>,
}

/// Who chose a call's arguments.
#[derive(Clone, Copy)]
pub(super) enum Author {
    Agent,
    Approver,
}

impl Proposal {
    pub(super) fn new(arguments: Value) -> Self {
        Self { arguments, ..Self::default() }
    }

    /// Keeps an objection for a person to decide on, or returns it to deny the call.
    pub(super) fn object(
        &mut self,
        otherwise: Otherwise,
        objection: Objection,
    ) -> Result<(), Objection> {
        match otherwise {
            Otherwise::Ask => self.objections.push(objection),
            Otherwise::Deny => return Err(objection),
        }
        Ok(())
    }

    /// What a person is told beside the arguments.
    pub(super) fn reasons(&self) -> Vec<String> {
        let sources = self.sealed_arguments.iter().flat_map(|(name, sources)| {
            sources.iter().map(move |source| format!("`{}` has text from {source}", excerpt(name)))
        });
        let recipient = self.reply.iter().map(|reply| match reply.recipient {
            Recipient::Verified => "the reply is to the verified sender",
            Recipient::Unverified => "the reply is to a sender who is not verified",
            Recipient::ContactForm => {
                "the reply is to an address that was typed into a contact form"
            }
        });
        let objections = self.objections.iter().map(|it| it.message.clone());
        objections.chain(sources).chain(recipient.map(str::to_owned)).collect()
    }
}

impl Objection {
    pub(super) fn new(message: String) -> Self {
        Self { message, rule: None, error: None }
    }

    pub(super) fn of_bound(argument: &str, message: String) -> Self {
        Self { rule: Some(format!("bounds.{argument}")), ..Self::new(message) }
    }

    /// `verb` says what the call does wrong.
    pub(super) fn of_quota(quota: &QuotaRow, number: usize, verb: &str) -> Self {
        let message = format!("the call to `{}` {verb} its quota {number} ({quota})", quota.tool);
        Self { rule: Some(format!("quota {}", quota.id())), ..Self::new(message) }
    }

    /// Denies the call. `gaps` say which facts were missing, and only the operator sees them.
    pub(super) fn deny(self, run: &Run, tool: &str, gaps: &[String], author: Author) -> CallError {
        let mut remedy = String::new();
        if let Some(error) = &self.error {
            run.log(tool, &format!("{}: {error}", self.message));
            remedy.push_str("; it could not be evaluated");
        }
        remedy.extend(gaps.iter().map(|gap| format!("; {gap}")));
        match author {
            Author::Agent => run.deny_by_rule(self.message, self.rule.as_deref(), &remedy).into(),
            // No caveat: only the change is denied, and the agent's own call still waits for approval.
            Author::Approver => {
                run.audit_denial(self.message, self.rule.as_deref(), &remedy).into()
            }
        }
    }
}
