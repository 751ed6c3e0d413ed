//! The kernel's [`ToolBackend`], for each way of reaching a tool.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::Timeout;
use lazaret_engine::run_as_task;
use lazaret_kernel::{BackendError, Permit, ToolBackend, ToolRules, ToolSession};
use serde_json::{Map, Value};

use super::endpoint::Connected;
use super::mcp::Link;
use super::{Call, Fault, Function, Servers, endpoint};

pub(super) struct ConnectedTool {
    pub(super) name: String,
    pub(super) rules: ToolRules,
    pub(super) route: Route,
    /// Keeps the MCP servers running. They stop when the last reference is dropped.
    pub(super) _servers: Arc<Servers>,
}

pub(super) enum Route {
    Function(Function),
    Http(Box<Connected>),
    Mcp { link: Arc<Link>, name: String },
}

impl ToolBackend for ConnectedTool {
    fn required_arguments(&self) -> Vec<&str> {
        if let Route::Http(endpoint) = &self.route { endpoint.placeholders() } else { Vec::new() }
    }

    fn check(&self, arguments: &Map<String, Value>) -> Result<(), String> {
        let Route::Http(endpoint) = &self.route else { return Ok(()) };
        endpoint.request(arguments.clone()).map(drop)
    }

    fn connect(&self) -> BoxFuture<'_, Result<Option<ToolSession>, String>> {
        Box::pin(async {
            let Route::Mcp { link, .. } = &self.route else { return Ok(None) };
            Ok(Some(link.session().await? as ToolSession))
        })
    }

    fn send(
        &self,
        permit: Permit,
        session: Option<ToolSession>,
        arguments: Map<String, Value>,
    ) -> BoxFuture<'_, Result<Value, BackendError>> {
        let (id, rules) = (permit.call_id(), &self.rules);
        match &self.route {
            Route::Function(function) => {
                let call = Call { run: id.run(), id, arguments: arguments.into() };
                Box::pin(in_time(rules.timeout, function.clone().call(call)))
            }
            Route::Http(endpoint) => Box::pin(in_time(rules.timeout, async move {
                let mut request = endpoint.request(arguments).map_err(BackendError::Failed)?;
                if rules.effect.changes_things() {
                    request = request.header("Idempotency-Key", id.to_string());
                }
                endpoint::send(request, rules.max_result_size).await
            })),
            Route::Mcp { link, name } => Box::pin(async move {
                let session = match session.and_then(|it| it.downcast().ok()) {
                    Some(session) => session,
                    None => link.session().await.map_err(|cause| {
                        permit.log(&self.name, &cause);
                        BackendError::unreachable("its server")
                    })?,
                };
                link.call(session, &permit, rules, name, arguments).await
            }),
        }
    }
}

impl Function {
    async fn call(self, call: Call) -> Result<Value, BackendError> {
        match run_as_task(async move { (self.0)(call).await }).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(Fault::Failed(cause))) => Err(BackendError::Failed(cause.to_owned())),
            Ok(Err(Fault::NotFound(cause))) => Err(BackendError::NotFound(cause.to_owned())),
            Ok(Err(Fault::Unconfirmed(cause))) => Err(BackendError::Unconfirmed(cause.to_owned())),
            Err(_) => Err(BackendError::Unconfirmed("it panicked".to_owned())),
        }
    }
}

async fn in_time(
    limit: Duration,
    work: impl Future<Output = Result<Value, BackendError>>,
) -> Result<Value, BackendError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(too_slow(limit)))
}

pub(super) fn too_slow(limit: Duration) -> BackendError {
    BackendError::Unconfirmed(format!(
        "it did not answer within its `timeout` of {}",
        Timeout(limit)
    ))
}
