//! The gate's checks on a tool, here a Rust function.

use std::time::Duration;

use lazaret::tool::{Effect, Fault, Tool};
use lazaret::{Report, Size};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::{column, says};

async fn calls_to(tool: Tool, arguments: &[Value]) -> Report {
    let rights = "tool:it effect:read effect:write";
    let calls: Vec<_> = arguments.iter().map(|arguments| json!(["it", arguments])).collect();
    run(
        config(rights, &agent("boss", &allow(rights))).tool("it", tool),
        "boss",
        json!({"turns": [calls]}),
    )
    .await
}

#[tokio::test]
async fn only_arguments_that_the_schema_declares_get_through() {
    let (tool, calls) = echo(Effect::Read);
    let report = calls_to(
        tool,
        &[json!({"note": 5}), json!({"admin": true}), json!([]), json!(""), json!({"note": "a"})],
    )
    .await;
    assert_eq!(
        refusals(output(&report)),
        ["invalid_input", "invalid_input", "invalid_input", "-", "-"]
    );
    assert_eq!((calls.lock().unwrap().len(), report.spend.tool_calls), (2, 2));
}

#[tokio::test]
async fn with_nobody_to_ask_an_approval_is_denied() {
    let (tool, calls) = echo(Effect::Write);
    let report = calls_to(tool.approval(lazaret::tool::Approval::Always), &[json!({})]).await;
    assert_eq!(
        (refusals(output(&report)), calls.lock().unwrap().len()),
        (vec!["permission_denied".to_owned()], 0)
    );
    assert_eq!(
        caveats(&report),
        [
            "call_denied: `boss` was denied a call: `it` needs approval, and there is nobody to ask",
            "write_not_made: a write to `tool:it` was refused or failed, and no later one succeeded"
        ]
    );
}

#[tokio::test]
async fn a_read_that_goes_wrong_fails_that_call_alone() {
    let moody = Tool::function(Effect::Read, "{}".parse().unwrap(), |call| async move {
        match call.arguments["mood"].as_str().unwrap() {
            "fail" => Err(Fault::Failed("there is no such order")),
            "panic" => panic!("on purpose"),
            "hang" => std::future::pending().await,
            "flood" => Ok(json!("x".repeat(2_000))),
            "misfit" => Ok(json!({"TOOL TEXT": 1})),
            _ => Ok(json!("fine")),
        }
    });
    let moody = (moody.timeout(Duration::from_secs(2)).max_result_size(Size(1_024)))
        .output_schema(r#"{"type": "string"}"#.parse().unwrap());
    let moods =
        ["fail", "panic", "hang", "flood", "misfit", "calm"].map(|mood| json!({"mood": mood}));
    let report = calls_to(moody, &moods).await;
    let results = output(&report)["results"].as_array().unwrap();
    let causes = [
        "no such order",
        "panicked",
        "`timeout` of 2s",
        "`max_result_size` of 1 KiB",
        "its result",
    ];
    for (message, cause) in column(results, "/error/message").iter().zip(causes) {
        says(message, cause);
        assert!(!message.contains("TOOL TEXT"));
    }
    assert_eq!(results[5], "fine");
}
