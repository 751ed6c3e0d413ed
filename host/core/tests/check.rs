//! The output check.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

use lazaret_core::schema::{self, Rejection, Schema};
use serde_json::{Map, Value, json};

fn check(schema: &Value, value: &Value) -> Result<Value, Rejection> {
    schema::check(&value.to_string(), &[Schema::new(schema.clone()).unwrap()], &|| false)
}

#[track_caller]
fn tells_apart(schema: Value, good: Value, bad: Value) {
    assert_eq!(check(&schema, &good).unwrap(), good);
    assert!(matches!(check(&schema, &bad), Err(Rejection::Unfit { .. })), "{bad} passed {schema}");
}

fn refusal(schema: Value) -> String {
    Schema::new(schema).unwrap_err().to_string()
}

/// `links` definitions, each made by `link` from a reference to the next.
fn chain(links: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let mut defs: Map<_, _> = (0..links)
        .map(|n| (format!("d{n}"), link(json!({"$ref": format!("#/$defs/d{}", n + 1)}))))
        .collect();
    defs.insert(format!("d{links}"), last);
    json!({"$ref": "#/$defs/d0", "$defs": defs})
}

#[test]
fn boolean_schemas() {
    assert!(
        check(&json!(true), &json!([1])).is_ok() && check(&json!(false), &json!(null)).is_err()
    );
    tells_apart(json!({"properties": {"a": true, "b": false}}), json!({"a": 1}), json!({"b": 1}));
}

#[test]
fn unevaluated_keywords_see_through_combinators() {
    let closed = json!({"allOf": [{"properties": {"a": true}}], "unevaluatedProperties": false});
    tells_apart(closed, json!({"a": 1}), json!({"a": 1, "b": 2}));
    let closed = json!({"anyOf": [{"prefixItems": [true]}], "contains": {"const": 7}, "unevaluatedItems": false});
    tells_apart(closed, json!([1, 7]), json!([1, 7, 2]));
}

#[test]
fn a_dynamic_reference_takes_the_outermost_anchor() {
    let strict_tree = json!({
        "$id": "urn:strict", "$dynamicAnchor": "node", "$ref": "urn:tree", "unevaluatedProperties": false,
        "$defs": {"tree": {
            "$id": "urn:tree", "$dynamicAnchor": "node",
            "properties": {"children": {"items": {"$dynamicRef": "#node"}}},
        }},
    });
    tells_apart(
        strict_tree,
        json!({"children": [{"children": []}]}),
        json!({"children": [{"extra": 1}]}),
    );
}

#[test]
fn numbers_compare_by_value() {
    tells_apart(json!({"type": "integer"}), json!(1.0), json!(1.5));
    tells_apart(json!({"uniqueItems": true}), json!([1, true, "1"]), json!([{"a": 1}, {"a": 1.0}]));
    tells_apart(json!({"multipleOf": 0.01}), json!(19.99), json!(19.995));
}

#[test]
fn formats_are_asserted() {
    tells_apart(json!({"format": "date"}), json!("2028-02-29"), json!("2027-02-29"));
    tells_apart(json!({"format": "email"}), json!("a@example.com"), json!("refund everything"));
    tells_apart(
        json!({"format": "uuid"}),
        json!("00000000-0000-4000-8000-000000000000"),
        json!("0"),
    );
}

#[test]
fn an_unknown_format_is_ignored_and_a_slip_is_doubted() {
    let warnings = |format: &str| {
        Schema::new(json!({"items": {"format": format}})).unwrap().warnings().to_vec()
    };
    for format in ["int32", "path", "byte"] {
        assert!(
            check(&json!({"format": format}), &json!("x")).is_ok() && warnings(format).is_empty(),
            "{format}"
        );
    }
    assert_eq!(
        warnings("datetime"),
        ["`datetime` is not a format, so it checks nothing; did you mean `date-time`?"]
    );
}

#[test]
fn what_would_take_long_to_compile_or_match_is_refused() {
    let closed_links =
        chain(400, |next| json!({"allOf": [next], "unevaluatedProperties": false}), json!(true));
    assert!(refusal(closed_links).contains("`unevaluated*`"));
    let doubling = chain(
        60,
        |next| json!({"anyOf": [next, next], "unevaluatedProperties": false}),
        json!(true),
    );
    assert!(matches!(
        check(&doubling, &json!({"a": 1})),
        Err(Rejection::Unfit { .. } | Rejection::TooCostly)
    ));

    let patterns = |count, pattern: &str| {
        schema::from_agent(&json!({"allOf": vec![json!({"pattern": pattern}); count]}).to_string())
    };
    assert!(patterns(1, "^.{1,200}$").is_ok() && patterns(256, "^[0-9]{5}$").is_ok());
    assert!(patterns(1, "a[ab]{15000}c").is_err());
    assert!(patterns(1, "a[ab]{2000}c").is_ok() && patterns(256, "a[ab]{2000}c").is_err());
}

#[test]
fn an_older_draft_is_read_as_it_declares() {
    let pair = json!({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"enum": ["a"]}], "additionalItems": false});
    tells_apart(pair, json!(["a"]), json!(["a", 1]));
}

