//! Money.

use serde_json::json;

use crate::guests::rust;
use crate::mock::{Act, COST, Provider};
use crate::models::{EXTRACT, GOOD};
use crate::support::says;

#[test]
fn a_budget_that_cannot_cover_a_call_sends_nothing() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    for flag in ["--max-cost", "--total-cost"] {
        // That is more than the call would cost, and less than it could.
        let ran = provider.desk().run(&format!("{EXTRACT} {flag} 0.0005"));
        says(
            &ran.ended("halted", "budget_exceeded"),
            &format!("$0.0005 is left, so it was not sent; raise {flag}"),
        );
        assert_eq!(
            (&ran.line()["spend"]["model_calls"], &ran.line()["spend"]["cost_micros"]),
            (&json!(0), &json!(0))
        );
    }
    assert!(provider.seen().is_empty());
}

#[test]
fn a_batch_spends_its_total_up_to_the_last_call_that_fits() {
    let provider = Provider::start("anthropic", &[GOOD]);
    let desk = provider.desk();
    desk.run(EXTRACT).output();
    let worst_case = provider.worst_case();

    // Only one reservation fits at a time, so inputs have to wait for each other's change.
    let total = lazaret::Usd(worst_case + 4 * COST);
    let ran = desk.run(&format!("{EXTRACT} {} --jobs 8 --total-cost {total}", "a.eml ".repeat(11)));
    let count = |status: &str| ran.lines().iter().filter(|line| line["status"] == status).count();
    assert_eq!((count("answered"), count("halted"), provider.seen().len()), (5, 7, 1 + 5));
}

#[test]
fn an_overrun_is_recorded_in_full_and_stops_further_paid_calls() {
    let provider = Provider::start("openai-chat", &[Act::Overrun("Hello")]);
    let ran = provider
        .desk()
        .with("guest.wasm", rust("ask_model"))
        .run("guest.wasm --input 2 --model default");
    says(&ran.ended("halted", "budget_exceeded"), "cost more than its worst case");
    assert_eq!(
        (&ran.line()["spend"]["cost_micros"], &ran.line()["caveats"][0]["code"]),
        (&json!(100_100), &json!("cost_overrun"))
    );
    assert_eq!(provider.seen().len(), 1);
}

#[test]
fn a_price_and_a_budget_need_each_other() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    let without =
        |line: &str| provider.desk().with("lazaret.toml", provider.config("").replace(line, ""));
    without("cost_usd = 1").run(EXTRACT).refused(&[
        "lazaret.toml",
        "[models.default]",
        "needs a budget",
    ]);
    without("usd_per_million_input = 1\nusd_per_million_output = 2")
        .run(EXTRACT)
        .refused(&["states no price", "0 if it is free"]);
    assert!(provider.seen().is_empty());
    without("cost_usd = 1").run(&format!("{EXTRACT} --total-cost 1")).output();
}
