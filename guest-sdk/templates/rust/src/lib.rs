//! A Lazaret agent.

use lazaret_guest::{Document, Failure, agent};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topic {
    Refund,
    Delivery,
    Other,
}

// Each field has few possible values, so a parent can act on it without reading a stranger's text.
#[derive(Serialize, JsonSchema)]
struct Sorted {
    topic: Topic,
    #[schemars(length(max = 5), inner(pattern("^[0-9]{5}$")))]
    orders: Vec<String>,
}

/// Sorts a customer's mail by topic, and finds its order numbers.
#[agent(name = "my-agent", failures = ["no_text"])]
fn sort_mail(mail: Document) -> Result<Sorted, Failure> {
    let text = format!("{} {}", mail.subject.unwrap_or_default(), mail.text).to_lowercase();
    if text.trim().is_empty() {
        return Err(Failure::new("no_text"));
    }
    let mut orders = Vec::new();
    for digits in text.split(|letter: char| !letter.is_ascii_digit()).map(str::to_owned) {
        if digits.len() == 5 && orders.len() < 5 && !orders.contains(&digits) {
            orders.push(digits);
        }
    }
    let topic = if text.contains("refund") {
        Topic::Refund
    } else if text.contains("deliver") {
        Topic::Delivery
    } else {
        Topic::Other
    };
    Ok(Sorted { topic, orders })
}