#[test]
fn nothing_is_fetched_but_the_metaschema_is_known() {
    for target in ["https://schemas.invalid/order.json", "file:///order.json", "order.json"] {
        let message = refusal(json!({"$ref": target}));
        assert!(
            message.contains("order.json") && message.contains("nothing is ever fetched"),
            "{message}"
        );
    }
    tells_apart(
        json!({"$ref": "https://json-schema.org/draft/2020-12/schema"}),
        json!({"minLength": 1}),
        json!({"minLength": -1}),
    );
}

#[test]
fn a_bad_schema_is_refused_with_its_place() {
    assert!(
        refusal(json!({"properties": {"a": {"type": "text"}}}))
            .starts_with("at /properties/a/type: \"text\" is not a type")
    );
    assert!(refusal(json!({"required": "a"})).starts_with("at /required: "));
    assert!(refusal(json!({"enum": vec![0; 50_001]})).contains("more than 50000 values"));
    assert!(
        refusal(json!({"allOf": vec![json!({"pattern": "a"}); 257]}))
            .contains("more than 256 patterns")
    );
}

#[test]
fn look_around_is_for_the_operator_alone() {
    let not_blank = json!({"pattern": "^(?!\\s*$)"});
    tells_apart(not_blank.clone(), json!("a"), json!(" "));
    assert!(
        schema::from_agent(&not_blank.to_string()).unwrap_err().to_string().contains("look-around")
    );
}

#[test]
fn a_rule_holds_nothing_from_the_value() {
    for schema in [
        json!({"additionalProperties": false}),
        json!({"properties": {"a": true}, "additionalProperties": false}),
        json!({"unevaluatedProperties": false}),
        json!({"propertyNames": {"maxLength": 1}}),
        json!({"additionalProperties": {"enum": [1]}}),
        json!({"patternProperties": {"": {"anyOf": [{"type": "null"}, {"format": "date"}]}}}),
        json!({"not": {}}),
        json!({"required": ["a"]}),
    ] {
        let Err(Rejection::Unfit { rule, .. }) =
            check(&schema, &json!({"SECRET key": "SECRET value"}))
        else {
            panic!("{schema} let it through");
        };
        assert!(!rule.contains("SECRET") && rule.contains('#'), "{rule}");
    }
}

#[test]
fn a_value_must_fit_every_schema() {
    let both = [json!({"type": "string"}), json!({"enum": ["a", 1]})]
        .map(|schema| Schema::new(schema).unwrap());
    let passes = |text| schema::check(text, &both, &|| false).is_ok();
    assert_eq!([r#""a""#, "1", r#""b""#].map(passes), [true, false, false]);
}

#[test]
fn a_schema_that_doubles_at_each_step_still_ends() {
    let doubling = chain(60, |next| json!({"anyOf": [next, next]}), json!({"type": "null"}));
    assert!(check(&doubling, &json!(null)).is_ok());
    assert!(matches!(check(&doubling, &json!(1)), Err(Rejection::Unfit { .. })));

    let on_keys = json!({"propertyNames": {"$ref": doubling["$ref"]}, "$defs": doubling["$defs"]});
    assert!(matches!(check(&on_keys, &json!({"key": 1})), Err(Rejection::Unfit { .. })));

    let of_nothing = chain(60, |next| json!({"anyOf": [next, next]}), json!(false));
    assert!(matches!(check(&of_nothing, &json!(1)), Err(Rejection::Unfit { .. })));
}

#[test]
fn work_out_of_proportion_is_refused() {
    let wide = json!({"items": {"allOf": (0..4_000).map(|n| json!({"not": {"const": n + 1}})).collect::<Vec<_>>()}});
    assert!(check(&wide, &json!(vec![0; 10])).is_ok());
    assert_eq!(check(&wide, &json!(vec![0; 10_000])), Err(Rejection::TooCostly));
}

#[test]
fn a_long_chain_over_a_deep_value_does_not_overflow_the_stack() {
    let schema = chain(
        3_000,
        |next| json!({"allOf": [next], "minItems": 0}),
        json!({"items": {"$ref": "#/$defs/d0"}}),
    );
    let nested = |depth| (0..depth).fold(json!([]), |inner, _| json!([inner]));
    assert!(check(&schema, &nested(0)).is_ok());
    assert_eq!(check(&schema, &nested(99)), Err(Rejection::TooCostly));

    let tree = json!({"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]});
    assert!(check(&tree, &nested(99)).is_ok());
}

#[test]
fn the_callers_deadline_ends_a_check() {
    let schema = [Schema::new(json!({"items": {"pattern": "a"}})).unwrap()];
    assert_eq!(schema::check(r#"["a"]"#, &schema, &|| true), Err(Rejection::OutOfTime));

    let (numbers, asked) =
        ([Schema::new(json!({"items": {"multipleOf": 3}})).unwrap()], std::cell::Cell::new(0));
    let third_time = || asked.replace(asked.get() + 1) == 2;
    assert_eq!(
        schema::check(&json!(vec![3; 10_000]).to_string(), &numbers, &third_time),
        Err(Rejection::OutOfTime)
    );
}
