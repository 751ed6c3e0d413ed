//! Looks up the order that a mail asks about.

use lazaret_guest::{Document, Failure, agent, tools};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    shipped: bool,
}

/// Says whether the order in a mail has been shipped.
#[agent(capabilities = ["tool:find_order", "effect:read"], failures = ["no_order"])]
fn order_status(mail: Document) -> Result<Order, Failure> {
    let mut numbers = mail.text.split(|letter: char| !letter.is_ascii_digit());
    let order = numbers.find(|digits| digits.len() == 5).ok_or(Failure::new("no_order"))?;
    tools::call("find_order", &json!({"order": order}))
}
