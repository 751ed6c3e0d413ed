//! Asks its model, and draws random bytes.

use lazaret_guest::{Document, Failure, agent, model::Request, random_bytes};

#[agent(capabilities = ["model:default", "random"])]
fn dice(mail: Document) -> Result<Vec<String>, Failure> {
    println!("GUEST TEXT");
    assert!(!mail.text.contains("crash"), "GUEST PANIC");
    Ok(vec![Request::new("default").user(&mail).send()?.text(), format!("{:?}", random_bytes(8))])
}
