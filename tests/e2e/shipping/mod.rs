//! Agents from third parties: writing, signing, publishing and reviewing them.

mod authoring;
mod check;
mod diff;
mod inert;
mod inspect;
mod lock;
mod reference;
mod registry;
mod signers;
mod strangers;

use serde_json::Value;

use crate::guests::{manifest, wat};
use crate::support::Desk;

const CLOCK: &str =
    r#"(import "lazaret:agent/clock@0.1.0" (instance (export "now" (func (result u64)))))"#;

/// The agent `tiny`, which answers `{"ok":true}`.
pub fn tiny(members: Value, imports: &str) -> Vec<u8> {
    wat("answer", &format!("{imports}{}", manifest(members)))
}

/// Makes `NAME.key` and `NAME.pub`, and gives the public key.
pub fn keygen(desk: &Desk, name: &str) -> String {
    desk.lazaret(&format!("keygen {name} --no-password")).exited(0, &[]).stdout.trim().to_owned()
}

pub fn sign(desk: &Desk, file: &str, key: &str) {
    desk.lazaret(&format!("sign {file} --key {key}.key")).exited(0, &[]);
}

/// `tiny.wasm`, signed by `acme`, whom the config trusts with that name.
pub fn signed_desk() -> Desk {
    let desk = Desk::new().with("tiny.wasm", tiny(serde_json::json!({}), ""));
    let key = keygen(&desk, "acme");
    sign(&desk, "tiny.wasm", "acme");
    desk.with("lazaret.toml", format!("[signers.acme]\nkey = '{key}'\nagents = ['tiny']\n"))
}
