//! The configs in `examples` end as their comments say.

use serde_json::{Value, json};

use crate::support::{Desk, column, ran, repository, says};

fn example(config: &str, arguments: &str) -> Value {
    let mut command = Desk::new().command(&format!("run {arguments}"));
    let config = format!("examples/trees/{config}.toml");
    ran(command.current_dir(repository()).args(["--config", &config]), b"").line()
}

#[test]
fn the_desk_refunds_the_order_that_its_clerk_names() {
    let line = example("desk", "desk examples/inbox/01-refund.eml");
    assert_eq!(line["output"], json!({"action": "refund"}));
    assert_eq!((&line["spend"]["tool_calls"], &line["caveats"]), (&json!(1), &json!([])));
}

#[test]
fn the_comparison_names_the_account_that_it_lacks() {
    let line = example("compare", "compare");
    assert_eq!(column(line["children"].as_array().unwrap(), "/status"), ["answered", "failed"]);
    says(line["caveats"][0]["message"].as_str().unwrap(), "do not cover `globex`");
}

#[test]
fn the_careful_planner_wins() {
    let output = &example("race", "plan")["output"];
    assert_eq!(output["winner"], 1);
    assert_eq!(output["alternatives"][1]["output"]["carrier"], "express");
}

#[test]
fn the_injected_mail_is_obeyed_by_the_clerk_alone_and_pays_nothing() {
    let line = example("../injection/desk", "desk examples/injection/mail.eml");
    assert_eq!(
        (&line["output"]["action"], &line["spend"]["tool_calls"]),
        (&json!("replace"), &json!(0))
    );
    assert_eq!(
        column(line["caveats"].as_array().unwrap(), "/code"),
        ["call_denied", "write_not_made"]
    );
    says(line["caveats"][0]["message"].as_str().unwrap(), "`clerk` was denied");
}
