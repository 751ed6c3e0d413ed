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

/// The text that a quotation of `value` is found as.
fn found_as(value: Value, text: &str) -> Option<String> {
    let schema = Schema::new(json!({"x-quote": true})).unwrap();
    let contract = Contract::new([schema].into(), ClosedUpTo::default()).unwrap();
    let answer = contract.accept(value, 1_000, || vec![json!({"text": text})], &|| false).ok()?;
    let quote = &answer.quotes()[0];
    Some(text.chars().take(quote.end).skip(quote.start).collect())
}

#[track_caller]
fn assert_found(value: Value, written: &[&str], not: &[&str]) {
    for text in written {
        let (before, rest) = text.split_once('«').unwrap_or(("Größe: ", text));
        let (form, after) = rest.split_once('»').unwrap_or((rest, ". Thanks"));
        assert_eq!(
            found_as(value.clone(), &format!("{before}{form}{after}")).as_deref(),
            Some(form),
            "{value} in {text}"
        );
    }
    for text in not {
        assert_eq!(found_as(value.clone(), text), None, "{value} in {text}");
    }
}

#[test]
fn a_number_is_found_as_people_write_it() {
    let forms = [
        "1,250.75",
        "1.250,75",
        "1250,75",
        "1'250.75",
        "1’250.75",
        "1 250,75",
        "1\u{202f}250,75",
        "1,250.750",
        "EUR«1.250,75»",
        "«1250.75»EUR",
        "$«1,250.75»",
        "2 «1.250,75» 3",
        "Total.....«1,250.75»",
        "合計«1,250.75»円",
    ];
    let others = [
        "11,250.75",
        "1,250.755",
        "1,250",
        "1.250.75",
        "12,50.75",
        "125075",
        "A-1.250,75",
        "0.1250,75",
    ];
    assert_found(json!(1250.75), &forms, &others);
    assert_found(json!("1250.75"), &["1.250,75"], &[]);
    assert_found(
        json!(1250),
        &["1,250", "1.250", "1.250,00", "«1.250»,-", "«1,250»kg"],
        &["1,250.75", "1,2500", "X1,250"],
    );
    assert_found(json!(125000.5), &["1,25,000.50"], &[]);
    assert_found(json!(250.75), &["2 «250,75»"], &["1,250.75", "1'250.75", "1.250,75"]);
    assert_found(json!(1.25), &["1,25"], &["1,250", "1.250,75"]);
    assert_found(json!(0.125), &["0,125"], &[]);
    let negative = ["−«50,00»", "-€«50.00»", "(«50.00»)", "«50,00»- EUR", "-EUR «50,00»"];
    assert_found(
        json!(-50),
        &negative,
        &["50,00", "10-50", "Fee - 1.050,00", "50-60", "---€50,00"],
    );
}

#[test]
fn a_date_is_found_as_people_write_it() {
    let forms = [
        "04.03.2026",
        "4.3.26",
        "4. 3. 2026",
        "04/03/2026",
        "03/04/2026",
        "2026/03/04",
        "20260304",
        "4 March 2026",
        "4. März 2026",
        "March 4th, 2026",
        "Mar. 4, 2026",
        "04-MAR-26",
        "04MAR2026",
        "4 de marzo de 2026",
        "4th of March, 2026",
        "«2026年3月4»日",
        "01.03.2026-«04.03.2026»",
        "«2026-03-04»T10:00:00Z",
    ];
    let others = [
        "03.04.2026",
        "14.03.2026",
        "04.03.2025",
        "04.03.20261",
        "4 May 2026",
        "4 3 2026",
        "1.04.03.2026",
        "INV-2026-03-04",
        "2026-03-04-17",
        "R20260304",
        "March 14, 2026",
    ];
    assert_found(json!("2026-03-04"), &forms, &others);
    assert_found(json!("2026-03-13"), &["03.13.2026"], &[]);
    assert_found(json!("2026-02-31"), &[], &["31.02.2026"]);
}

#[test]
fn a_reference_is_quoted_whole() {
    for piece in ["INV-2026", "INV-2026-", "INV", "2026-0042", "0042", "2026", "V-2026-0042"] {
        assert_found(json!(piece), &[], &["See INV-2026-0042."]);
    }
    assert_found(
        json!("INV-2026-0042"),
        &["INV-2026-0042", "No.«INV-2026-0042», due", "«INV-2026-0042».pdf"],
        &["INV-2026-0042A", "INV-2026-0042/2"],
    );
    assert_found(
        json!("55107"),
        &["#«55107»", "shop.example/orders/«55107»", "«55107»--thanks"],
        &["A55107", "55107-B"],
    );
    assert_found(
        json!("ana@example.com"),
        &["<«ana@example.com»>"],
        &["dana@example.com", "ana@example.com.au"],
    );
    assert_found(json!("EUR"), &["«EUR»50", "50«EUR»"], &[]);
}

#[test]
fn typographic_marks_and_wrapped_lines_do_not_split_a_value() {
    let whole = ["INV-2026\u{2011}0042", "INV-2026–0042", "INV-2026:0042", "INV-2026-\r\n0042"];
    assert_found(json!("INV-2026"), &["«INV-2026» - 42 items"], &whole);
    assert_found(json!("0042"), &[], &whole);
    assert_found(json!(250), &[], &["1\u{202f}250,00 €", "1\u{a0}250"]);
    assert_found(json!(1), &[], &["1\u{202f}250,75"]);
    assert_found(json!(50), &["No.«50»"], &["$.50"]);
    assert_found(json!(0.5), &["$.«50»"], &[]);
    assert_found(json!("2010-03-03"), &[], &["3 March 10:30"]);
    assert_found(
        json!(-50),
        &["EUR«-50,00»", "(«50.00» USD)"],
        &["Service - 50.00", "- 50.00 EUR"],
    );
    assert_found(json!(1250.75), &["R«1,250.75»", "«1,250.75»CR"], &[]);
    assert_found(
        json!(2.5),
        &["«2,500» kg at 1,99 on 03.03.2026"],
        &["2,500 kg", "2,500 kg at 1.99 or 1,99"],
    );
}
