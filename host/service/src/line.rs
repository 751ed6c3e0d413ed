//! A result as it is sent and stored.

use lazaret::{Caveat, Failure, Report, RunId, Spend, Status};
use lazaret_core::json::even_if_null;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

/// The result of one input, as a line of `lazaret run --json` has it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = RunResult)]
pub struct Line {
    /// The name of its first document. This is untrusted text.
    pub source: String,
    /// The run's id.
    #[schema(value_type = String, format = "uuid")]
    pub run: RunId,
    /// The agent's name.
    pub agent: String,
    /// `answered`, `halted`, `blocked`, `failed`, `cancelled`, `suspended` or `outcome_unknown`.
    pub status: String,
    /// The checked output, if it answered.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub output: Option<Value>,
    /// Why it did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Cause, required = false)]
    pub error: Option<Failure>,
    /// JSON pointers to the output's text fields.
    pub untrusted: Vec<String>,
    /// Where each field that is marked `x-quote` was found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<Value>,
    /// What else to know.
    #[schema(value_type = Vec<Cause>)]
    pub caveats: Vec<Caveat>,
    /// What it used, reading and children included.
    #[schema(value_type = Used)]
    pub spend: Spend,
    /// Its children, each with its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Value>,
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Spend)]
pub(crate) struct Used {
    fuel: u64,
    /// Millionths of a dollar.
    cost_micros: u64,
    model_calls: u64,
    tool_calls: u64,
}

impl Line {
    /// For an input that has no run to report on it.
    pub fn failed(run: RunId, agent: &str, source: &str, failure: Failure) -> Self {
        Self {
            source: source.to_owned(),
            run,
            agent: agent.to_owned(),
            status: failure.code.status().to_string(),
            output: None,
            error: Some(failure),
            untrusted: Vec::new(),
            quotes: Vec::new(),
            caveats: Vec::new(),
            spend: Spend::default(),
            children: Vec::new(),
        }
    }

    /// The kind of end that the run came to.
    pub fn status(&self) -> Status {
        self.error.as_ref().map_or(Status::Answered, |failure| failure.code.status())
    }

    /// Whether it failed for a cause that may pass, and began no write.
    pub(crate) fn is_retryable(&self) -> bool {
        self.error.as_ref().is_some_and(|failure| failure.retryable)
    }

    /// Logs all of it that is not content.
    pub(crate) fn log(&self, caller: Option<&str>, took: std::time::Duration) {
        tracing::info!(
            run = %self.run,
            caller,
            agent = self.agent,
            status = self.status,
            code = self.error.as_ref().map(|failure| failure.code.as_str()),
            ms = took.as_millis() as u64,
            fuel = self.spend.fuel,
            cost_micros = self.spend.cost_micros,
            "ended"
        );
    }
}

impl From<Report> for Line {
    fn from(report: Report) -> Self {
        let (status, answer) = (report.status().to_string(), report.outcome.as_ref().ok());
        Self {
            status,
            untrusted: answer.map(|it| it.untrusted().to_vec()).unwrap_or_default(),
            quotes: answer.iter().flat_map(|it| it.quotes()).map(|quote| json!(quote)).collect(),
            children: report.children.iter().map(|child| json!(child)).collect(),
            error: report.outcome.as_ref().err().cloned(),
            output: report.outcome.ok().map(lazaret::Answer::into_output),
            source: report.source,
            run: report.run,
            agent: report.agent,
            caveats: report.caveats,
            spend: report.spend,
        }
    }
}

impl From<Spend> for Used {
    fn from(Spend { fuel, cost_micros, model_calls, tool_calls, .. }: Spend) -> Self {
        Self { fuel, cost_micros, model_calls, tool_calls }
    }
}

/// A run's tree from the journal, without the content that a recorded one has there.
pub(crate) fn audit_only(mut history: Value) -> Value {
    let mut pending = vec![&mut history];
    while let Some(run) = pending.pop().and_then(Value::as_object_mut) {
        run.retain(|key, _| !matches!(key.as_str(), "transcript" | "result" | "source"));
        pending.extend(run.get_mut("children").and_then(Value::as_array_mut).into_iter().flatten());
    }
    history
}
