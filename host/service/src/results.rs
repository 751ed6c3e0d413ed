//! A result's OpenAPI schema, its log line, and its history without content.

use lazaret::{Report, Spend};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

/// The result of one input, as a line of `lazaret run --json` has it.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes `Report`, whose crate does not know OpenAPI")]
pub(crate) struct RunResult {
    /// The name of its first document. This is untrusted text.
    source: String,
    /// The run's id.
    #[schema(format = "uuid")]
    run: String,
    /// The agent's name.
    agent: String,
    /// `answered`, `halted`, `blocked`, `failed`, `cancelled`, `suspended` or `outcome_unknown`.
    status: String,
    /// The checked output, if it answered.
    #[schema(required = false)]
    output: Value,
    /// Why it did not.
    #[schema(required = false)]
    error: Cause,
    /// JSON pointers to the output's text fields.
    untrusted: Vec<String>,
    /// Where each field that is marked `x-quote` was found.
    #[schema(required = false)]
    quotes: Vec<Value>,
    /// What else to know.
    caveats: Vec<Cause>,
    /// What it used, reading and children included.
    spend: Used,
    /// Its children, each with its own.
    #[schema(required = false)]
    children: Vec<Value>,
}

/// A cause, for programs and for people.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Cause {
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// Whether the cause may pass, and no write began. The request can then be sent again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub(crate) retryable: bool,
}

/// What a run has used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = Spend)]
pub(crate) struct Used {
    fuel: u64,
    /// Millionths of a dollar.
    cost_micros: u64,
    model_calls: u64,
    tool_calls: u64,
}

impl From<Spend> for Used {
    fn from(Spend { fuel, cost_micros, model_calls, tool_calls, .. }: Spend) -> Self {
        Self { fuel, cost_micros, model_calls, tool_calls }
    }
}

/// Logs a result, without its content.
pub(crate) fn log_result(report: &Report, caller: Option<&str>, took: std::time::Duration) {
    tracing::info!(
        run = %report.run,
        caller,
        agent = report.agent,
        status = report.status().as_str(),
        code = report.outcome.as_ref().err().map(|failure| failure.code.as_str()),
        ms = took.as_millis() as u64,
        fuel = report.spend.fuel,
        cost_micros = report.spend.cost_micros,
        "ended"
    );
}

/// Strips the recorded content from a run's tree, leaving only the audit.
pub(crate) fn audit_only(mut history: Value) -> Value {
    let mut pending = vec![&mut history];
    while let Some(run) = pending.pop().and_then(Value::as_object_mut) {
        run.retain(|key, _| !matches!(key.as_str(), "transcript" | "result" | "source"));
        pending.extend(run.get_mut("children").and_then(Value::as_array_mut).into_iter().flatten());
    }
    history
}
