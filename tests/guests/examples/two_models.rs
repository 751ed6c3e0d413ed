//! Shows one model's reply to another and then to the first, and returns all that it could read.

use lazaret_guest::{Failure, File, agent, model::Request};
use schemars::JsonSchema;

/// Its fields are in no order that sorting gives, and one of them is optional.
#[derive(JsonSchema)]
struct Lookup {
    _why: Option<String>,
    _order: String,
    _shop: String,
}

#[agent(capabilities = ["model:default", "model:other"])]
fn two_models(_: Vec<File>) -> Result<Vec<String>, Failure> {
    let ask = |model| {
        let request = Request::new(model);
        request.user("Where is it?").tool::<Lookup>("lookup", "Finds an order.");
        request
    };
    let first = ask("default").send()?;
    let mut read = vec![format!("{} {:?} {:?}", first.text(), first.tool_calls(), first.fault())];
    for request in ["other", "default"].map(ask) {
        request.reply(&first);
        first.tool_calls().iter().for_each(|call| _ = request.tool_result(call, "shipped"));
        read.push(request.send()?.text());
    }
    Ok(read)
}
