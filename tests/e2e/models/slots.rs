//! `concurrent`: how many requests a model gets at once.

use std::time::Duration;

use serde_json::json;

use super::{EXTRACT, GOOD};
use crate::mock::{Act, Provider, status};
use crate::support::{Desk, column, says};

const ONE_SLOT: &str = "concurrent = 1";
const SECOND: Duration = Duration::from_secs(1);
const SLOWLY: Act = Act::Slowly(SECOND, r#"{"order": "55107"}"#);

/// With the agent `all`, which asks the model from this many branches at once.
fn with_branches(provider: &Provider, count: usize) -> Desk {
    let branches = vec!["{ agent = 'one' }"; count].join(", ");
    let agents = format!(
        "{ONE_SLOT}\n[agents.one]\ninstructions = 'Find it.'\noutput_schema = 'order.json'\n\
         [agents.all]\nallow = ['model:default']\nbranches = [{branches}]"
    );
    let config = provider.config(&agents).replacen(
        "'model:default'",
        "'model:default', 'agent:delegate', 'agent:one'",
        1,
    );
    provider.desk().with("lazaret.toml", config)
}

#[test]
fn waiting_for_a_slot_uses_none_of_the_deadline() {
    let provider = Provider::start("openai-chat", &[SLOWLY]);
    let desk = with_branches(&provider, 5);
    let ran = desk.run(&format!("{EXTRACT} a.eml a.eml a.eml a.eml --jobs 5 --timeout 4s"));
    assert_eq!(column(&ran.lines(), "/status"), ["answered"; 5]);
    let line = desk.run("all a.eml --timeout 4s").line();
    assert_eq!(column(line["children"].as_array().unwrap(), "/status"), ["answered"; 5], "{line}");
    let seen = provider.seen();
    assert!(seen.len() == 10 && seen.windows(2).all(|pair| pair[1].at - pair[0].at >= SECOND));
}

#[test]
fn a_request_that_hangs_ends_though_its_sibling_waits_with_the_clock_stopped() {
    let provider = Provider::start("openai-chat", &[Act::Hang, GOOD]);
    let line = with_branches(&provider, 2).run("all a.eml --timeout 2s").line();
    says(&line.to_string(), "deadline");
    assert_eq!(provider.seen().len(), 2);
}

#[test]
fn inputs_that_wait_for_a_slot_send_nothing_once_the_key_is_rejected() {
    let provider = Provider::start("openai-chat", &[SLOWLY, status(401, "", json!({}))]);
    let desk = provider.desk().with("lazaret.toml", provider.config(ONE_SLOT));
    desk.run(&format!("{EXTRACT} {} --jobs 8", "a.eml ".repeat(7))).exited(1, &["API key"]);
    assert_eq!(provider.seen().len(), 2);
}
