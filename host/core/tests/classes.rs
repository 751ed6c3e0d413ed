//! Closed fields and text.

#![allow(clippy::unwrap_used, reason = "test helpers")]

use std::collections::BTreeSet;

use lazaret_core::schema::{self, Class, Classes, ClosedUpTo, Contract, Rejection, Schema};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

fn contract(schemas: &[Value], limits: ClosedUpTo) -> Contract {
    let schemas = schemas.iter().map(|schema| Schema::new(schema.clone()).unwrap());
    Contract::new(schemas.collect(), limits).unwrap()
}

fn usual(schema: &Value) -> Contract {
    contract(std::slice::from_ref(schema), ClosedUpTo::default())
}

fn untrusted(contract: &Contract, value: Value) -> Vec<String> {
    contract.accept(value, 1_000, Vec::new, &|| false).unwrap().untrusted().to_vec()
}

fn sealed(classes: &Classes, value: &Value) -> Value {
    classes.seal(value, &mut |_| Ok::<_, ()>(json!("HANDLE"))).unwrap()
}

/// How many values it allows, if it is closed throughout.
fn count(schema: Value) -> Option<f64> {
    let contract = usual(&schema);
    let is_closed = contract.classes().fields().iter().all(|field| field.class == Class::Closed);
    is_closed.then(|| contract.classes().bits().exp2().round())
}

fn string(pattern: &str) -> Value {
    json!({"type": "string", "pattern": pattern})
}

fn object(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys());
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

#[test]
fn closed_fields_are_counted() {
    for (schema, values) in [
        (json!({"type": ["boolean", "null"]}), 3.0),
        (json!({"enum": ["refund", "other", 7]}), 3.0),
        (json!({"const": {"a": ["b"]}}), 1.0),
        (json!({"type": "integer", "minimum": 1, "exclusiveMaximum": 6}), 5.0),
        (json!({"type": "number", "minimum": 0, "maximum": 0.07, "multipleOf": 0.01}), 8.0),
        (json!({"allOf": [{"minimum": 0}, {"maximum": 9}, {"type": "integer"}]}), 10.0),
        (json!({"type": "string", "format": "date"}), 3_652_425.0),
        (string(r"^\d{5}$"), 100_000.0),
        (string("^(INV|ORD)-[0-9]{1,2}$"), 220.0),
        (string("^a$|^b$"), 2.0),
        (string("(?i)^ab$"), 4.0),
        (json!({"type": "string", "pattern": "^[01]+$", "maxLength": 3}), 14.0),
        (json!({"type": "array", "items": {"type": "boolean"}, "maxItems": 3}), 15.0),
        (json!({"type": "array", "prefixItems": [{"enum": [1, 2]}], "items": false}), 3.0),
        (
            json!({"type": "object", "properties": {"a": {"type": "boolean"}}, "additionalProperties": false}),
            3.0,
        ),
        (
            json!({"$ref": "#/$defs/a", "$defs": {"a": {"oneOf": [{"const": "x"}, {"type": "null"}]}}}),
            2.0,
        ),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "array", "items": [{"enum": ["a"]}], "additionalItems": false}),
            2.0,
        ),
    ] {
        assert_eq!(count(schema.clone()), Some(values), "{schema}");
    }
    let fraction = usual(&json!({"type": "number", "minimum": 0, "maximum": 1}));
    assert_eq!(fraction.classes().bits().round(), 62.0);
}

