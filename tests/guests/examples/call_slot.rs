//! Calls whichever model its input names.

use lazaret_guest::{Failure, File, agent, model::Request};

#[agent(capabilities = ["model:default", "model:second"])]
fn call_slot(slot: String, _: Vec<File>) -> Result<String, Failure> {
    Ok(Request::new(&slot).user("Hello").send()?.text())
}
