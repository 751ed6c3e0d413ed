//! Every token that a provider bills is counted, at its own price.

use serde_json::{Value, json};

use super::{EXTRACT, GOOD, spend};
use crate::mock::replies::completion;
use crate::mock::{Act, Provider, ok};

const CACHE_PRICES: &str = "usd_per_million_cached_input = 0.1\nusd_per_million_cache_write = 3";

/// Input costs 1 a token, and output 2.
fn cost(api: &'static str, usage: Value, more: &str) -> u64 {
    let mut reply = completion(api, &GOOD);
    reply["usage"] = usage;
    let provider = Provider::start(api, &[ok(reply)]);
    spend(&provider.desk().with("lazaret.toml", provider.config(more)).run(EXTRACT)).1
}

#[test]
fn reasoning_is_billed_wherever_it_is_reported() {
    let chat = |more: Value| {
        let mut usage = json!({"prompt_tokens": 100, "completion_tokens": 150});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        cost("openai-chat", usage, "")
    };
    let reasoning = |tokens: u64| json!({"reasoning_tokens": tokens});
    assert_eq!(
        chat(json!({"total_tokens": 4_750, "completion_tokens_details": reasoning(4_500)})),
        9_400
    );
    assert_eq!(chat(json!({"total_tokens": 4_750})), 9_400);
    assert_eq!(chat(json!({"completion_tokens_details": reasoning(4_500)})), 9_400);
    assert_eq!(
        chat(json!({"total_tokens": 250, "completion_tokens_details": reasoning(100)})),
        400
    );
    assert_eq!(chat(json!({"total_tokens": 0})), 400);
    let usage = json!({"input_tokens": 100, "output_tokens": 150, "total_tokens": 300});
    assert_eq!(cost("openai-responses", usage, ""), 500);
}

#[test]
fn cached_input_and_cache_writes_have_their_own_prices() {
    let details = json!({"cached_tokens": 600, "cache_write_tokens": 300});
    for (api, usage) in [
        (
            "openai-chat",
            json!({"prompt_tokens": 1_000, "prompt_tokens_details": details, "completion_tokens": 10}),
        ),
        (
            "openai-responses",
            json!({"input_tokens": 1_000, "input_tokens_details": details, "output_tokens": 10}),
        ),
        (
            "anthropic",
            json!({"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300, "output_tokens": 10}),
        ),
    ] {
        assert_eq!(cost(api, usage.clone(), CACHE_PRICES), 100 + 60 + 900 + 20, "{api}");
        assert_eq!(cost(api, usage, ""), 100 + 600 + 375 + 20, "{api}");
    }
    let too_many = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}, "completion_tokens": 10});
    assert_eq!(cost("openai-chat", too_many, CACHE_PRICES), 10 + 20);
}

#[test]
fn the_reservation_covers_a_prompt_that_is_all_written_to_the_cache() {
    let provider = Provider::start("openai-chat", &[Act::SayWithoutUsage(r#"{"order": "55107"}"#)]);
    let ran = provider.desk().with("lazaret.toml", provider.config(CACHE_PRICES)).run(EXTRACT);
    assert_eq!(spend(&ran).1, 3 * (provider.seen()[0].text.len() as u64 + 512) + 2 * 200);
}

#[test]
fn anthropic_is_asked_to_cache_what_a_batch_repeats_and_no_document() {
    let provider = Provider::start("anthropic", &[GOOD]);
    let desk = provider.desk().with("b.eml", "Subject: Other\n\nWhere is order 55107?");
    desk.run("extract a.eml b.eml --schema order.json").exited(0, &[]);
    desk.with("lazaret.toml", provider.config("prompt_caching = false")).run(EXTRACT).output();
    let [first, second, uncached] = provider.seen().try_into().unwrap();
    assert_eq!(first.body["system"], second.body["system"]);
    assert_eq!(first.body["system"][0]["cache_control"], json!({"type": "ephemeral"}));
    assert_eq!([&first, &uncached].map(|it| it.text.matches("cache_control").count()), [1, 0]);
    assert_eq!(uncached.body["system"], first.body["system"][0]["text"]);
}

#[test]
fn reported_usage_is_charged_even_if_it_is_incomplete_or_comes_with_an_error() {
    let no_input = json!({"prompt_tokens": 0, "completion_tokens": 90_000});
    assert_eq!(cost("openai-chat", no_input, ""), 180_000);
    let no_output = json!({"prompt_tokens": 100, "total_tokens": 90_100});
    assert_eq!(cost("openai-chat", no_output, ""), 180_100);

    for (output, spent) in [(5, (2, 110 + crate::mock::COST)), (50_000, (1, 100_100))] {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": output});
        let failure = ok(json!({"error": {"code": 502}, "usage": usage}));
        let ran = Provider::start("openai-chat", &[failure, GOOD]).desk().run(EXTRACT);
        assert_eq!(spend(&ran), spent);
    }
}
