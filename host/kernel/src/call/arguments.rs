//! Checks a tool call's arguments, in this order: handles, schema, account, labels, bounds and rules.

use std::sync::Arc;

use lazaret_core::reply::ReplyHeaders;
use lazaret_core::{Code, Provenance, Rejection, Taint, listed, schema};
use serde_json::{Map, Value};

use super::proposal::{Author, Objection, Proposal};
use super::record::CallRecord;
use super::rules::{BoundClaim, has_lookalike};
use super::{ReadyTool, ToolSession};
use crate::report::{CallError, RecoverableError};
use crate::run::{OpenedHandles, Run, checked};

/// Arguments that passed every check except approval. Only this module can construct them.
pub(super) struct CheckedArguments {
    arguments: Map<String, Value>,
    pub(super) account: Option<String>,
    /// The provenance of the sealed text that replaced handles in the arguments.
    pub(super) provenance: Provenance,
    pub(super) reply: Option<ReplyHeaders>,
    pub(super) session: Option<ToolSession>,
    claim: BoundClaim,
}

impl CheckedArguments {
    pub(super) fn arguments(&self) -> &Map<String, Value> {
        &self.arguments
    }

    /// Makes the claim permanent: the amounts stay in the totals even if the call then fails.
    pub(super) fn keep_claim(&mut self, record: &CallRecord) {
        record.adds_to_totals(std::mem::take(&mut self.claim.amounts));
    }
}

impl ReadyTool {
    /// `changed` is what an approver put in place of the arguments in `text`.
    pub(super) async fn check(
        &self,
        run: &Arc<Run>,
        text: &str,
        changed: Option<&Map<String, Value>>,
    ) -> Result<(Proposal, CheckedArguments), CallError> {
        let (arguments, OpenedHandles { provenance, arguments: with_handles, .. }) =
            self.open_and_validate(run, text, changed).await?;
        let author = changed.map_or(Author::Agent, |_| Author::Approver);
        let deny = |message| Objection::new(message).deny(run, &self.callee.name, &[], author);
        let account = self.account(run, &arguments).map_err(deny)?;
        self.check_labels(&provenance, account.as_deref()).map_err(deny)?;
        let reply = self.rules.reply.as_ref().map(|rules| run.reply_under(rules)).transpose();
        let reply = reply
            .map_err(|why| deny(format!("`{}` cannot reply, since {why}", self.callee.name)))?;
        let proposal = Proposal { reply: reply.clone(), ..self.propose(&arguments, with_handles) };
        let (proposal, claim) = self.apply_rules(run, proposal, author).await?;
        Ok((
            proposal,
            CheckedArguments { arguments, account, provenance, reply, session: None, claim },
        ))
    }

    /// Notes where each handle's text came from, and objects to one in an argument that takes none.
    fn propose(
        &self,
        arguments: &Map<String, Value>,
        with_handles: Vec<(String, Vec<Taint>)>,
    ) -> Proposal {
        let mut proposal = Proposal::new(arguments.clone().into());
        for (name, _) in &with_handles {
            if !self.handle_arguments.contains(name) {
                // An open schema lets the agent choose the name, and this message reaches the audit.
                let is_declared = self.input_schema.as_json()["properties"].get(name).is_some();
                let argument = if is_declared { &format!("`{name}`") } else { "an argument" };
                let message = format!("{argument} has sealed text, and does not take it unasked");
                proposal.objections.push(Objection::new(message));
            }
        }
        Proposal { sealed_arguments: with_handles, ..proposal }
    }

    fn check_handle_in(&self, argument: &str) -> Result<(), Rejection> {
        if self.can_take_a_handle_in(argument) {
            return Ok(());
        }
        let allowed = listed(self.handle_arguments.iter().map(String::as_str));
        Err(Rejection::plain(format!("of its arguments, {allowed} can take a handle")))
    }

    /// Returns the account and the sealed text's provenance for a call that was made before a resume.
    pub(super) async fn labels(
        &self,
        run: &Run,
        text: &str,
        changed: Option<&Map<String, Value>>,
    ) -> Result<(Option<String>, Provenance), CallError> {
        let (arguments, OpenedHandles { provenance, .. }) =
            self.open_and_validate(run, text, changed).await?;
        Ok((self.account(run, &arguments).map_err(|message| run.deny(message))?, provenance))
    }

    /// Replaces handles with their sealed text, and validates the result against the tool's input schema.
    async fn open_and_validate(
        &self,
        run: &Run,
        text: &str,
        changed: Option<&Map<String, Value>>,
    ) -> Result<(Map<String, Value>, OpenedHandles), CallError> {
        let refused = |why: &str| {
            RecoverableError::new(
                Code::InvalidInput,
                format!("the input for `{}` {why}", self.callee.name),
            )
        };
        let limit = run.grant.limits.output_size;
        if text.len() > limit.bytes() {
            return Err(refused(&format!("is larger than the `output_size` of {limit}")).into());
        }
        // Some models send nothing at all to a tool that takes no arguments.
        let text = if text.trim().is_empty() { "{}" } else { text };
        let unfit = |rejection| RecoverableError::of_arguments(rejection, &self.callee.name);
        let (value, length, opened) =
            run.open_arguments(text, |name| self.check_handle_in(name)).map_err(unfit)?;
        // Changed arguments keep the labels of the original ones, whose text they may still hold.
        let (value, length) = changed.map_or((value, length), |changed| {
            let value = Value::from(changed.clone());
            let length = value.to_string().len();
            (value, length)
        });
        let schemas = [self.input_schema.clone()];
        let validating =
            checked(schema::is_quick(length, &schemas), run.deadline(), move |out_of_time| {
                schema::validate(&value, length, &schemas, out_of_time).map(|()| value)
            });
        match run.within(validating).await??.map_err(|no| unfit(opened.without_sealed_text(no)))? {
            Value::Object(arguments) => Ok((arguments, opened)),
            _ => Err(refused("is not a JSON object").into()),
        }
    }

    /// Returns the account that the call names, if the tool takes one. Refuses one outside the run's scope.
    fn account(&self, run: &Run, arguments: &Map<String, Value>) -> Result<Option<String>, String> {
        let Some(key) = &self.rules.account_argument else { return Ok(None) };
        let named =
            arguments.get(key).filter(|_| !has_lookalike(arguments, key)).and_then(|value| {
                match value {
                    Value::String(account) => Some(account.clone()),
                    Value::Number(account) => Some(account.to_string()),
                    _ => None,
                }
            });
        let accounts = run.grant.scope.accounts();
        if accounts.is_none_or(|held| named.as_ref().is_some_and(|named| held.contains(named))) {
            return Ok(named);
        }
        Err(format!(
            "the `{key}` of a call to `{}` must be one of the run's own accounts",
            self.callee.name
        ))
    }

    /// Refuses sealed text whose account or classification does not match the call's.
    fn check_labels(&self, sealed: &Provenance, account: Option<&str>) -> Result<(), String> {
        let name = &self.callee.name;
        if self.rules.account_argument.is_some() && sealed.is_of_another_account(account) {
            return Err(format!(
                "a handle holds another account's text than the call to `{name}` names"
            ));
        }
        if self.rules.has_no_account_rule() && sealed.is_of_another_account(None) {
            return Err(format!(
                "a handle holds an account's text, and `{name}` has no `account_argument` and is not `shared`"
            ));
        }
        sealed.other_classification(self.rules.classification.as_deref()).map_or(Ok(()), |class| {
            Err(format!(
                "a handle holds `{class}` text, and that is not the `classification` of `{name}`"
            ))
        })
    }
}
