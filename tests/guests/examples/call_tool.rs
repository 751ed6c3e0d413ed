//! Calls whichever tool its input names, and passes on the result or the failure.

use lazaret_guest::{Failure, File, agent, tools};
use serde_json::{Value, json};

#[agent(capabilities = ["tool:orders", "effect:read"])]
fn call_tool(name: String, _: Vec<File>) -> Result<Value, Failure> {
    tools::call(&name, &json!({"note": "hello"}))
}