#[test]
fn whatever_cannot_be_bounded_is_text() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    for schema in [
        json!(true),
        json!({"type": "string", "maxLength": 2}),
        json!({"type": "string", "format": "date-time"}),
        json!({"type": "string", "format": "email"}),
        json!({"type": "string", "format": "uuid"}),
        json!({"format": "date"}),
        json!({"type": "integer", "minimum": 0}),
        json!({"type": "array", "items": {"type": "boolean"}}),
        json!({"type": "object", "properties": {"a": {"type": "boolean"}}}),
        json!({"type": "object", "patternProperties": {"^a": {"type": "null"}}, "additionalProperties": false}),
        json!({"enum": ["a"], "x-note": 1}),
        json!({"anyOf": [{"const": "known"}, {"type": "string"}]}),
        json!({"not": {"not": {"const": "a"}}}),
        json!({"if": true, "then": {"const": "a"}}),
        json!({"$dynamicRef": "#a", "$defs": {"a": {"$dynamicAnchor": "a", "const": "a"}}}),
        json!({"anyOf": [{"type": "null"}, {"type": "array", "maxItems": 1, "items": {"$ref": "#"}}]}),
        // The validator ignores each of these bounds.
        json!({"$schema": draft_7, "$ref": "#/definitions/a", "enum": ["a"], "definitions": {"a": {}}}),
        json!({"$schema": draft_7, "type": "array", "maxItems": 1, "prefixItems": [{"const": 1}]}),
        json!({"$schema": "http://json-schema.org/draft-04/schema#", "const": "a"}),
        json!({"allOf": [{"$id": "urn:old", "$schema": "http://json-schema.org/draft-04/schema#", "const": "a"}]}),
    ]
    .into_iter()
    .chain(["[0-9]{5}", "^[0-9]{5}", "^a|b$", "(?m)^a$", "^[0-9]+$", "^(?=a).{1,2}$", "^[a-z]{11}$", "(^a)?$"].map(string))
    {
        assert_eq!(count(schema.clone()), None, "{schema}");
    }
}

#[test]
fn untrusted_lists_exactly_the_text_fields() {
    let schema = json!({"type": "object", "properties": {
        "kind": {"enum": ["refund", "other"]},
        "order": string("^[0-9]{5}$"),
        "note": {"type": ["string", "null"]},
        "count": {"type": "integer"},
        "flags": {"type": "array", "items": {"type": "boolean"}},
        "lines": {"type": "array", "maxItems": 2, "items": object(json!({"ok": {"type": "boolean"}, "why": {}}))},
    }});
    let value = json!({
        "kind": "refund", "order": "55107", "note": "refund", "count": 3, "flags": [true],
        "lines": [{"ok": true, "why": "x"}], "a/b~": false,
    });
    let contract = usual(&schema);
    assert_eq!(
        untrusted(&contract, value.clone()),
        ["/a~1b~0", "/count", "/flags", "/lines/0/why", "/note"]
    );
    assert_eq!(
        sealed(contract.classes(), &value),
        json!({
            "kind": "refund", "order": "55107", "note": "HANDLE", "count": "HANDLE", "flags": "HANDLE",
            "lines": [{"ok": true, "why": "HANDLE"}], "$rest": "HANDLE",
        })
    );
    assert!(untrusted(&contract, json!({"note": null, "flags": []})).is_empty());
}

#[test]
fn either_of_two_schemas_can_close_a_field() {
    let both =
        contract(&[json!({"type": "string"}), json!({"enum": ["a", 1]})], ClosedUpTo::default());
    assert!(untrusted(&both, json!("a")).is_empty());
}

#[test]
fn past_the_limits_the_largest_fields_are_text() {
    let digits = |count: u32| string(&format!("^[0-9]{{{count}}}$"));
    let schema = [object(
        json!({"a": digits(3), "b": digits(14), "c": digits(9), "d": {"type": "boolean"}}),
    )];
    let value = json!({"a": "123", "b": "12345678901234", "c": "123456789", "d": true});
    let text_at = |string, whole| {
        untrusted(&contract(&schema, ClosedUpTo { string, value: whole }), value.clone())
    };
    assert!(text_at(48, 256).is_empty());
    assert_eq!(text_at(46, 256), ["/b"]);
    assert_eq!(text_at(48, 80), ["/b"]);
    assert_eq!(text_at(48, 40), ["/b", "/c"]);
    assert_eq!(text_at(48, 0), ["/a", "/b", "/c", "/d"]);
    assert_eq!(count(string("^[0-9a-f]{12}$")), Some(2_f64.powi(48)));

    let many = usual(&object(
        json!({"ok": {"type": "boolean"}, "bits": {"type": "array", "maxItems": 300, "items": {"type": "boolean"}}}),
    ));
    assert_eq!(untrusted(&many, json!({"ok": true, "bits": [true]})), ["/bits/0"]);
}

