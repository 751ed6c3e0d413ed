//! Gives each `enum` a single type.

use serde_json::{Map, Value, json};

use super::{has_type, type_of};

/// Anthropic and Gemini refuse an `enum` whose values have several types, as one with null does. It
/// becomes an `anyOf` with one branch for each type.
pub(super) fn split_by_type(schema: &mut Map<String, Value>) {
    let Some(values) = schema.get("enum").and_then(Value::as_array) else { return };
    let declared = schema.get("type");
    let mut groups: Vec<(&str, Vec<&Value>)> = Vec::new();
    for value in values {
        let kind = match (type_of(value), declared) {
            ("number", Some(types)) if !has_type(types, "number") => "integer",
            (kind, _) => kind,
        };
        match groups.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, group)) => group.push(value),
            None if declared.is_none_or(|types| has_type(types, kind)) => {
                groups.push((kind, vec![value]))
            }
            None => {}
        }
    }
    let branch = |(kind, values)| match kind {
        "null" => json!({"type": "null"}),
        _ => json!({"type": kind, "enum": values}),
    };
    let replacement = match Vec::from_iter(groups.into_iter().map(branch)).as_slice() {
        [] => return,
        [only] => only.clone(),
        branches => json!({"anyOf": branches}),
    };
    schema.retain(|keyword, _| keyword != "enum" && keyword != "type");
    schema.extend(replacement.as_object().cloned().unwrap_or_default());
}
