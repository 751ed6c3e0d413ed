//! Widens a schema so that a handle can fill any of its fields.
//!
//! In strict mode a model can write only what the schema allows, and a handle is neither a number
//! nor a match for a pattern. The host checks the text behind the handle against the original.

use serde_json::{Value, json};

use super::{branches, has_type};
use crate::model::Api;

const PATTERN: &str = "^[$]sealed:[0-9a-f]{32}$";
const LENGTH: u64 = 40;

/// Lets a handle stand for each member or item of `schema`. Returns the number of unions that this adds.
pub(super) fn allow_inside(schema: &mut Value, api: Api) -> usize {
    let Some(keywords) = schema.as_object_mut() else { return 0 };
    let each = |(keyword, value): (&String, &mut Value)| match (keyword.as_str(), value) {
        ("properties", Value::Object(members)) => {
            members.values_mut().map(|it| allow(it, api)).sum()
        }
        ("anyOf", Value::Array(branches)) => {
            branches.iter_mut().map(|it| allow_inside(it, api)).sum()
        }
        ("items", items) => allow(items, api),
        _ => 0,
    };
    keywords.iter_mut().map(each).sum()
}

/// Like [`allow_inside`], and for the whole value too.
pub(super) fn allow(schema: &mut Value, api: Api) -> usize {
    let inside = allow_inside(schema, api);
    if takes_one(schema) {
        return inside;
    }
    let handle = match api {
        Api::Anthropic => json!({"type": "string", "description": "A handle"}),
        Api::OpenAiChat | Api::OpenAiResponses => json!({"type": "string", "pattern": PATTERN}),
    };
    let has_type = schema.get("type").is_some();
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf").filter(|_| !has_type) {
        branches.push(handle);
        return inside;
    }
    *schema = json!({"anyOf": [schema.take(), handle]});
    inside + 1
}

fn takes_one(schema: &Value) -> bool {
    const NARROWING: [&str; 7] = ["pattern", "format", "enum", "const", "$ref", "allOf", "oneOf"];
    schema.get("type").is_none_or(|types| has_type(types, "string"))
        && NARROWING.iter().all(|keyword| schema.get(keyword).is_none())
        && schema["minLength"].as_u64().is_none_or(|least| least <= LENGTH)
        && schema["maxLength"].as_u64().is_none_or(|most| most >= LENGTH)
        && (schema.get("anyOf").is_none() || branches(schema).any(takes_one))
}