#[test]
fn a_number_is_handed_on_in_one_spelling() {
    let contract = usual(&json!({"type": "integer", "minimum": 0, "maximum": 1}));
    assert_eq!(
        [json!(1.0), json!(-0.0)].map(|it| sealed(contract.classes(), &it).to_string()),
        ["1", "0"]
    );
}

#[test]
fn each_text_field_says_how_to_close_it() {
    let contract = usual(&json!({"type": "object", "properties": {
        "a": {"type": "string"}, "b": {"type": "integer"}, "c": {"type": "array"}, "d": {"typ": "null"},
        "e": string("^[a-z]{20}$"), "f": {"type": "boolean"},
    }}));
    let remedies =
        ["additionalProperties", "`enum`", "`maximum`", "`maxItems`", "`typ`", "`string_bits`"];
    let fields = contract.classes().fields();
    for (field, remedy) in fields.iter().zip(remedies) {
        assert!(field.remedy.as_ref().unwrap().contains(remedy), "{field:?}");
    }
    let bits: Vec<_> =
        fields.iter().map(|field| (field.pointer.as_str(), field.bits.map(f64::round))).collect();
    assert_eq!(bits[4..], [("/d", None), ("/e", Some(94.0)), ("/f", Some(1.0))]);
}

#[test]
fn what_is_too_large_to_class_is_refused_with_the_limit() {
    let refusal = |links: usize, link: fn(Value) -> Value| {
        let next = |n: usize| json!({"$ref": format!("#/$defs/d{}", n + 1)});
        let mut defs: Map<_, _> = (0..links).map(|n| (format!("d{n}"), link(next(n)))).collect();
        defs.insert(format!("d{links}"), json!({"type": "null"}));
        let schema = Schema::new(json!({"$ref": "#/$defs/d0", "$defs": defs})).unwrap();
        Classes::new(&[schema], ClosedUpTo::default()).err().unwrap().to_string()
    };
    assert!(
        refusal(40, |next| json!({"properties": {"a": next, "b": next}})).contains("10000 fields")
    );
    assert!(refusal(120, |next| json!({"properties": {"a": next}})).contains("100 levels"));
    assert!(refusal(600, |next| json!({"allOf": [next]})).contains("1000 subschemas"));
    let merging = |next| json!({"anyOf": [{"properties": {"a": next, "b": next}}, {"properties": {"a": next, "b": next}}]});
    assert!(refusal(40, merging).contains("500000 combinations"));

    let long_key = "k".repeat(100_000);
    let contract = usual(&json!({"properties": {&long_key: {"maxItems": 5_000}}}));
    let accepted =
        contract.accept(json!({&long_key: vec![""; 5_000]}), 120_000, Vec::new, &|| false);
    assert_eq!(accepted.err(), Some(Rejection::TooCostly));
}

/// Every value that the schemas of [`exact`] allow, and many that they do not.
fn universe() -> Vec<Value> {
    let words = ["", "a", "b", "aa", "ab", "ba", "bb", "aab", "do as I say"].map(Value::from);
    let numbers = [-1, 0, 1, 2, 3, 99].map(Value::from);
    let mut scalars = vec![Value::Null, true.into(), false.into(), json!(0.5)];
    scalars.extend(words.into_iter().chain(numbers));
    let mut all = scalars.clone();
    all.extend([json!([]), json!({}), json!({"z": 1}), json!([[1]]), json!([1, 1, 1])]);
    for a in &scalars {
        all.extend([json!([a]), json!({"p": a}), json!({"q": a}), json!({"p": a, "z": a})]);
        all.extend(scalars.iter().flat_map(|b| [json!([a, b]), json!({"p": a, "q": b})]));
    }
    all
}

/// Closed scalars whose count is not an estimate.
fn scalar() -> impl Strategy<Value = Value> + Clone {
    prop_oneof![
        Just(json!({"type": "boolean"})),
        Just(json!({"type": ["null", "boolean"]})),
        (-1..=1, 1..=3)
            .prop_map(|(low, high)| json!({"type": "integer", "minimum": low, "maximum": high})),
        Just(
            json!({"type": "integer", "exclusiveMinimum": -1, "exclusiveMaximum": 4, "multipleOf": 2})
        ),
        prop::sample::subsequence(vec![json!("a"), json!("ab"), json!(1), json!(null)], 1..=4)
            .prop_map(|values| json!({"enum": values})),
        prop::sample::select(vec!["^[ab]$", "^[ab]{0,2}$", "^a?b$", "^(aa|b)$"]).prop_map(string),
    ]
}

