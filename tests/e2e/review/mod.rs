//! What a security team relies on: the lock, company policies, `inspect`, `check`, `diff` and the audit.

mod audit;
mod cannot_run;
mod config_diff;
mod fronts;
mod lock_keys;
mod lock_version_1;
mod policy;
mod ways;
mod widening;

use serde_json::Value;

use crate::support::Desk;

/// A desk whose agent reads the mail and can ask for a refund, which a person has to approve.
const DESK: &str = r#"scope.allow = ["model:default", "tool:refund", "effect:write"]

[limits]
cost_usd = 0.25

[models.default]
api = "scripted"
replies = [{ text = "true" }]

[tools.refund]
effect = "write"
url = "https://api.shop.example:8443/refunds"
input_schema.properties = { order.type = "string", amount.type = "number" }
approval = "when_tainted"

[agents.desk]
instructions = "Refund the order that the mail asks about."
allow = ["tool:refund", "effect:write"]
output_schema.type = "boolean"
"#;

/// `more` is added at the end of the config.
fn desk(more: &str) -> Desk {
    Desk::new().with("lazaret.toml", format!("{DESK}{more}"))
}

fn locked(desk: Desk) -> Desk {
    desk.lazaret("lock").exited(0, &[]);
    desk
}

/// Each error of `lazaret check`, as its rule and the line that it points at.
#[track_caller]
fn errors(desk: &Desk, flags: &str) -> Vec<String> {
    let ran = desk.lazaret(&format!("check --offline --sarif - {flags}"));
    let sarif = ran.line();
    let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
    let error = |it: &Value| {
        let place = &it["locations"][0]["physicalLocation"];
        let text = desk.read(place["artifactLocation"]["uri"].as_str().unwrap());
        let line = text.lines().nth(place["region"]["startLine"].as_u64().unwrap() as usize - 1);
        format!("{}: {}", it["ruleId"].as_str().unwrap(), line.unwrap_or_default())
    };
    let errors = Vec::from_iter(results.filter(|it| it["level"] == "error").map(error));
    assert_eq!(ran.code, i32::from(!errors.is_empty()), "{ran:?}");
    errors
}
