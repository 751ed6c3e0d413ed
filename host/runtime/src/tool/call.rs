//! One call to a tool: its scope, its arguments and its approval are checked, and then it is made.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::capability::Kind;
use lazaret_core::outcome::{Code, Failure};
use lazaret_core::scope::Marking;
use lazaret_core::taint::{Provenance, Taint};
use lazaret_core::text::listed;
use serde_json::{Map, Value};
use tracing::Instrument;

use super::toolbox::{Ready, Route};
use super::{Call, Fault, Function};
use crate::approval::Request;
use crate::checking::check;
#[cfg(test)]
use crate::containment::Defence;
use crate::document::Held;
use crate::effect::{self, Mishap, Stop, Underway, denied};
use crate::journal::Turn;
use crate::outage::Symptom;
use crate::owned::Owned;
use crate::told::{Offer, Told};
use crate::tree::{Node, Step};
use crate::{Size, Timeout};

/// A tool's result, which no agent has been handed yet.
pub(crate) struct Fetched {
    from: Arc<Ready>,
    result: Value,
    provenance: Provenance,
    document: Option<Held>,
}

impl Fetched {
    /// The JSON that `caller` is handed.
    pub(crate) fn seen_by(self, caller: &Node) -> Result<String, Failure> {
        // Only now, so that documents are in the guest's order and not in that of the replies.
        caller.state().documents.extend(self.document.map(Arc::new));
        Ok(caller.receive(&self.result, &self.from.classes, &self.provenance)?.to_string())
    }
}

/// The tools that a run may call.
pub(crate) fn offers(node: &Node) -> Vec<Offer> {
    let offer = |(slot, name): (&str, &str)| {
        let ready = node.tree().runtime().toolbox().get(name)?;
        ready.tool.check_scope(name, &node.grant.scope).ok()?;
        Some(Offer::new(slot, &ready.description, Some(&ready.input_schema)))
    };
    node.grant.slots(Kind::Tool).filter_map(offer).collect()
}

/// Begins a call to the tool that the agent knows as `slot`.
pub(crate) fn begin(
    node: &Arc<Node>,
    slot: &str,
    arguments: String,
) -> Result<Underway<Fetched>, Failure> {
    let (id, name) = (node.next_call(), node.grant.bound_name(&format!("tool:{slot}")));
    let Some(ready) = name.and_then(|name| node.tree().runtime().toolbox().get(name)) else {
        if node
            .tree()
            .runtime()
            .config()
            .tools
            .get(slot)
            .is_some_and(|it| it.effect.changes_things())
        {
            node.tree().note_refused_write(&format!("tool:{slot}"));
        }
        // The name is the guest's text, so the refusal does not repeat it.
        let given = listed(node.grant.slots(Kind::Tool).map(|(_, name)| name));
        return Ok(Underway::Refused(denied(
            node,
            format!("it was not given that tool; it has {given}"),
        )));
    };
    let (caller, effect, span) =
        (node.clone(), ready.tool.effect, tracing::info_span!("tool", name));
    // What the run reads after this cannot have shaped the call.
    let taint = node.taint();
    let turn =
        Turn::new(node, id, format!("tool:{}", ready.name), Some(effect), &[arguments.as_bytes()]);
    let work = async move {
        let done = ready.call(&turn, &taint, &arguments).await;
        let result = || done.as_ref().map(|it| it.result.to_string()).map_err(Stop::failure);
        caller.note(|| Step::Called { name: ready.name.clone(), result: result() });
        turn.end(&done, |fetched| fetched.result.clone()).await;
        done
    };
    Underway::begin(node, effect, work.instrument(span))
}

impl Ready {
    async fn call(
        self: &Arc<Self>,
        turn: &Turn,
        taint: &Provenance,
        text: &str,
    ) -> Result<Fetched, Stop> {
        let (node, name, tool) = (&turn.node, &self.name, &self.tool);
        if let Some(result) = turn.recalled()? {
            let lost = |cause: &str| effect::done_but(&format!("the tool `{name}`"), cause);
            let result = result.ok_or_else(|| lost("its result was lost"))?;
            let result = self.checked_result(node, result.clone()).await;
            let result = result.map_err(|_| lost("its result does not fit its schema"))?;
            let (account, sealed) = self.labels(node, text).await?;
            return Ok(self.fetched(node, result, account, [taint, &sealed]));
        }
        tool.check_scope(name, &node.grant.scope).map_err(|message| denied(node, message))?;
        let checked = self.check(node, text).await?;
        turn.would_send(|| checked.arguments());
        let request = Request {
            turn,
            tool: name,
            table: &format!("tools.{name}"),
            approval: tool.approval,
            is_risky: tool.effect.changes_things() || tool.sends_data_out,
            taint: taint.taint(),
        };
        request.clear(|| checked.arguments().clone().into()).await?;

        let (account, sealed) = (checked.account.clone(), checked.provenance.clone());
        let result = self.send(turn, checked.spend(turn)).await?;
        Ok(self.fetched(node, result, account, [taint, &sealed]))
    }

