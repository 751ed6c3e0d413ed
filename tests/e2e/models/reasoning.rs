//! A model's own turn goes back to it whole, and to nobody else.

use serde_json::{Value, json};

use super::{EXTRACT, GOOD, PLAIN_TOOL, desk_with_a_tool, spend};
use crate::guests::rust;
use crate::mock::replies::{HIDDEN, completion};
use crate::mock::{APIS, Act, COST, Provider, ok, strict};
use crate::support::says;

const REASON: Act = Act::Reason("pay");
const ASKS: &str = "approval = 'always'\ninput_schema = {}";

/// A reply whose reasoning has this many bytes in one place.
fn reasoning_of(api: &str, act: &Act, bytes: usize) -> Act {
    let mut reply = completion(api, act);
    let place = match api {
        "openai-chat" => &mut reply["choices"][0]["message"]["reasoning_details"],
        "openai-responses" => &mut reply["output"][0]["id"],
        _ => &mut reply["content"][0]["thinking"],
    };
    *place = "x".repeat(bytes).into();
    ok(reply)
}

#[test]
fn reasoning_comes_back_on_every_later_turn() {
    for api in APIS {
        let provider = Provider::start(api, &[REASON, Act::Say("not JSON"), GOOD]);
        let ran = desk_with_a_tool(&provider, PLAIN_TOOL).run("clerk a.eml --trace");
        assert_eq!(
            (ran.output(), spend(&ran)),
            (json!({"order": "55107"}), (3, 3 * COST)),
            "{api}"
        );
        assert!(!format!("{ran:?}").contains(HIDDEN));

        // The mock does refuse the same request without it.
        let mut last = provider.seen().pop().unwrap();
        last.body = serde_json::from_str(&last.text.replace(HIDDEN, "other")).unwrap();
        assert_eq!(strict::fault(api, &last), Some("reasoning_is_missing"));
    }
}

#[test]
fn a_guest_reads_none_of_it_and_no_other_model_gets_it() {
    for api in APIS {
        let provider = Provider::start(api, &[Act::Reason("lookup"), Act::Say("Done.")]);
        let config = provider.config("");
        let other = config.split_once("[models.default]").unwrap().1.replace("mock-1", "mock-2");
        let config = config.replace("'model:default'", "'model:default', 'model:other'");
        let desk = provider.desk().with("lazaret.toml", format!("{config}\n[models.other]{other}"));
        let ran = desk.with("guest.wasm", rust("two_models")).run("guest.wasm");
        let read = ran.output().to_string();
        assert!(
            read.contains("lookup") && read.contains("Done.") && !read.contains(HIDDEN),
            "{read}"
        );
        let sent = Vec::from_iter(provider.seen().iter().map(|it| it.text.contains(HIDDEN)));
        assert_eq!(sent, [false, false, true], "{api}");
    }
}

#[test]
fn it_outlasts_a_suspension_and_the_run_replays() {
    for api in APIS {
        let provider = Provider::start(api, &[REASON, GOOD]);
        let desk = desk_with_a_tool(&provider, ASKS).at_home();
        desk.run("clerk a.eml --record").ended("suspended", "suspended");
        let call = desk.lazaret("approvals --json").line()["call"].take();
        let done = desk.lazaret(&format!("approve {}", call.as_str().unwrap()));
        assert_eq!((done.output(), spend(&done)), (json!({"order": "55107"}), (2, 2 * COST)));
        says(&provider.seen()[1].text, HIDDEN);

        let run = done.line()["run"].as_str().unwrap().to_owned();
        assert_eq!(desk.lazaret(&format!("replay {run}")).line(), done.line());
        assert!(!desk.lazaret(&format!("show {run}")).exited(0, &[]).stdout.contains(HIDDEN));
        assert_eq!(provider.seen().len(), 2);
    }
}

#[test]
fn it_counts_in_the_next_reservation_and_has_a_limit() {
    for api in APIS {
        let run = |first: Act, flags: &str| {
            let provider = Provider::start(api, &[first, GOOD]);
            let ran = desk_with_a_tool(&provider, PLAIN_TOOL).run(&format!("clerk a.eml {flags}"));
            (ran, provider.seen().len())
        };
        assert_eq!(run(REASON, "--max-cost 0.02").0.code, 0);
        let (ran, sent) = run(reasoning_of(api, &REASON, 20_000), "--max-cost 0.02");
        ran.ended("halted", "budget_exceeded");
        assert_eq!(sent, 1);

        let (ran, sent) = run(reasoning_of(api, &REASON, 1 << 20), "");
        says(&ran.ended("failed", "model_failed"), "larger than the limit of 1 MiB");
        assert_eq!((sent, spend(&ran)), (1, (1, COST)));
        // An answer is not sent back, so it stands.
        assert_eq!(run(reasoning_of(api, &GOOD, 1 << 20), "").0.code, 0);
    }
}

#[test]
fn reasoning_that_was_not_handed_over_is_not_referred_to() {
    let mut reply = completion("openai-responses", &Act::Reason("pay"));
    (reply["output"][0]["encrypted_content"], reply["output"][2]["call_id"]) =
        (Value::Null, "c".into());
    let provider = Provider::start("openai-responses", &[ok(reply), GOOD]);
    desk_with_a_tool(&provider, PLAIN_TOOL).run("clerk a.eml").output();
    let call = json!({"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"});
    assert_eq!(provider.seen()[1].body["input"][1], call);
}

#[test]
fn content_can_be_a_list_of_blocks_which_goes_back_as_it_came() {
    let blocks = |text: &str| {
        let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
        json!([thinking, {"type": "text", "text": "{\"order\":"}, {"type": "text", "text": text}])
    };
    let reply = |text| {
        let mut reply = completion("openai-chat", &GOOD);
        reply["choices"][0]["message"]["content"] = blocks(text);
        ok(reply)
    };
    let provider = Provider::start("openai-chat", &[reply("1}"), reply("\"55107\"}")]);
    assert_eq!(provider.desk().run(EXTRACT).output(), json!({"order": "55107"}));
    assert_eq!(
        provider.seen()[1].body["messages"][2],
        json!({"role": "assistant", "content": blocks("1}")})
    );
}
