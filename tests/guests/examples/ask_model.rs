//! Asks its model, and survives a failure. It reports what it was told.

use lazaret_guest::{Failure, File, agent, model::Request};

#[agent(capabilities = ["model:helper"], limits(model_calls = 3))]
fn ask_model(times: u32, _: Vec<File>) -> Result<Vec<String>, Failure> {
    let ask = |_| {
        Request::new("helper")
            .user("Hello")
            .send()
            .map_or_else(|failure| failure.code().to_owned(), |reply| reply.text())
    };
    Ok((0..times).map(ask).collect())
}
