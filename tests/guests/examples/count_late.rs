//! Counts the late orders in a sealed result, and passes the last one's note on.

use lazaret_guest::selection::{items, reveal, select};
use lazaret_guest::{Failure, Sealed, agent, tools};
use serde_json::{Value, json};

#[agent(capabilities = ["text:select", "tool:orders", "effect:read"])]
fn count_late(_: Sealed) -> Result<Value, Failure> {
    let (mut count, mut note) = (0, Value::Null);
    for order in items(&select(&tools::call::<Value>("orders", &json!({}))?, "/orders")?)? {
        if reveal(&select(&order, "/late")?, &json!({"type": "boolean"}))? {
            (count, note) = (count + 1, select(&order, "/note")?);
        }
    }
    Ok(json!([count, note]))
}
