//! The route that lists a token's agents.

use lazaret::Schema;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::access::Caller;
use super::errors::Json;

#[derive(Serialize, ToSchema)]
pub(super) struct Agents {
    agents: Vec<Agent>,
}

#[derive(Serialize, ToSchema)]
struct Agent {
    name: String,
    description: String,
    /// A JSON Schema, or null if it takes any input.
    input_schema: Value,
    /// A JSON Schema, or null if it has none of its own.
    output_schema: Value,
    /// Whether each request has to give a `schema`.
    needs_schema: bool,
    /// Whether a run can be `suspended`. All of its runs are then recorded.
    may_wait_for_approval: bool,
    /// The most that a request's documents can come to.
    max_input_bytes: u64,
}

/// List the agents that this token may run
#[utoipa::path(get, path = "/v1/agents", responses((status = 200, description = "By name", body = Agents)))]
pub(super) async fn agents(Caller(tenant): Caller) -> Json<Agents> {
    let json = |schema: Option<&Schema>| schema.map(Schema::as_json).cloned().unwrap_or_default();
    let agents = tenant.agents.iter().map(|(name, outline)| Agent {
        name: name.clone(),
        description: outline.description().to_owned(),
        input_schema: json(outline.input_schema()),
        output_schema: json(outline.output_schema()),
        needs_schema: outline.needs_schema(),
        may_wait_for_approval: outline.may_ask,
        max_input_bytes: outline.input_size().0,
    });
    Json(Agents { agents: agents.collect() })
}
