//! Starts the agent that its input names, without end.

use lazaret_guest::children::{self, Child};
use lazaret_guest::{Failure, File, agent};
use serde_json::Value;

#[agent(capabilities = ["agent:delegate", "agent:fork", "agent:tiny"])]
fn fork((name, waits): (String, bool), _: Vec<File>) -> Result<(), Failure> {
    loop {
        let child = children::background(Child::new(&name).input(&(&name, waits))?);
        if waits {
            _ = child.join::<Value>();
        }
    }
}
