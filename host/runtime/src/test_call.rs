//! `lazaret doctor --call`: has each model call a tool and then answer in JSON.
//!
//! It is an ordinary run of a prompt agent, so it is budgeted and audited like any other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lazaret_backends::{Model, Tool};
use lazaret_core::Effect;
use serde_json::json;

use crate::checkup::diagnosis;
use crate::{Config, Diagnosis, Error, Input, Runtime, Usd};

/// The budget for a priced model if the config sets none, as when the operator passes it by a flag.
const SPARE_BUDGET: Usd = Usd(2_000_000);

const AGENT: &str = r#"
scope.allow = ["tool:find_order", "effect:read"]

[agents.doctor]
instructions = "Call the tool find_order once. Then answer with the state that it gave."
allow = ["tool:find_order", "effect:read"]
steps = 3

[agents.doctor.output_schema]
type = "object"
properties.state.enum = ["packed", "shipped", "returned"]
required = ["state"]
additionalProperties = false
"#;

impl Runtime {
    /// Makes a small paid call to each model that is not scripted.
    #[doc(hidden)]
    pub async fn call_each_model(&self) -> Vec<Diagnosis> {
        let mut found = Vec::new();
        for (name, model) in &self.config().models {
            if let Some(model) = model.for_test_call() {
                let state = match self.check_policies().and_then(|_| self.check_lock()) {
                    Ok(_) => test_call(self.config(), name, model).await,
                    Err(error) => Err(Error::new(format_args!("it was not made: {error}"))),
                };
                found.push(diagnosis(format_args!("call to `{name}`"), state));
            }
        }
        found
    }
}

async fn test_call(operators: &Config, name: &str, model: Model) -> Result<String, Error> {
    let was_called = Arc::new(AtomicBool::new(false));
    let schema = r#"{"type": "object", "properties": {"order": {"type": "string"}}, "additionalProperties": true}"#;
    let find_order = Tool::function(Effect::Read, schema.parse().map_err(Error::new)?, {
        let was_called = was_called.clone();
        move |_| {
            was_called.store(true, Ordering::Relaxed);
            async { Ok(json!({"state": "shipped"})) }
        }
    });
    let mut config = AGENT
        .replace("steps", &format!("model = {name:?}\nsteps"))
        .parse::<Config>()?
        .for_a_test_of(operators);
    config.limits.timeout = operators.limits.timeout;
    let spare = model.suits_budget(false).is_err().then_some(SPARE_BUDGET);
    config.limits.cost = operators.limits.cost.or(spare);
    let config = (config.model(name, model).allow(&format!("model:{name}"))?)
        .tool("find_order", find_order.description("Gives the state of an order.").trusted());

    let runtime = Runtime::new(config)?;
    let job = runtime.prepare(runtime.task("doctor")?.input(json!({"order": "55107"}))).await?;
    let report = job.run(Input::documents("lazaret doctor", [])).await;
    report.outcome.map_err(|failure| Error::new(failure.message))?;
    if !was_called.load(Ordering::Relaxed) {
        return Err(Error::new(
            "it answered without calling the tool; to use it with tools, check that the model and its server support them",
        ));
    }
    let cost = match report.spend.cost_micros {
        0 => String::new(),
        micros => format!(", for {}", Usd(micros)),
    };
    Ok(format!("it called a tool, and then its answer fitted the schema{cost}"))
}
