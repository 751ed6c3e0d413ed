//! The checks on one call to a tool, in order: scope, schema, account, approval.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::capability::Kind;
use lazaret_core::outcome::{Code, Failure};
use lazaret_core::scope::{Marking, Scope};
use lazaret_core::text::listed;
use serde_json::{Map, Value};
use tracing::Instrument;

use super::toolbox::{Ready, Route};
use super::{Call, Fault, Function};
use crate::children::BackgroundPolicy;
use crate::document::Held;
use crate::effect::{self, Mishap, Stop, Underway, denied};
use crate::owned::Owned;
use crate::sandbox::check;
use crate::told::{Offer, Told};
use crate::tree::{Denial, Node, Step, Way};
use crate::{Size, Timeout};

/// A parent that never reads its queue does not make it grow without end.
const MAX_QUEUED_DENIALS: usize = 64;

/// The tools that a run may call.
pub(crate) fn offers(node: &Node) -> Vec<Offer> {
    let offer = |(slot, name): (&str, &str)| {
        let ready = node.tree().runtime().toolbox().get(name)?;
        ready.check_scope(&node.grant.scope).ok()?;
        Some(Offer::new(slot, &ready.description, Some(&ready.input_schema)))
    };
    node.grant.slots(Kind::Tool).filter_map(offer).collect()
}

/// Begins a call to the tool that the agent knows as `slot`. The result is JSON.
pub(crate) fn begin(
    node: &Arc<Node>,
    slot: &str,
    arguments: String,
) -> Result<Underway<String>, Failure> {
    let name = node.grant.behind(&format!("tool:{slot}"));
    let Some(ready) = name.and_then(|name| node.tree().runtime().toolbox().get(name)) else {
        // The name is the guest's text, so the refusal does not repeat it.
        let given = listed(node.grant.slots(Kind::Tool).map(|(_, name)| name));
        return Ok(Underway::Refused(denied(
            node,
            format!("it was not given that tool; it has {given}"),
        )));
    };
    let (caller, effect, span) =
        (node.clone(), ready.tool.effect, tracing::info_span!("tool", name));
    let work = async move {
        let done = ready.call(&caller, arguments).await;
        let result = || done.as_ref().cloned().map_err(Stop::failure);
        caller.note(|| Step::Called { name: ready.name.clone(), result: result() });
        done
    };
    Underway::begin(node, effect, work.instrument(span))
}

impl Ready {
    async fn call(&self, node: &Arc<Node>, arguments: String) -> Result<String, Stop> {
        let scope = &node.grant.scope;
        self.check_scope(scope).map_err(|message| denied(node, message))?;
        let arguments = self.checked_arguments(node, arguments).await?;
        let account = self.account(scope, &arguments).map_err(|message| denied(node, message))?;
        if self.tool.needs_approval {
            self.queue_denial(node, arguments);
            return Err(denied(
                node,
                format!("`{}` needs approval, and there is nobody to ask", self.name),
            )
            .into());
        }

        let result = self.send(node, arguments).await?;
        if self.tool.as_document {
            let (classification, shared) = (self.tool.classification.clone(), self.tool.is_shared);
            let held =
                Held::fetched(&self.name, &result, Marking { account, classification, shared });
            node.state().documents.push(Arc::new(held));
        }
        Ok(result)
    }

    fn check_scope(&self, scope: &Scope) -> Result<(), String> {
        let (name, effect) = (&self.name, self.tool.effect.capability());
        if !scope.allows(effect) {
            return Err(format!("`{name}` needs `{effect}`"));
        }
        match self.tool.classification.as_ref().filter(|class| !scope.allows_classification(class))
        {
            Some(class) => Err(format!("`{name}` needs the classification `{class}`")),
            None => Ok(()),
        }
    }

    async fn checked_arguments(
        &self,
        node: &Node,
        text: String,
    ) -> Result<Map<String, Value>, Stop> {
        let refused = |why: &str| {
            Told::new(Code::InvalidInput, format!("the input for `{}` {why}", self.name))
        };
        let limit = node.grant.limits.output_size;
        if text.len() > limit.bytes() {
            return Err(refused(&format!("is larger than the `output_size` of {limit}")).into());
        }
        // Some models send nothing at all to a tool that takes no arguments.
        let text = if text.trim().is_empty() { "{}".to_owned() } else { text };
        let checked =
            node.within(check(text, [self.input_schema.clone()].into(), node.deadline)).await??;
        match checked.map_err(|rejection| Told::of_arguments(rejection, &self.name))?.into_output()
        {
            Value::Object(arguments) => Ok(arguments),
            _ => Err(refused("is not a JSON object").into()),
        }
    }

