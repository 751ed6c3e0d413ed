//! Calls to the operator's tools. Needs `tool:NAME`, and the tool's `effect:read` or `effect:write`.
//!
//! ```no_run
//! # use lazaret_guest::{Failure, tools};
//! # #[derive(serde::Deserialize)]
//! # struct Order { refundable: bool }
//! # fn look_up() -> Result<Order, Failure> {
//! tools::call::<Order>("find_order", &serde_json::json!({"order": "55107"}))
//! # }
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Failure;
use crate::failure::{decode, encode};
use crate::host::tools as host;

/// A tool or an agent, described so that it can be [offered](crate::model::Request::offer) to a model.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The name to call it by.
    pub name: String,
    /// What it is for. It may be empty.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: String,
    /// Whether it is an agent that the operator wants started in the background.
    pub background: bool,
}

/// A call that is under way.
#[derive(Debug)]
#[must_use = "dropping a call abandons it, unless it writes"]
pub struct Call(host::Call);

/// The tools that this run may call.
pub fn offers() -> Vec<Offer> {
    let offer = |host::Offer { name, description, input_schema }| Offer {
        name,
        description,
        input_schema,
        background: false,
    };
    host::offers().into_iter().map(offer).collect()
}

/// Calls a tool and waits for its result.
pub fn call<T: DeserializeOwned>(name: &str, arguments: &impl Serialize) -> Result<T, Failure> {
    start(name, &encode(arguments)?.to_string()).wait()
}

/// Starts a call, so that several can run at once. `arguments` is JSON, as a model writes it.
pub fn start(name: &str, arguments: &str) -> Call {
    Call(host::Call::new(name, arguments))
}

impl Call {
    /// Waits for the result.
    pub fn wait<T: DeserializeOwned>(self) -> Result<T, Failure> {
        decode(&self.0.wait()?)
    }
}