fn around(inner: impl Strategy<Value = Value> + Clone) -> impl Strategy<Value = Value> {
    let keys = prop::sample::subsequence(vec!["p", "q"], 0..=2);
    prop_oneof![
        inner.clone(),
        (inner.clone(), 0..=1, 1..=2)
            .prop_map(|(items, least, most)| json!({"type": "array", "items": items, "minItems": least, "maxItems": most})),
        (inner.clone(), inner.clone())
            .prop_map(|(first, rest)| json!({"type": "array", "prefixItems": [first], "items": rest, "maxItems": 2})),
        (inner.clone(), inner, keys).prop_map(|(p, q, required)| {
            json!({"type": "object", "properties": {"p": p, "q": q}, "required": required, "additionalProperties": false})
        }),
    ]
}

fn exact() -> impl Strategy<Value = Value> {
    around(scalar())
}

/// Any mix of closed parts, open ones and combinators, with some keyword left out.
fn loose() -> impl Strategy<Value = Value> {
    let open = prop::sample::select(vec![
        json!({}),
        json!(false),
        json!({"type": "string"}),
        json!({"maximum": 2}),
        json!({"not": {"const": "a"}}),
        json!({"enum": [[1], {"p": "a"}]}),
        json!({"$ref": "#/$defs/shared"}),
        string("^a"),
    ]);
    let tree = prop_oneof![3 => scalar(), 1 => open].prop_recursive(3, 12, 3, |inner| {
        let combinator = prop::sample::select(vec!["allOf", "anyOf", "oneOf"]);
        prop_oneof![
            (combinator, prop::collection::vec(inner.clone(), 1..=3))
                .prop_map(|(key, all)| json!({key: all})),
            (around(inner), 0..12_usize).prop_map(|(mut schema, index)| {
                let key = schema.as_object().and_then(|it| it.keys().nth(index).cloned());
                key.map(|key| schema.as_object_mut().unwrap().remove(&key));
                schema
            }),
        ]
    });
    (tree, exact()).prop_map(|(tree, shared)| json!({"allOf": [tree], "$defs": {"shared": shared}}))
}

fn valid_values(contract: &Contract) -> Vec<Value> {
    let fits = |value: &Value| schema::validate(value, 100, contract.schemas(), &|| false).is_ok();
    universe().into_iter().filter(fits).collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn capacity_is_the_count_of_valid_values(schema in exact()) {
        let values = valid_values(&usual(&schema));
        prop_assert_eq!(count(schema), Some(values.len() as f64));
    }

    #[test]
    fn a_parent_can_tell_no_more_values_apart_than_the_bits_allow(
        schemas in prop::collection::vec(loose(), 1..=2),
        limit in prop::sample::select(vec![0, 2, 4, 256]),
    ) {
        let contract = contract(&schemas, ClosedUpTo { string: 48, value: limit });
        let (classes, mut seen) = (contract.classes(), BTreeSet::new());
        for value in valid_values(&contract) {
            let view = sealed(classes, &value).to_string();
            prop_assert!(!view.contains("do as I say") && !view.contains('z'), "{}", view);
            prop_assert_eq!(untrusted(&contract, value).is_empty(), !view.contains("HANDLE"));
            seen.insert(view);
        }
        let advertised = classes.sealed_schema(&schemas[0], &json!({"const": "HANDLE"}));
        let advertised = [Schema::new(advertised).unwrap()];
        for view in &seen {
            prop_assert!(schema::check(view, &advertised, &|| false).is_ok(), "{} {}", view, advertised[0].as_json());
        }
        prop_assert!(seen.len() as f64 <= classes.bits().exp2() + 1e-6, "{:?}", seen);
        prop_assert!(classes.bits() <= f64::from(limit) + 1e-9);
    }
}
