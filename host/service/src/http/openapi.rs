//! The OpenAPI document. Each route adds its own part as it is added to the router.

use std::sync::Arc;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use super::errors::{Json, Refused};
use crate::Service;

/// The error responses that any route can return.
const COMMON: [(&str, &str); 3] = [
    ("401", "The token is missing or unknown"),
    (
        "403",
        "The token lacks the right, the request widens its scope, or `Host` or `Origin` is not local",
    ),
    ("503", "The service is stopping, or its journal or NATS cannot be used"),
];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Lazaret", description = "Runs agents on untrusted content. MCP is served at /mcp."),
    security(("token" = [])),
    components(schemas(Refused)),
)]
struct BaseDocument;

pub(super) fn router() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::with_openapi(<BaseDocument as utoipa::OpenApi>::openapi())
}

pub(super) fn finished(mut document: OpenApi) -> OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let paths = document.paths.paths.values_mut();
    for operation in paths.flat_map(|path| path.get.iter_mut().chain(&mut path.post)) {
        operation.tags = None;
        for (status, description) in COMMON {
            let body = Content::new(Some(Ref::from_schema_name("Refusal")));
            let response =
                ResponseBuilder::new().description(description).content("application/json", body);
            operation.responses.responses.insert(status.to_owned(), response.into());
        }
    }
    document
}

/// Give this document
#[utoipa::path(get, path = "/openapi.json", security(()), responses((status = 200, description = "OpenAPI", body = Object)))]
pub(super) async fn document(Extension(document): Extension<Arc<OpenApi>>) -> Response {
    Json(&*document).into_response()
}
