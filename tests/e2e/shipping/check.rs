//! `lazaret check`.

use serde_json::Value;

use super::lock::locked_desk;
use crate::support::{Desk, column, says};

fn results(desk: &Desk, code: i32) -> Vec<Value> {
    let sarif: Value =
        serde_json::from_str(&desk.lazaret("check --sarif").exited(code, &[]).stdout).unwrap();
    assert_eq!(sarif["version"], "2.1.0");
    assert!(sarif["$schema"].as_str().unwrap().ends_with("/sarif-schema-2.1.0.json"));
    let rules = column(sarif["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap(), "/id");
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    assert!(column(results, "/ruleId").iter().all(|id| rules.contains(id)), "{sarif}");
    results.clone()
}

#[test]
fn no_lock_is_an_error() {
    let desk = locked_desk();
    assert_eq!(results(&desk, 0), [] as [Value; 0]);
    std::fs::remove_file(desk.path("lazaret.lock")).unwrap();
    assert_eq!(column(&results(&desk, 1), "/ruleId"), ["no-lock"]);
    desk.lazaret("check").exited(1, &["Nothing has been reviewed yet."]);
}

#[test]
fn a_departure_is_reported_at_its_line() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "Say what", "Do what");
    let line = 1 + desk.read("lazaret.toml").lines().position(|it| it.contains("Do what")).unwrap();
    desk.lazaret("check").exited(1, &[&format!("lazaret.toml:{line}: error: [agents.clerk]")]);
    let [result] = results(&desk, 1).try_into().unwrap();
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!((&result["ruleId"], &result["level"]), (&"lock-departure".into(), &"error".into()));
    assert_eq!(place["artifactLocation"]["uri"], "lazaret.toml");
    assert_eq!(place["region"]["startLine"], line);
}

#[test]
fn grants_that_nothing_uses_are_warnings() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "[\n  \"model", "[\"clock\", \"random\", \"model");
    desk.edit(
        "lazaret.toml",
        "allow = [\"agent:delegate\"",
        "allow = [\"random\", \"agent:delegate\"",
    );
    desk.lazaret("lock").exited(0, &[]);
    desk.lazaret("check")
        .exited(0, &["has `clock`, which no agent can use", "[agents.desk] holds `random`"]);
    let results = results(&desk, 0);
    assert_eq!(column(&results, "/ruleId"), ["unused-grant"; 3]);
    assert_eq!(column(&results, "/level"), ["warning"; 3]);
}

#[test]
fn text_from_an_edited_lock_cannot_steer_a_terminal() {
    let desk = locked_desk();
    desk.edit(
        "lazaret.lock",
        "[\"north\"]\nallow = [",
        "[\"north\"]\nallow = [\"tool:a\\u001b[2J\\nb\",",
    );
    let [result] = results(&desk, 0).try_into().unwrap();
    let message = result["message"]["text"].as_str().unwrap();
    says(message, "no longer has `tool:a");
    assert!(!message.contains(char::is_control), "{message:?}");
}

#[test]
fn a_lock_that_allows_more_than_the_config_is_stale() {
    let desk = locked_desk();
    desk.edit("lazaret.lock", "[files.refunds]", "[files.gone]\npath = 'gone'\n[files.refunds]");
    assert_eq!(column(&results(&desk, 0), "/ruleId"), ["stale-lock"]);
}

#[test]
fn text_in_a_message_makes_no_link() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "Say what the customer wants.", "[a](b) {0} <img> \\u001b");
    let message = column(&results(&desk, 1), "/message/text").remove(0);
    says(&message, r"\[a\](b) {{0}}");
    assert!(!message.contains('\u{1b}'), "{message}");
}
