//! `lazaret serve`.

mod access;
mod connection;
mod errors;
mod mcp;
mod openapi;
mod operations;
mod options;
mod runs;
mod sessions;
mod upload;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::routing::any;
use axum::{Extension, Router, middleware};
use tokio::net::TcpListener;
use utoipa_axum::routes;

use crate::refusal::Kind;
use crate::service::Service;
use crate::settings::{Settings, has_tokens};

/// Refuses an address that others can reach, unless there are tokens.
pub fn check_address(settings: &Settings, address: SocketAddr) -> anyhow::Result<()> {
    ensure!(
        has_tokens(settings) || address.ip().to_canonical().is_loopback(),
        "without a token it listens only on loopback, and {address} is not that; set LAZARET_TOKEN, or add [tokens.NAME] to the config"
    );
    Ok(())
}

/// Serves until the first `signal`, and then drains the runs in progress. A second signal ends the drain.
pub async fn serve(
    service: Arc<Service>,
    address: SocketAddr,
    mut signal: impl AsyncFnMut(),
) -> anyhow::Result<()> {
    check_address(&service.settings, address)?;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    service.sweep(true).await;
    let (router, address) = (router(&service), listener.local_addr()?);
    let connections = connection::Connections::new(service.settings.serve.client_timeout.0);
    tracing::info!(%address, "listening on http://{address}");
    tokio::select! {
        () = connections.accept(&listener, router) => {}
        never = service.keep_sweeping() => match never {},
        () = signal() => {}
    }
    drop(listener);
    tracing::info!("draining");
    connections.stop_reusing();
    service.drain(signal()).await;
    connections.finish().await;
    tracing::info!("stopped");
    Ok(())
}

fn router(service: &Arc<Service>) -> Router {
    let (router, document) = openapi::router()
        .routes(routes!(operations::agents))
        .routes(routes!(runs::start))
        .routes(routes!(runs::state))
        .routes(routes!(runs::events))
        .routes(routes!(runs::tree))
        .routes(routes!(runs::cancel))
        .routes(routes!(operations::approvals))
        .routes(routes!(operations::answer))
        .routes(routes!(operations::health))
        .routes(routes!(operations::metrics))
        .routes(routes!(openapi::document))
        .split_for_parts();
    router
        .route("/mcp", any(mcp::over_http).layer(Extension(mcp::Endpoints::new(service))))
        .layer(Extension(Arc::new(openapi::finished(document))))
        .fallback(async || {
            Kind::NotFound.because("there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Kind::MethodNotAllowed.because("the route has no such method")
        })
        .layer(middleware::from_fn_with_state(service.clone(), access::guard))
        .with_state(service.clone())
}
