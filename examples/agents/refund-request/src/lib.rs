//! Finds what a customer wants refunded.

use lazaret_guest::{Document, Failure, agent, model::Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Shop {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Refund {
    #[schemars(pattern("^[0-9]{5}$"))]
    order: String,
    #[schemars(range(max = 100_000))]
    cents: u32,
}

/// Finds the order and the amount of a refund request.
#[agent(capabilities = ["model:default"], failures = ["not_a_refund"], limits(model_calls = 4))]
fn refund_request(shop: Shop, mail: Document) -> Result<Refund, Failure> {
    if !mail.to_string().to_lowercase().contains("refund") {
        return Err(Failure::new("not_a_refund"));
    }
    let task = format!("This mail was sent to {}. What is to be refunded?", shop.name);
    Request::new("default").instruct(&task).user(&mail).answer()
}