    /// The account that a call is for, if the tool takes one.
    fn account(
        &self,
        scope: &Scope,
        arguments: &Map<String, Value>,
    ) -> Result<Option<String>, String> {
        let Some(key) = &self.tool.account_argument else { return Ok(None) };
        // Some servers ignore the case of keys, and would take the last that they see.
        let is_lookalike = |other: &String| {
            other != key && other.to_uppercase().to_lowercase() == key.to_lowercase()
        };
        let named = arguments.get(key).filter(|_| !arguments.keys().any(is_lookalike));
        let named = named.and_then(|value| match value {
            Value::String(account) => Some(account.clone()),
            Value::Number(account) => Some(account.to_string()),
            _ => None,
        });
        if scope
            .accounts()
            .is_none_or(|held| named.as_ref().is_some_and(|named| held.contains(named)))
        {
            return Ok(named);
        }
        Err(format!(
            "the `{key}` of a call to `{}` must be one of the run's own accounts",
            self.name
        ))
    }

    /// The record goes to the parent of the nearest run that was started in the background.
    fn queue_denial(&self, node: &Arc<Node>, arguments: Map<String, Value>) {
        let waiting = node.line().find_map(|run| {
            run.origin.as_ref().filter(|origin| origin.way == Way::Background)?.parent.upgrade()
        });
        let policy = node.tree().runtime().config().background;
        if let Some(parent) = waiting.filter(|_| policy == Some(BackgroundPolicy::Parent)) {
            let queue = &mut parent.state().denials;
            if queue.len() < MAX_QUEUED_DENIALS {
                queue.push(Denial {
                    run: node.id,
                    tool: self.name.clone(),
                    arguments: arguments.into(),
                });
            }
        }
    }

    /// Whatever can fail before the request leaves is done first, so that no doubt comes of it.
    async fn send(&self, node: &Arc<Node>, arguments: Map<String, Value>) -> Result<String, Stop> {
        let (subject, tool) = (format!("the tool `{}`", self.name), &self.tool);
        let sending = match &self.route {
            Route::Function(function) => {
                let call = Call { run: node.id, arguments: arguments.into() };
                Box::pin(in_time(tool.timeout, function.clone().call(call))) as Sending<'_>
            }
            Route::Http(endpoint) => {
                let request = endpoint.request(arguments).map_err(|why| {
                    Told::new(
                        Code::InvalidInput,
                        format!("the input for `{}` was refused: {why}", self.name),
                    )
                })?;
                Box::pin(in_time(
                    tool.timeout,
                    super::endpoint::send(request, tool.max_result_size),
                ))
            }
            Route::Mcp { link, name } => {
                let session = node.within(link.session()).await?.map_err(|cause| {
                    node.log(&self.name, &cause);
                    effect::failed(format!(
                        "{subject} gave no result: its server cannot be reached"
                    ))
                })?;
                Box::pin(link.call(session, node, tool, name, arguments))
            }
        };
        effect::perform(node, &subject, tool.effect, async {
            self.checked_result(node, sending.await?).await
        })
        .await
    }

    async fn checked_result(&self, node: &Node, result: Value) -> Result<String, Mishap> {
        let (text, limit) = (result.to_string(), self.tool.max_result_size);
        if text.len() > limit.bytes() {
            return Err(Mishap::BadResult(too_large(limit)));
        }
        let checked =
            check(text.clone(), self.tool.output_schema.iter().cloned().collect(), node.deadline)
                .await;
        match checked
            .and_then(|it| it.map_err(|no| no.into_failure(Code::ToolFailed, "its result")))
        {
            Ok(_) => Ok(text),
            Err(failure) => Err(Mishap::BadResult(failure.message)),
        }
    }
}

type Sending<'a> = BoxFuture<'a, Result<Value, Mishap>>;

impl Function {
    async fn call(self, call: Call) -> Result<Value, Mishap> {
        match Owned::spawn(async move { (self.0)(call).await }).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(Fault::Failed(cause))) => Err(Mishap::Failed(cause.to_owned())),
            Ok(Err(Fault::Unconfirmed(cause))) => Err(Mishap::Unconfirmed(cause.to_owned())),
            Err(_) => Err(Mishap::Unconfirmed("it panicked".to_owned())),
        }
    }
}

async fn in_time(
    limit: Duration,
    work: impl Future<Output = Result<Value, Mishap>>,
) -> Result<Value, Mishap> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(too_slow(limit)))
}

pub(super) fn too_slow(limit: Duration) -> Mishap {
    Mishap::Unconfirmed(format!("it did not answer within its `timeout` of {}", Timeout(limit)))
}

pub(super) fn too_large(limit: Size) -> String {
    format!("its result is larger than the `max_result_size` of {limit}")
}
