//! `lazaret serve`.

mod access;
mod agents;
mod approvals;
mod connection;
mod console;
mod errors;
mod mcp;
mod monitoring;
mod openapi;
mod options;
mod recovery;
mod runs;
mod sessions;
mod upload;
mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::routing::{any, post};
use axum::{Extension, Router, middleware};
use tokio::net::TcpListener;
use utoipa_axum::routes;

use crate::refusal::Kind;
use crate::service::Service;
use crate::settings::{Settings, has_tokens};
use crate::watch::{self, Intake};

/// Refuses an address that others can reach, unless there are tokens.
pub fn check_address(settings: &Settings, address: SocketAddr) -> anyhow::Result<()> {
    ensure!(
        has_tokens(settings) || address.ip().to_canonical().is_loopback(),
        "without a token it listens only on loopback, and {address} is not that; set LAZARET_TOKEN, or add [tokens.NAME] to the config"
    );
    Ok(())
}

/// Serves and watches `mailboxes` until the first `signal`, and then drains the runs in progress. A second signal ends the drain.
pub async fn serve(
    service: Arc<Service>,
    address: SocketAddr,
    mailboxes: Vec<Intake>,
    mut signal: impl AsyncFnMut(),
) -> anyhow::Result<()> {
    check_address(&service.settings, address)?;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    service.sweep(true).await;
    let (router, address) = (router(&service)?, listener.local_addr()?);
    let origin = service.settings.console.origin()?.unwrap_or_else(|| format!("http://{address}"));
    let webhook = webhook::Webhook::new(&service, origin)?;
    let watchers = watch::spawn_all(&service, mailboxes).await?;
    let connections = connection::Connections::new(service.settings.serve.client_timeout.0);
    tracing::info!(%address, "listening on http://{address}");
    let next = || async {
        listener.accept().await.map(|(stream, _)| stream).inspect(|it| _ = it.set_nodelay(true))
    };
    tokio::select! {
        () = connections.accept(next, router) => {}
        never = service.keep_sweeping() => match never {},
        never = webhook::keep_announcing(&service, webhook) => match never {},
        () = signal() => {}
    }
    drop(listener);
    tracing::info!("draining");
    connections.stop_reusing();
    service.drain(signal()).await;
    _ = tokio::join!(
        connections.finish(),
        tokio::time::timeout(Duration::from_secs(2), watchers.join_all())
    );
    tracing::info!("stopped");
    Ok(())
}

/// Serves the one route that starts a run, until `stop`. Then it cancels every run.
///
/// It resumes no earlier run, since the parent was told that those failed and may have sent them again.
#[cfg(unix)]
pub async fn serve_parent(
    service: Arc<Service>,
    listener: tokio::net::UnixListener,
    stop: impl Future,
) {
    let router = Router::new()
        .route("/v1/agents/{agent}/runs", post(runs::start))
        .with_state(service.clone());
    let connections = connection::Connections::new(service.settings.serve.client_timeout.0);
    let next = || async { listener.accept().await.map(|(stream, _)| stream) };
    tokio::select! {
        () = connections.accept(next, router) => {}
        _ = stop => {}
    }
    service.cancel_all().await;
}

fn router(service: &Arc<Service>) -> anyhow::Result<Router> {
    let (router, document) = openapi::router()
        .routes(routes!(agents::agents))
        .routes(routes!(runs::start))
        .routes(routes!(runs::runs))
        .routes(routes!(runs::state))
        .routes(routes!(runs::events))
        .routes(routes!(runs::tree))
        .routes(routes!(runs::cancel))
        .routes(routes!(recovery::settle))
        .routes(routes!(recovery::retry))
        .routes(routes!(approvals::approvals))
        .routes(routes!(approvals::approval, approvals::answer))
        .routes(routes!(monitoring::overview))
        .routes(routes!(monitoring::health))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(openapi::document))
        .split_for_parts();
    Ok(router
        .merge(console::router(service)?)
        .route("/mcp", any(mcp::over_http).layer(Extension(mcp::Endpoints::new(service))))
        .layer(Extension(Arc::new(openapi::finished(document))))
        .fallback(async || {
            Kind::NotFound.because("there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Kind::MethodNotAllowed.because("the route has no such method")
        })
        .layer(middleware::from_fn_with_state(service.clone(), access::guard))
        .with_state(service.clone()))
}
