//! Starts a `worker` for each of the inputs that it is given, in the way that it is told.

use lazaret_guest::children::{self, Child};
use lazaret_guest::{Failure, Sealed, agent};
use serde_json::{Value, json};

#[agent(capabilities = ["agent:delegate", "agent:worker", "model:default"])]
fn start_children(
    (way, inputs): (String, Vec<Value>),
    documents: Vec<Sealed>,
) -> Result<Value, Failure> {
    let worker = |input| Child::new("worker").documents(documents.last()).input(input);
    let group = inputs.iter().map(worker).collect::<Result<Vec<_>, _>>()?;
    Ok(match way.as_str() {
        "call" => children::call_all::<Value>(&group).into_iter().collect::<Result<_, _>>()?,
        "spawn" => group.into_iter().map(|child| children::spawn(child).id()).collect(),
        "background" => {
            let running: Vec<_> = group.into_iter().map(children::background).collect();
            let first = running[0].join::<Value>()?;
            let is_second_running = running[1].poll::<Value>().is_none();
            running[1].cancel();
            json!([
                first,
                is_second_running,
                running[1].join::<Value>().map_err(|it| it.to_string())
            ])
        }
        "branches" => {
            let branches = children::branches::<Value>(&group, &["/GUEST"])?;
            branches.into_iter().map(|branch| json!([branch.status, branch.output])).collect()
        }
        "speculate" => {
            json!(children::speculate::<Value>(&group, Child::new("worker"), None)?.into_output())
        }
        "greedy" => children::call(Child::new("worker").allow(&["model:default", "effect:host"]))?,
        "above" => children::call(Child::new("worker").limit("memory", "1GiB"))?,
        _ => children::call(Child::new(&way))?,
    })
}
