//! `lazaret.lock`: reading it, checking a config against it, and renewing it.

use std::sync::LazyLock;

use lazaret::{Config, Runtime, review};

use crate::{EXECUTOR, project_file, scratch};

const CONFIG: &str = r#"
[scope]
allow = ["model:default", "tool:refund", "effect:write"]

[models.default]
api = "scripted"
replies = [{ text = "true" }]

[tools.refund]
effect = "write"
url = "https://shop.invalid/refund"
description = "Pays a refund."
input_schema = { type = "object", properties.cents.type = "integer" }
bounds.cents = { minimum = 1, maximum = 5000 }
shared = true

[agents.payer]
instructions = "Pay the refund."
allow = ["tool:refund", "effect:write"]
output_schema.type = "boolean"
"#;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    std::fs::write(scratch("lazaret.toml"), CONFIG).unwrap();
    Runtime::new(Config::load(scratch("lazaret.toml")).unwrap().without_journal()).unwrap()
});

fn renewed() -> Option<String> {
    EXECUTOR.block_on(review::renew_lock(&RUNTIME, &[])).ok().map(|it| it.text)
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    std::fs::write(scratch("lazaret.lock"), "lock_version = 1").unwrap();
    vec![renewed().unwrap().into(), project_file("tests/released/0.1/desk/lazaret.lock")]
}

pub(crate) fn check(data: &[u8]) {
    std::fs::write(scratch("lazaret.lock"), data).unwrap();
    let Ok(findings) = EXECUTOR.block_on(review::check(&RUNTIME, Vec::new(), true)) else { return };
    // A lock can come from a pull request, and its words reach a terminal.
    assert!(!findings.iter().any(|it| it.message.contains(char::is_control)), "{findings:?}");
    // Only a lock that has the tool's address may let the config pass.
    let passes = findings.iter().all(|it| it.rule != review::Rule::Departure);
    assert!(!passes || data.windows(12).any(|it| it == b"shop.invalid"));
    renewed();
}
