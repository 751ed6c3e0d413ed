//! MCP's streamable HTTP, behind the service's tokens and limits.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use lazaret::Size;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::Server;
use crate::Service;
use crate::http::{Caller, read_body};
use crate::refusal::{Kind, Refusal};

const MAX_MESSAGE: Size = Size::mib(4);

/// For each tenant. One that is idle for five minutes is closed.
const MAX_SESSIONS: usize = 256;

/// Each tenant has its own, so a session's id is of no use to another.
#[derive(Clone)]
pub(crate) struct Endpoints(Arc<HashMap<String, Endpoint>>);

struct Endpoint {
    transport: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

impl Endpoints {
    pub(crate) fn new(service: &Arc<Service>) -> Self {
        let all = service.tenants.iter().map(|tenant| {
            let (server, sessions) =
                (Server::new(service, tenant), Arc::<LocalSessionManager>::default());
            // `Host` and `Origin` are checked for every route, where there is no token.
            let config = StreamableHttpServerConfig::default()
                .disable_allowed_hosts()
                .disable_allowed_origins();
            let transport =
                StreamableHttpService::new(move || Ok(server.clone()), sessions.clone(), config);
            (tenant.name.clone(), Endpoint { transport, sessions })
        });
        Self(Arc::new(all.collect()))
    }
}

pub(crate) async fn over_http(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Extension(Endpoints(all)): Extension<Endpoints>,
    request: Request,
) -> Result<Response, Refusal> {
    let Endpoint { transport, sessions } = all.get(&tenant.name).ok_or_else(Refusal::stopping)?;
    if !request.headers().contains_key("mcp-session-id")
        && sessions.sessions.read().await.len() >= MAX_SESSIONS
    {
        return Err(Kind::Busy.for_now("this token has too many MCP sessions open"));
    }
    // It takes no place in the queue, since it may be what cancels a run that has one.
    let (parts, body) = request.into_parts();
    let body = read_body(body, MAX_MESSAGE, service.settings.serve.client_timeout.0, None).await?;
    Ok(transport.handle(Request::from_parts(parts, Body::from(body))).await.into_response())
}
