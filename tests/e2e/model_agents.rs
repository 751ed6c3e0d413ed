//! `extract` and `summarize`.

use serde_json::json;

use crate::mock::{APIS, Act, COST, Provider};
use crate::models::{EXTRACT, GOOD};
use crate::support::{Desk, MAIL, says};

#[test]
fn an_invalid_answer_gets_one_repair_call_on_the_same_budget() {
    for (api, bad) in APIS.into_iter().zip([
        r#"{"order": "MODEL TEXT"}"#,
        "MODEL TEXT",
        r#"{"order": "55107", "MODEL TEXT": 1}"#,
    ]) {
        let provider = Provider::start(api, &[Act::Say(bad), GOOD]);
        let ran = provider.desk().run(EXTRACT);
        assert_eq!(
            (ran.output(), &ran.line()["spend"]["cost_micros"]),
            (json!({"order": "55107"}), &json!(2 * COST))
        );
        let repair = provider.seen()[1].body.to_string();
        says(&repair, "MODEL TEXT");
        says(&repair, "That does not fit the schema");

        let provider = Provider::start(api, &[Act::Say(bad), Act::Say(bad), GOOD]);
        let ran = provider.desk().run(EXTRACT);
        ran.ended("failed", "invalid_output");
        assert!(provider.seen().len() == 2 && !ran.stdout.contains("MODEL TEXT"));
    }
}

#[test]
fn an_answer_is_taken_in_the_form_that_the_wire_gave_it() {
    let optional = json!({"type": "object", "properties": {"order": {"type": "string"}, "note": {"type": "string"}}});
    let list = json!({"type": "array", "items": {"type": "integer"}});
    for (schema, said, output) in [
        (&optional, "```json\n{\"order\": \"1\"}\n```", json!({"order": "1"})),
        (&optional, r#"{"order": "1", "note": null}"#, json!({"order": "1"})),
        (&list, r#"{"value": [1]}"#, json!([1])),
        (&list, "[1]", json!([1])),
    ] {
        let provider = Provider::start("openai-chat", &[Act::Say(said)]);
        assert_eq!(
            provider.desk().with("order.json", schema.to_string()).run(EXTRACT).output(),
            output
        );
        assert_eq!(provider.seen().len(), 1);
    }
}

#[test]
fn each_call_holds_one_document_and_no_other() {
    let provider = Provider::start("openai-chat", &[Act::Say(r#"{"summary": "A refund."}"#)]);
    let ran =
        provider.desk().with("b.eml", MAIL.replace("55107", "88888")).run("summarize a.eml b.eml");
    assert_eq!(
        (&ran.lines()[1]["output"], &ran.lines()[1]["untrusted"]),
        (&json!({"summary": "A refund."}), &json!(["/summary"]))
    );
    let mut held: Vec<_> = provider
        .seen()
        .iter()
        .map(|seen| ["55107", "88888"].map(|order| seen.body.to_string().contains(order)))
        .collect();
    held.sort();
    assert_eq!(held, [[false, true], [true, false]]);
}

#[test]
fn a_long_document_is_sent_whole_or_not_at_all() {
    let long = format!("{MAIL}{}THE END", "word ".repeat(20_000));
    let provider = Provider::start("openai-chat", &[GOOD]);
    let desk = provider.desk().with("a.eml", long);
    let ran = desk.run(EXTRACT);
    says(&provider.seen()[0].body.to_string(), "word THE END");
    // The mock counts 100 tokens, as a server that had cut it would.
    assert_eq!(ran.line()["caveats"][0]["code"], "input_may_be_cut");

    let ran = desk.with("lazaret.toml", provider.config("max_input_size = '64KiB'")).run(EXTRACT);
    says(
        &ran.ended("halted", "limit_exceeded"),
        "too long for the model `default`, which takes 64 KiB",
    );
    assert_eq!(provider.seen().len(), 1);
}

#[test]
fn without_a_grant_they_are_blocked() {
    says(
        &Desk::new().run("summarize a.eml").ended("blocked", "import_denied"),
        "--allow model:default",
    );
}
