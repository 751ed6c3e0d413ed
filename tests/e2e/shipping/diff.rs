//! `lazaret diff`.

use serde_json::{Value, json};

use super::{CLOCK, tiny};
use crate::guests::wat;
use crate::support::{Desk, Ran};

fn diff(old: &[u8], new: &[u8], flags: &str) -> Ran {
    Desk::new()
        .with("old.wasm", old)
        .with("new.wasm", new)
        .lazaret(&format!("diff old.wasm new.wasm {flags}"))
}

#[track_caller]
fn widens(narrow: &[u8], wide: &[u8], how: &str) {
    diff(narrow, wide, "").exited(1, &["more: ", how]);
    diff(wide, narrow, "").exited(0, &["less: "]);
}

fn answering(schema: Value) -> Vec<u8> {
    let output = json!({"type": "object", "additionalProperties": false, "required": ["a"], "properties": {"a": schema}});
    tiny(json!({"output_schema": output}), "")
}

#[test]
fn a_new_version_that_can_do_the_same_passes() {
    let (old, new) = (tiny(json!({}), ""), tiny(json!({"version": "2"}), ""));
    diff(&old, &old, "").exited(0, &[]);
    assert_eq!(diff(&old, &new, "--json").exited(0, &[]).line()["is_wider"], false);
}

#[test]
fn an_import_a_function_or_a_capability_is_more() {
    let plain = tiny(json!({}), "");
    widens(&plain, &tiny(json!({}), CLOCK), "imports `lazaret:agent/clock@0.1.0`");
    let two = CLOCK.replace("(instance ", r#"(instance (export "later" (func)) "#);
    widens(&tiny(json!({}), CLOCK), &tiny(json!({}), &two), "imports `later` from");
    widens(&plain, &tiny(json!({"capabilities": ["tool:refund"]}), ""), "asks for `tool:refund`");
}

#[test]
fn a_higher_limit_or_none_is_more() {
    let with = |limits| tiny(json!({"limits": limits}), "");
    widens(&with(json!({"fuel": 1000})), &with(json!({"fuel": 1001})), "`fuel`");
    widens(&with(json!({"memory": "1MiB"})), &with(json!({})), "`memory`");
}

#[test]
fn an_output_that_carries_more_is_more() {
    let closed = answering(json!({"enum": ["a", "b"]}));
    widens(&closed, &answering(json!({"enum": ["a", "b", "c"]})), "a closed value of 1.6 bits");
    let text = |length: u32| answering(json!({"type": "string", "maxLength": length}));
    diff(&closed, &text(100), "").exited(1, &["in its output at `/a`"]);
    widens(&text(100), &text(101), "text of 101 characters in its output at `/a`");
    widens(&text(100), &answering(json!({"type": ["string", "null"]})), "against text of 100");
    widens(&text(100), &answering(json!({"type": "array"})), "`/a`");
    widens(
        &tiny(json!({}), ""),
        &tiny(json!({"failure_codes": ["late"]}), ""),
        "can fail with `late`",
    );
}

#[test]
fn text_that_no_bits_bound_is_still_compared() {
    let list = |items| answering(json!({"type": "array", "items": items}));
    let (text, digits) =
        (json!({"type": "string"}), json!({"type": "string", "pattern": "^[0-9]+$"}));
    let object =
        |members| json!({"type": "object", "properties": members, "additionalProperties": false});
    let free = answering(text.clone());
    widens(&answering(json!({"type": "integer"})), &free, "more room for text at `/a`");
    widens(&answering(digits.clone()), &free, "`pattern` at `/a`");
    widens(&list(json!({"type": "boolean"})), &list(text.clone()), "text at `/a/*`");
    widens(
        &list(object(json!({"x": digits}))),
        &list(object(json!({"x": digits, "y": text}))),
        "`/a/*/y`",
    );
    let quote = json!({"type": "string", "x-quote": true});
    let pair = |second| answering(object(json!({"x": quote, "y": second})));
    widens(&pair(&quote), &pair(&text), "need not quote the documents at `/a/y`");
    let short = json!({"type": "string", "maxLength": 100});
    widens(
        &answering(json!({"type": "array", "items": short, "maxItems": 3})),
        &list(short),
        "`/a`",
    );
}

#[test]
fn dropping_the_manifest_is_more() {
    diff(&tiny(json!({}), ""), &wat("answer", ""), "").exited(1, &["has no manifest"]);
}

#[test]
fn less_of_one_thing_does_not_pay_for_more_of_another() {
    let asking = |capability| tiny(json!({"capabilities": [capability]}), "");
    let found = diff(&asking("clock"), &asking("random"), "--json").exited(1, &[]).line();
    let wider =
        Vec::from_iter(found["changes"].as_array().unwrap().iter().map(|it| &it["is_wider"]));
    assert!(wider.contains(&&json!(true)) && wider.contains(&&json!(false)), "{found}");
}

#[test]
fn a_file_that_cannot_be_read_is_neither_answer() {
    diff(&tiny(json!({}), ""), b"", "").refused(&["new.wasm", "it is empty"]);
}
