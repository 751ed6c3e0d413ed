//! How much one input may use.

use std::time::Duration;

use serde::Deserialize;

use crate::ledger::Budget;
use crate::units::{Count, Size, Timeout, Usd};

/// The limits on one input, reading included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Computation: about one unit for each WebAssembly instruction.
    pub fuel: Count,
    /// The memories and tables of one sandbox, added up.
    pub memory: Size,
    /// Time on the clock, waiting for a model included.
    pub timeout: Timeout,
    /// Money. A model that has a price cannot be used without a budget.
    pub cost: Option<Usd>,
    /// Requests sent to models, retries included.
    pub model_calls: Count,
    /// Calls to tools.
    pub tool_calls: Count,
    /// The documents and the JSON that go in.
    pub input_size: Size,
    /// The JSON that an agent returns.
    pub output_size: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: Count(10_000_000_000),
            memory: Size::mib(256),
            timeout: Timeout(Duration::from_secs(60)),
            cost: None,
            model_calls: Count(16),
            tool_calls: Count(64),
            input_size: Size::mib(128),
            output_size: Size::mib(1),
        }
    }
}

/// The limits that a config file or a manifest states.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StatedLimits {
    fuel: Option<Count>,
    memory: Option<Size>,
    timeout: Option<Timeout>,
    cost_usd: Option<Usd>,
    model_calls: Option<Count>,
    tool_calls: Option<Count>,
    input_size: Option<Size>,
    output_size: Option<Size>,
}

impl StatedLimits {
    /// The operator's word: each stated limit replaces the one in `base`.
    pub fn replacing(&self, base: Limits) -> Limits {
        Limits {
            fuel: self.fuel.unwrap_or(base.fuel),
            memory: self.memory.unwrap_or(base.memory),
            timeout: self.timeout.unwrap_or(base.timeout),
            cost: self.cost_usd.or(base.cost),
            model_calls: self.model_calls.unwrap_or(base.model_calls),
            tool_calls: self.tool_calls.unwrap_or(base.tool_calls),
            input_size: self.input_size.unwrap_or(base.input_size),
            output_size: self.output_size.unwrap_or(base.output_size),
        }
    }

    /// An agent's word: it can lower a limit, and never raise one.
    pub fn within(&self, ceiling: Limits) -> Limits {
        let asked = self.replacing(ceiling);
        Limits {
            fuel: asked.fuel.min(ceiling.fuel),
            memory: asked.memory.min(ceiling.memory),
            timeout: asked.timeout.min(ceiling.timeout),
            cost: asked.cost.into_iter().chain(ceiling.cost).min(),
            model_calls: asked.model_calls.min(ceiling.model_calls),
            tool_calls: asked.tool_calls.min(ceiling.tool_calls),
            input_size: asked.input_size.min(ceiling.input_size),
            output_size: asked.output_size.min(ceiling.output_size),
        }
    }
}

impl From<&Limits> for Budget {
    fn from(limits: &Limits) -> Self {
        Self {
            fuel: limits.fuel.0,
            cost_micros: limits.cost.map(|usd| usd.0),
            model_calls: limits.model_calls.0,
            tool_calls: limits.tool_calls.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_lowers_limits_and_an_operator_sets_them() {
        let stated: StatedLimits =
            serde_json::from_str(r#"{"fuel": 5, "memory": "1GiB", "cost_usd": 2}"#).unwrap();
        let base = Limits { cost: Some(Usd(7)), ..Limits::default() };

        assert_eq!(stated.within(base), Limits { fuel: Count(5), ..base });
        let set =
            Limits { fuel: Count(5), memory: Size::mib(1024), cost: Some(Usd(2_000_000)), ..base };
        assert_eq!(stated.replacing(base), set);
    }
}
