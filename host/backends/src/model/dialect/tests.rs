use lazaret_core::OrderedJson;
use serde_json::{Map, Value, json};

use super::tool::tool_schema;
use super::{MAX_COPIED_BYTES, WireSchema, portable_pattern};
use crate::model::Api;

use super::*;

fn order() -> Value {
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "id": {"type": "string", "pattern": "^A-\\d{4}$"},
            "kind": {"$ref": "#/$defs/kind", "description": "What it is."},
            "count": {"type": "integer", "minimum": 1, "not": {"const": 13}},
            "note": {"type": ["string", "null"], "format": "idn-email"},
        },
        "required": ["id", "kind"],
        "$defs": {"kind": {"oneOf": [{"const": "a"}, {"const": "b"}]}},
    })
}

#[test]
fn openai_gets_every_key_required_and_null_for_absence() {
    let wire = WireSchema::new(&order(), Api::OpenAiChat, false);
    assert!(wire.is_strict);
    let kinds = json!([{"type": "string", "enum": ["a"]}, {"type": "string", "enum": ["b"]}]);
    let properties = json!({
        "id": {"type": "string", "pattern": "^A-[0-9]{4}$"},
        "kind": {"description": "What it is.", "anyOf": kinds},
        "count": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
        "note": {"type": ["string", "null"]},
    });
    let required = ["count", "id", "kind", "note"];
    assert_eq!(
        wire.schema,
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    );

    let restored = wire.restore(r#"{"count": null, "id": null, "kind": "a", "note": null}"#);
    assert_eq!(restored.unwrap(), r#"{"id":null,"kind":"a","note":null}"#);
}

#[test]
fn anthropic_gets_no_bounds_and_keeps_optional_keys() {
    let wire = WireSchema::new(&order(), Api::Anthropic, false);
    assert!(wire.is_strict);
    assert_eq!(wire.schema["properties"]["count"], json!({"type": "integer"}));
    assert_eq!(wire.schema["required"], json!(["id", "kind"]));
}

#[test]
fn a_root_that_is_not_an_object_travels_inside_one() {
    let wire = WireSchema::new(
        &json!({"type": "array", "items": order()["properties"]["count"]}),
        Api::OpenAiResponses,
        false,
    );
    assert_eq!((wire.is_strict, &wire.schema["required"]), (true, &json!(["value"])));
    assert_eq!(wire.restore(r#"{"value": [1]}"#).unwrap(), "[1]");
    assert_eq!(wire.restore("[1]"), None);
}

#[test]
fn what_no_provider_can_enforce_is_not_called_strict() {
    for schema in [
        json!(true),
        json!({"type": "object"}),
        json!({"type": "object", "properties": {"any": {}}}),
        json!({"properties": {}, "additionalProperties": {"type": "string"}}),
        json!({"properties": {}, "required": ["unlisted"]}),
        json!({"type": "array", "prefixItems": [{"type": "string"}]}),
        json!({"allOf": [{"properties": {"a": {"type": "null"}}}, {"properties": {"b": {"type": "null"}}}]}),
        json!({"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}),
        json!({"$ref": "#"}),
    ] {
        for api in [Api::OpenAiChat, Api::Anthropic] {
            assert!(!WireSchema::new(&schema, api, false).is_strict, "{schema}");
        }
    }
}

#[test]
fn a_pattern_is_sent_only_if_every_server_reads_it() {
    assert_eq!(portable_pattern(r"^[A-Z\d]+\.\d$").unwrap(), r"^[A-Z0-9]+\.[0-9]$");
    for pattern in [r"\d+", r"^\w+$", "^(?!x).$", "^a$|^b$"] {
        assert_eq!(portable_pattern(pattern), None, "{pattern}");
    }
}

#[test]
fn inlining_cannot_multiply_a_schema_without_bound() {
    let properties: Map<_, _> =
        (0..2_000).map(|key| (key.to_string(), json!({"$ref": "#/$defs/long"}))).collect();
    let schema = json!({"properties": properties, "$defs": {"long": {"type": "null", "description": "x".repeat(100_000)}}});
    let wire = WireSchema::new(&schema, Api::OpenAiChat, false);
    assert!(!wire.is_strict && wire.schema.to_string().len() < 2 * MAX_COPIED_BYTES);
}

#[test]
fn an_enum_gets_one_branch_for_each_type() {
    let sent = |property: Value| {
        let schema = json!({"properties": {"it": property}, "required": ["it"]});
        let wire = WireSchema::new(&schema, Api::Anthropic, false);
        assert!(wire.is_strict);
        let as_tool = tool_schema(&OrderedJson(schema));
        assert_eq!(as_tool["properties"], wire.schema["properties"]);
        as_tool["properties"]["it"].clone()
    };
    let (text, none) = (json!({"type": "string", "enum": ["a", "b"]}), json!({"type": "null"}));
    assert_eq!(sent(json!({"enum": ["a", null, "b"]})), json!({"anyOf": [text, none]}));
    assert_eq!(
        sent(json!({"type": ["integer", "null"], "enum": [1, null], "description": "Why."})),
        json!({"anyOf": [{"type": "integer", "enum": [1]}, none], "description": "Why."})
    );
    assert_eq!(sent(json!({"type": ["string", "null"], "enum": ["a", "b"]})), text);
    assert_eq!(sent(json!({"type": "string", "enum": ["a", "b", null]})), text);
}

#[test]
fn a_tools_root_is_one_object_with_all_that_it_combined() {
    let schema = OrderedJson::parse(
        r##"{"$ref": "#/$defs/base", "description": "Pays.", "oneOf": [
            {"properties": {"to": {"const": "card"}, "last": {"type": "string"}}, "required": ["to", "last"]},
            {"properties": {"to": {"const": "bank"}, "iban": {"$ref": "#/oneOf/0/properties/last"}}, "required": ["to"]}],
            "$defs": {"base": {"properties": {"why": {"type": "string"}}, "required": ["why"], "$ref": "#"}}}"##,
    );
    let sent = tool_schema(&schema.unwrap());
    let names = ordered::properties(&sent).into_iter().map(|(name, _)| name);
    assert_eq!(Vec::from_iter(names), ["why", "to", "last", "iban"]);
    assert_eq!((&sent["type"], &sent["required"]), (&json!("object"), &json!(["why", "to"])));
    assert_eq!(sent["properties"]["to"], json!({"anyOf": [{"const": "bank"}, {"const": "card"}]}));
    assert_eq!(sent["properties"]["iban"], json!({}));
    assert!(sent.get("oneOf").is_none() && sent.get("$ref").is_none());
    assert!(sent["description"].as_str().unwrap().starts_with("Pays. The arguments must also fit"));
}

#[test]
fn a_handle_fits_every_field_of_a_strict_schema_and_only_the_arguments_that_take_one() {
    let handle = format!("$sealed:{:032x}", 0xabc);
    let fits = |schema: &Value, value: &Value| {
        let schemas =
            [lazaret_core::Schema::new(OrderedJson(schema.clone()).to_string().parse().unwrap())
                .unwrap()];
        lazaret_core::schema::validate(value, 1_000, &schemas, &|| false).is_ok()
    };
    let answer = json!({"id": handle, "kind": handle, "count": handle, "note": handle});
    for api in [Api::OpenAiChat, Api::Anthropic] {
        let wire = WireSchema::new(&order(), api, true);
        assert!(wire.is_strict && fits(&wire.schema, &answer));
        assert!(!fits(&WireSchema::new(&order(), api, false).schema, &answer));
        assert_eq!(wire.schema["properties"]["note"], json!({"type": ["string", "null"]}));
    }
    let wire = WireSchema::new(&order(), Api::OpenAiChat, true);
    assert!(!fits(&wire.schema, &json!({"id": "any text", "kind": "a", "count": 1, "note": ""})));
    assert_eq!(wire.restore(r#"{"count": null, "id": "x"}"#).unwrap(), r#"{"id":"x"}"#);

    let (name, description, input_schema) = (String::new(), String::new(), OrderedJson(order()));
    let tool = lazaret_kernel::OfferedTool {
        name,
        description,
        input_schema,
        handle_arguments: vec!["count".to_owned()],
    };
    let sent = offered_schema(&tool, Api::OpenAiChat);
    assert!(fits(&sent, &json!({"id": "A-1234", "kind": "a", "count": handle})));
    assert!(!fits(&sent, &json!({"id": handle, "kind": "a"})));
}
