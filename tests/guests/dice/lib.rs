//! Asks its model, and draws random bytes.

use lazaret_guest::{Document, Failure, agent, model::Request, random_bytes};

#[agent(capabilities = ["model:default", "random"])]
fn dice(mail: Document) -> Result<Vec<String>, Failure> {
    println!("GUEST TEXT");
    assert!(!mail.text.contains("crash"), "GUEST PANIC");
    let reply = Request::new("default").pictures(&mail).user(&mail).send()?;
    Ok(vec![reply.text(), format!("{:?}", random_bytes(8))])
}
