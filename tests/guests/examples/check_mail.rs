//! An agent that asks a model one question.

use lazaret_guest::{Document, Failure, agent, model::Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Verdict {
    wants_refund: bool,
}

/// Decides whether a mail asks for a refund.
#[agent(capabilities = ["model:default"])]
fn check_mail(mail: Document) -> Result<Verdict, Failure> {
    Request::new("default").instruct("Does this mail ask for a refund?").user(&mail).answer()
}
