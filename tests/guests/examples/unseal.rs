//! Writes, unseals a wrong handle, writes, unseals its document and writes again.

use lazaret_guest::sealed::{is_handle, unseal};
use lazaret_guest::{Document, Failure, Sealed, agent, tools};
use serde_json::{Value, json};

#[agent(capabilities = ["text:unseal", "tool:pay", "effect:write"])]
fn open(mail: Sealed) -> Result<Value, Failure> {
    let pay = || tools::call::<Value>("pay", &json!({})).is_ok();
    let before = is_handle(mail.handle()) && pay();
    let wrong = unseal::<Value>("$sealed:0").map_err(|it| it.code().to_owned()).err();
    let between = pay();
    let subject = unseal::<Document>(mail.handle())?.subject;
    Ok(json!([before, wrong, between, subject, pay()]))
}
