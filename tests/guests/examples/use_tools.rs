//! Offers a tool, answers each call to it, and returns what the model then says.

use lazaret_guest::{Failure, File, agent, model::Request};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    #[serde(rename = "order")]
    _order: String,
}

#[agent(capabilities = ["model:default"])]
fn use_tools(_: Vec<File>) -> Result<String, Failure> {
    let request = Request::new("default");
    let reply = request
        .instruct("Help.")
        .user("Where is it?")
        .tool::<Lookup>("lookup", "Finds an order.")
        .send()?;
    request.reply(&reply);
    for call in reply.tool_calls() {
        request.tool_result(&call, &format!("{} of {}: shipped", call.name, call.arguments));
    }
    Ok(request.send()?.text())
}
