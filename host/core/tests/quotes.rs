//! Fields that must be in the document.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

use lazaret_core::schema::{ClosedUpTo, Contract, Rejection, Schema};
use serde_json::{Value, json};

fn documents() -> Vec<Value> {
    let attachment = json!({"name": "a.pdf", "text": "Größe 111 11, 1,250.75 or 19.90 or 20.00 or 3,000 for 70002,70003. 8", "error": {"message": "host words"}});
    vec![
        Value::Null,
        json!({
            "kind": "mail", "subject": "Refund", "from": {"address": "ana@example.com"},
            "text": "Order 55107\r\n  never\u{a0}came.", "attachments": [attachment],
        }),
    ]
}

/// Each quotation's field, part and range, or the rule that was broken.
fn found(schema: Value, value: Value) -> Result<Vec<String>, String> {
    let contract =
        Contract::new([Schema::new(schema).unwrap()].into(), ClosedUpTo::default()).unwrap();
    match contract.accept(value, 1_000, documents, &|| false) {
        Ok(answer) => Ok((answer.quotes().iter())
            .map(|it| format!("{} {}{} {}..{}", it.field, it.document, it.part, it.start, it.end))
            .collect()),
        Err(Rejection::Unfit { rule, .. }) => Err(rule),
        Err(other) => panic!("{other:?}"),
    }
}

fn quoted(value: Value) -> Result<Vec<String>, String> {
    found(json!({"properties": {"q": {"x-quote": true}}}), json!({"q": value}))
}

#[test]
fn a_quotation_is_found_whatever_its_white_space() {
    for (value, place) in [
        (json!("55107"), "/q 1/text 6..11"),
        (json!(55107), "/q 1/text 6..11"),
        (json!(" 55 107 never came "), "/q 1/text 6..25"),
        (json!("ana@example.com"), "/q 1/from/address 0..15"),
        (json!("11"), "/q 1/attachments/0/text 10..12"),
        (json!(["Refund"]), "/q/0 1/subject 0..6"),
    ] {
        assert_eq!(quoted(value).unwrap(), [place]);
    }
    assert_eq!(quoted(Value::Null), Ok(Vec::new()));
}

#[test]
fn what_the_sender_did_not_write_is_refused() {
    for words in ["55108", "5510", "5107", "order 55107", "", " ", "host words", "mail"] {
        assert_eq!(
            quoted(words.into()).unwrap_err(),
            "`/q` is marked `x-quote`, and is not in the document"
        );
    }
    assert!(quoted(vec!["Order"; 1_001].into()).unwrap_err().contains("1000 quotations"));
    assert!(!quoted(json!({"OWN KEY": "nowhere"})).unwrap_err().contains("OWN KEY"));
}

#[test]
fn a_mark_holds_through_references_and_combinators() {
    let schema = json!({
        "items": {"anyOf": [{"const": "none"}, {"$ref": "#/$defs/order"}]},
        "$defs": {"order": {"type": "string", "x-quote": true}},
    });
    assert_eq!(found(schema.clone(), json!(["none", "55107"])).unwrap(), ["/1 1/text 6..11"]);
    assert!(found(schema, json!(["none", "70001"])).is_err());
    assert!(found(json!({"enum": ["none"], "x-quote": true}), json!("none")).is_err());
}

#[test]
fn a_number_is_quoted_whole() {
    for whole in [json!("1,250.75"), json!(19.9), json!(20), json!(70002), json!(70003), json!(8)] {
        assert!(quoted(whole.clone()).is_ok(), "{whole}");
    }
    for piece in
        [json!(250), json!("1,250"), json!(75), json!(19), json!(90), json!(3), json!(".75")]
    {
        assert!(quoted(piece.clone()).is_err(), "{piece}");
    }
}

#[test]
fn a_list_beside_a_mark_does_not_lift_it() {
    let (mark, list) = (json!({"x-quote": true}), json!({"enum": ["70001"]}));
    assert!(found(json!({"allOf": [mark, list]}), json!("70001")).is_err());
    assert!(found(json!({"x-quote": true, "anyOf": [list]}), json!("70001")).is_err());
    let manifests = json!({"anyOf": [list, mark]});
    let both = [mark, manifests].map(|schema| Schema::new(schema).unwrap());
    let contract = Contract::new(both.into(), ClosedUpTo::default()).unwrap();
    assert!(contract.accept(json!("70001"), 7, documents, &|| false).is_err());
}

#[test]
fn a_mistyped_mark_is_doubted() {
    let warnings =
        |key: &str| Schema::new(json!({"items": {key: true}})).unwrap().warnings().to_vec();
    for slip in ["x-qoute", "x_quote", "X-Quote", "quote", "x-quoted"] {
        assert!(warnings(slip)[0].ends_with("did you mean `x-quote`?"), "{slip}");
    }
    assert!(warnings("x-quote").is_empty() && warnings("x-order").is_empty());
}

#[test]
fn a_mark_that_is_not_a_boolean_is_a_bad_schema() {
    let refusal = Schema::new(json!({"items": {"x-quote": "true"}})).unwrap_err();
    assert_eq!(refusal.to_string(), "`x-quote` is true or false");
}
