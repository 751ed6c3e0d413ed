//! Our requests, and the mock's replies, against the types of the `openai` and `anthropic` packages.

use serde_json::{Value, json};

use crate::installed;
use crate::mock::replies::completion;
use crate::mock::{APIS, Act, Provider, ok};
use crate::support::{Desk, ran, repository};

const GOOD: Act = Act::Say(r#"{"order": "55107"}"#);

/// For each body, the places in it that do not fit.
fn misfits(api: &str, kind: &str, bodies: &[Value]) -> Vec<Vec<String>> {
    let messages: Value =
        bodies.iter().map(|body| json!({"api": api, "kind": kind, "body": body})).collect();
    let desk = Desk::new();
    let mut python = desk.program(installed().join("venv/bin/python").to_str().unwrap());
    python.arg(repository().join("tests/interop/provider_types.py"));
    let checked = ran(&mut python, messages.to_string().as_bytes()).exited(0, &[]);
    serde_json::from_str(&checked.stdout).unwrap()
}

/// The requests of an agent that reasons, calls a tool, calls it again and has to repair its answer.
fn conversation(api: &'static str, settings: &str) -> Vec<Value> {
    let acts = [Act::Reason("lookup"), Act::CallTools, Act::Say("not JSON"), GOOD];
    let (provider, shop) = (Provider::start(api, &acts), Provider::start(api, &[ok(json!({}))]));
    let allow = "allow = ['model:default', 'tool:lookup', 'effect:read']";
    let config = provider.config(&format!(
        "{settings}\n[agents.clerk]\ninstructions = 'Find it.'\n{allow}\noutput_schema = 'order.json'\n\
         [tools.lookup]\neffect = 'read'\nurl = '{}'\ninput_schema.properties.order.enum = ['a', 'b']",
        shop.url
    ));
    let config = config.replacen("allow = ['model:default']", allow, 1);
    let desk = provider.desk().with("lazaret.toml", config);
    desk.run("clerk a.eml").output();
    desk.run("extract a.eml --schema order.json").output();
    provider.seen().into_iter().map(|request| request.body).collect()
}

#[test]
fn requests_fit() {
    for api in APIS {
        let own: &[&str] = match api {
            "openai-chat" => &[
                "structured_output = 'json'\nextra.reasoning_effort = 'none'",
                "max_tokens_field = 'max_completion_tokens'",
            ],
            "openai-responses" => &["structured_output = 'json'\nextra.reasoning.effort = 'low'"],
            _ => &["prompt_caching = false\nextra.output_config.effort = 'low'"],
        };
        let settings = ["", "structured_output = 'prompt'"].iter().chain(own);
        let requests = Vec::from_iter(settings.flat_map(|it| conversation(api, it)));
        assert_eq!(requests.len(), 5 * (2 + own.len()));
        for (request, found) in requests.iter().zip(misfits(api, "request", &requests)) {
            assert!(found.is_empty(), "{api}: {found:?} in {request}");
        }
    }
}

#[test]
fn requests_with_pictures_fit() {
    let fax = std::fs::read(repository().join("tests/samples/encodings.tiff")).unwrap();
    for api in APIS {
        let provider = Provider::start(api, &[GOOD]);
        let desk = provider
            .desk()
            .with("lazaret.toml", provider.config("images = true"))
            .with("fax", &fax);
        desk.run("extract fax --schema order.json").output();
        let request = provider.seen().remove(0);
        assert_eq!(request.text.matches("image/jpeg").count(), 4);
        assert_eq!(misfits(api, "request", &[request.body]), [Vec::<String>::new()], "{api}");
    }
}

#[test]
fn the_mocks_replies_fit() {
    let acts =
        [GOOD, Act::CallTools, Act::Reason("lookup"), Act::Refuse, Act::Truncate, Act::StopOddly];
    for api in APIS {
        let replies = acts.each_ref().map(|act| completion(api, act));
        assert_eq!(
            misfits(api, "reply", &replies),
            vec![Vec::<String>::new(); acts.len()],
            "{api}"
        );
    }
}

#[test]
fn a_wrong_key_or_value_is_found_however_deep_it_is() {
    let changed = |body: &Value, (old, new): (&str, &str)| {
        assert!(body.to_string().contains(old), "{old} is not in {body}");
        serde_json::from_str::<Value>(&body.to_string().replace(old, new)).unwrap()
    };
    for (api, call_id) in [
        ("openai-chat", "tool_call_id"),
        ("openai-responses", "call_id"),
        ("anthropic", "tool_use_id"),
    ] {
        let request = conversation(api, "").remove(3);
        let faults = [
            (call_id, "other_id"),
            (r#""role":"user""#, r#""role":"customer""#),
            (r#""role":"user""#, r#""role":"user","unknown":1"#),
            (r#"_tokens":200"#, r#"_tokens":"200""#),
        ];
        let found = misfits(api, "request", &faults.map(|fault| changed(&request, fault)));
        assert!(found.len() == 4 && found.iter().all(|it| !it.is_empty()), "{api}: {found:?}");

        let reply = changed(&completion(api, &Act::CallTools), (r#""name""#, r#""title""#));
        assert_ne!(misfits(api, "reply", &[reply]), [Vec::<String>::new()], "{api}");
    }
}
