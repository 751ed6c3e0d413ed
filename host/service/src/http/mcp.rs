//! MCP's streamable HTTP, behind the service's tokens and limits.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use lazaret::Size;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::access::Caller;
use super::sessions::Sessions;
use super::upload::read_body;
use crate::Service;
use crate::mcp::Server;
use crate::refusal::Refusal;

const MAX_MESSAGE: Size = Size::mib(4);

const SESSION_ID: &str = "mcp-session-id";

/// One MCP endpoint per tenant, so that no tenant can use another's session id.
#[derive(Clone)]
pub(super) struct Endpoints(Arc<HashMap<String, Endpoint>>);

struct Endpoint {
    transport: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Sessions,
}

impl Endpoints {
    pub(super) fn new(service: &Arc<Service>) -> Self {
        let all = service.tenants.iter().map(|tenant| {
            let (server, sessions) = (Server::new(service, tenant), Sessions::default());
            // `access::guard` already checks `Host` and `Origin` when the service has no tokens.
            let config = StreamableHttpServerConfig::default()
                .disable_allowed_hosts()
                .disable_allowed_origins();
            let transport = StreamableHttpService::new(
                move || Ok(server.clone()),
                sessions.manager.clone(),
                config,
            );
            (tenant.name.clone(), Endpoint { transport, sessions })
        });
        Self(Arc::new(all.collect()))
    }
}

pub(super) async fn over_http(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Extension(Endpoints(all)): Extension<Endpoints>,
    request: Request,
) -> Result<Response, Refusal> {
    let Endpoint { transport, sessions } = all.get(&tenant.name).ok_or_else(Refusal::stopping)?;
    // The message bypasses the queue, since it may be cancelling a run that is in the queue.
    let (parts, body) = request.into_parts();
    let body = read_body(body, MAX_MESSAGE, service.settings.serve.client_timeout.0, None).await?;
    let (mut in_use, mut opening) = (None, None);
    match session_id(&parts.headers) {
        // A client keeps a GET open for its whole lifetime, so only POSTs count as activity.
        Some(_) if parts.method != Method::POST => {}
        Some(id) => in_use = sessions.use_session(id).await,
        None if opens_a_session(&body) => opening = Some(sessions.make_room().await?),
        None => {}
    }
    let response =
        transport.handle(Request::from_parts(parts, Body::from(body))).await.into_response();
    if let Some(id) = session_id(response.headers()).filter(|_| opening.is_some()) {
        sessions.use_session(id).await;
    }
    Ok(match in_use {
        // The response is streamed, so the session stays in use until the stream ends.
        Some(in_use) => response.map(|body| {
            Body::from_stream(body.into_data_stream().inspect(move |_| {
                let _held = &in_use;
            }))
        }),
        None => response,
    })
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(SESSION_ID)?.to_str().ok()
}

fn opens_a_session(body: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_slice(body).is_ok_and(|Message { method }| method == "initialize")
}