    fn fetched(
        self: &Arc<Self>,
        _node: &Node,
        result: Value,
        account: Option<String>,
        [taint, sealed]: [&Provenance; 2],
    ) -> Fetched {
        let (name, tool) = (&self.name, &self.tool);
        let marking = Marking {
            account,
            classification: tool.classification.clone(),
            shared: tool.is_shared,
        };
        // A tool can echo its arguments, so its result is no cleaner than they were.
        let mut provenance = taint.clone();
        provenance.absorb(sealed);
        #[cfg(test)]
        if _node.lacks(Defence::Echoes) {
            provenance = Provenance::default();
        }
        // A run of any account can call a tool that names none.
        let shared = tool.is_shared || tool.account_argument.is_none();
        let own = (!tool.is_trusted).then(|| Taint::Tool(name.clone()));
        provenance.absorb(&Provenance::new(own, Some(Marking { shared, ..marking.clone() })));
        let document = tool
            .as_document
            .then(|| Held::fetched(name, &result.to_string(), marking, &provenance));
        Fetched { from: self.clone(), result, provenance, document }
    }

    /// Whatever can fail before a write leaves is done first, so that no doubt comes of it.
    async fn send(&self, turn: &Turn, arguments: Map<String, Value>) -> Result<Value, Stop> {
        let (node, effect) = (&turn.node, self.tool.effect);
        let subject = format!("the tool `{}`", self.name);
        if let Route::Http(endpoint) = &self.route
            && let Err(why) = endpoint.request(arguments.clone())
        {
            let message = format!("the input for `{}` was refused: {why}", self.name);
            return Err(Told::new(Code::InvalidInput, message).into());
        }
        if !effect.changes_things() {
            let send = || async {
                let sending = self.prepare(turn, arguments.clone()).await?;
                self.checked_result(node, sending.await?).await
            };
            return effect::read(turn, &subject, send).await;
        }
        let sending = node.within(self.prepare(turn, arguments)).await?;
        let sending = sending.map_err(|mishap| mishap.into_stop(&subject))?;
        effect::perform(turn, &subject, effect, async {
            self.checked_result(node, sending.await?).await
        })
        .await
    }

    /// Connects and encodes. Nothing is sent until what it gives is awaited.
    async fn prepare<'a>(
        &'a self,
        turn: &'a Turn,
        arguments: Map<String, Value>,
    ) -> Result<Sending<'a>, Mishap> {
        let (node, id, tool) = (&turn.node, turn.id, &self.tool);
        Ok(match &self.route {
            Route::Function(function) => {
                let call = Call { run: node.id, id, arguments: arguments.into() };
                Box::pin(in_time(tool.timeout, function.clone().call(call)))
            }
            Route::Http(endpoint) => {
                let request = endpoint.request(arguments).map_err(Mishap::Failed)?;
                let request = match tool.effect.changes_things() {
                    true => request.header("Idempotency-Key", id.to_string()),
                    false => request,
                };
                Box::pin(in_time(
                    tool.timeout,
                    super::endpoint::send(request, tool.max_result_size),
                ))
            }
            Route::Mcp { link, name } => {
                let session = link.session().await.map_err(|cause| {
                    node.log(&self.name, &cause);
                    unreachable("its server")
                })?;
                Box::pin(link.call(session, turn, tool, name, arguments))
            }
        })
    }

    async fn checked_result(&self, node: &Node, result: Value) -> Result<Value, Mishap> {
        let (text, limit) = (result.to_string(), self.tool.max_result_size);
        if text.len() > limit.bytes() {
            return Err(Mishap::BadResult(too_large(limit)));
        }
        let checked =
            check(text, self.tool.output_schema.iter().cloned().collect(), node.deadline()).await;
        checked
            .and_then(|it| it.map_err(|no| no.into_failure(Code::ToolFailed, "its result")))
            .map_err(|failure| Mishap::BadResult(failure.message))
    }
}

type Sending<'a> = BoxFuture<'a, Result<Value, Mishap>>;

impl Function {
    async fn call(self, call: Call) -> Result<Value, Mishap> {
        match Owned::spawn(async move { (self.0)(call).await }).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(Fault::Failed(cause))) => Err(Mishap::Failed(cause.to_owned())),
            Ok(Err(Fault::NotFound(cause))) => Err(Mishap::NotFound(cause.to_owned())),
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

pub(super) fn unreachable(subject: &str) -> Mishap {
    Mishap::TurnedAway(Symptom::Unavailable, format!("{subject} cannot be reached"))
}

pub(super) fn too_slow(limit: Duration) -> Mishap {
    Mishap::Unconfirmed(format!("it did not answer within its `timeout` of {}", Timeout(limit)))
}

pub(super) fn too_large(limit: Size) -> String {
    format!("its result is larger than the `max_result_size` of {limit}")
}
