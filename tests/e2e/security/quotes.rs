//! Quoted fields, from the command line.

use lazaret::Runtime;
use lazaret::tool::{Effect, Tool};
use serde_json::json;

use super::{giving, mail};
use crate::support::{Desk, says};
use crate::trees::puppet::*;

fn desk(first: &str, repaired: &str) -> Desk {
    let reply = |when: &str, order: &str| {
        format!("{{ when = '{when}', text = '{{\"order\": \"{order}\"}}' }}")
    };
    let replies = [reply("is not in the document", repaired), reply("", first)].join(", ");
    let schema =
        json!({"type": "object", "properties": {"order": {"type": "string", "x-quote": true}}});
    (Desk::new().with("order.json", schema.to_string()))
        .with("lazaret.toml", format!("[models.default]\napi = 'scripted'\nreplies = [{replies}]"))
}

const EXTRACT: &str = "extract a.eml --schema order.json --model default";

#[test]
fn a_quotation_is_located_and_is_still_untrusted() {
    for desk in [desk("order  55107", ""), desk("70001", "order\\n55107")] {
        let line = desk.run(EXTRACT).line();
        let place =
            json!([{"field": "/order", "document": 0, "part": "/text", "start": 14, "end": 25}]);
        assert_eq!((&line["quotes"], &line["untrusted"]), (&place, &json!(["/order"])));
    }
}

#[test]
fn an_invented_order_number_is_invalid_output() {
    let message = desk("70001", "5510").run(EXTRACT).ended("failed", "invalid_output");
    says(&message, "`/order` is marked `x-quote`, and is not in the document");
}

fn quoter(tool: Tool) -> lazaret::Config {
    let rights = "tool:fetch effect:read";
    let table = format!(
        "[agents.quoter]\ninstructions = 'Be quoter.'\ninput_schema = {{}}\n{}output_schema.x-quote = true",
        allow(rights)
    );
    config(rights, &table).tool("fetch", tool)
}

#[tokio::test]
async fn what_a_run_fetched_for_itself_is_no_source() {
    for (order, is_found) in [("55107", true), ("70001", false)] {
        let script = json!({"turns": [[["fetch", {}]]], "say": order});
        let config = quoter(giving(json!("70001")).as_document());
        let report = run_on(config, "quoter", script, mail()).await;
        assert_eq!((report.outcome.is_ok(), report.spend.tool_calls), (is_found, 1), "{report:?}");
    }
}

#[tokio::test]
async fn a_mark_that_nothing_would_check_is_refused() {
    let schema = r#"{"properties": {"order": {"x-quote": true}}}"#.parse().unwrap();
    let tool = Tool::function(Effect::Read, schema, |_| async { Ok(json!(1)) });
    let runtime = Runtime::new(quoter(tool)).unwrap();
    let refusal = runtime.prepare(runtime.task("quoter").unwrap()).await.unwrap_err();
    says(&refusal.to_string(), "`x-quote` is checked only in an agent's output");
}
