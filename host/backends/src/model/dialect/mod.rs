//! Rewrites a schema into the part of JSON Schema that a provider accepts.
//!
//! The result only steers the model. Rules that it drops are still checked, against the original.

mod enums;
mod handles;
mod tool;

use lazaret_core::json;
use lazaret_core::schema::ordered::{self, ORDER};
use serde_json::{Map, Value, json};

pub(crate) use self::tool::offered_schema;
use super::Api;

const FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
const BOUNDS: [&str; 7] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
];

/// Providers require an object at the root, so any other schema is wrapped in one, under this key.
const WRAPPER: &str = "value";

/// Inlining references can blow a schema up. Subschemas past these limits are replaced by `{}`.
const MAX_SUBSCHEMAS: usize = 5_000;
const MAX_DEPTH: usize = 32;
const MAX_COPIED_BYTES: usize = 4 << 20;

/// A schema rewritten for a provider.
#[derive(Debug)]
pub(super) struct WireSchema {
    pub(super) schema: Value,
    /// Whether the provider can enforce the whole schema.
    pub(super) is_strict: bool,
    /// The same schema with its optional keys left optional.
    loose: Value,
    pub(super) is_wrapped: bool,
}

impl WireSchema {
    pub(super) fn new(original: &Value, api: Api, takes_handles: bool) -> Self {
        let mut rewriter =
            Rewriter { root: original, api, is_exact: true, counts: Counts::default() };
        let mut loose = rewriter.subschema(original, 0);
        let is_wrapped = loose["type"] != "object" || loose.get("anyOf").is_some();
        if is_wrapped {
            loose = json!({"type": "object", "properties": {WRAPPER: loose}, "required": [WRAPPER], "additionalProperties": false});
        }
        if takes_handles {
            rewriter.counts.unions += handles::allow_inside(&mut loose, api);
        }
        let is_strict = rewriter.is_exact && rewriter.counts.are_within_limits_of(api);
        let mut schema = loose.clone();
        if is_strict && api != Api::Anthropic {
            require_all(&mut schema);
        }
        Self { schema, is_strict, loose, is_wrapped }
    }

    /// Undoes the rewriting in an answer. `None` if the answer is not in the rewritten form.
    pub(super) fn restore(&self, answer: &str) -> Option<String> {
        let mut value = json::parse(answer).ok()?;
        if self.schema != self.loose {
            drop_stand_ins(&mut value, &self.loose);
        }
        if self.is_wrapped {
            value = value.as_object_mut().filter(|members| members.len() == 1)?.remove(WRAPPER)?;
        }
        Some(value.to_string())
    }
}

struct Rewriter<'a> {
    root: &'a Value,
    api: Api,
    /// Whether every value so far has a known type, and every object a known set of keys.
    is_exact: bool,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    subschemas: usize,
    copied_bytes: usize,
    depth: usize,
    enum_values: usize,
    optional_keys: usize,
    unions: usize,
}

impl Counts {
    fn are_within_limits_of(&self, api: Api) -> bool {
        match api {
            Api::Anthropic => self.optional_keys <= 24 && self.unions <= 16,
            Api::OpenAiChat | Api::OpenAiResponses => self.depth < 9 && self.enum_values <= 1_000,
        }
    }
}

impl Rewriter<'_> {
    fn anything(&mut self) -> Value {
        self.is_exact = false;
        json!({})
    }

    fn subschema(&mut self, schema: &Value, depth: usize) -> Value {
        self.counts.subschemas += 1;
        self.counts.depth = self.counts.depth.max(depth);
        let Some(schema) = self
            .inlined(schema)
            .filter(|_| depth < MAX_DEPTH && self.counts.subschemas < MAX_SUBSCHEMAS)
        else {
            return self.anything();
        };
        let mut out = self.plain_keywords(&schema);
        if out.contains_key("anyOf") {
            out.retain(|keyword, _| keyword == "anyOf" || keyword == "description");
            return out.into();
        }
        let may_be_object = out.get("type").is_none_or(|types| has_type(types, "object"));

        if schema.contains_key("properties") && may_be_object {
            out.entry("type").or_insert(json!("object"));
            self.object(&schema, &mut out, depth);
        } else if let Some(branches) =
            schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array)
        {
            self.counts.unions += 1;
            out.retain(|keyword, _| keyword == "description");
            out.insert(
                "anyOf".into(),
                branches.iter().map(|branch| self.subschema(branch, depth + 1)).collect(),
            );
        } else if may_be_object {
            self.is_exact = false;
        }
        if out.get("type").is_some_and(|types| has_type(types, "array")) {
            let items = match schema.get("items").filter(|_| !schema.contains_key("prefixItems")) {
                Some(items) => self.subschema(items, depth + 1),
                None => self.anything(),
            };
            out.insert("items".into(), items);
        }
        Value::Object(out)
    }

    /// A subschema with the target of its `$ref`, or its lone `allOf`, merged in.
    fn inlined(&mut self, schema: &Value) -> Option<Map<String, Value>> {
        let (root, copied) = (self.root, &mut self.counts.copied_bytes);
        let mut members = |schema: &Value| {
            (*copied <= MAX_COPIED_BYTES).then_some(())?;
            let kept = schema
                .as_object()?
                .iter()
                .filter(|(keyword, _)| !matches!(keyword.as_str(), "$defs" | "definitions"));
            *copied += kept
                .clone()
                .map(|(keyword, value)| keyword.len() + json::footprint(value))
                .sum::<usize>();
            Some(
                kept.map(|(keyword, value)| (keyword.clone(), value.clone()))
                    .collect::<Map<_, _>>(),
            )
        };
        let mut merged = members(schema)?;
        for _ in 0..MAX_DEPTH {
            let base = match merged.remove("$ref") {
                Some(reference) => members(root.pointer(reference.as_str()?.strip_prefix('#')?)?)?,
                None => match merged
                    .remove("allOf")
                    .as_ref()
                    .and_then(Value::as_array)
                    .map(Vec::as_slice)
                {
                    Some([only]) => members(only)?,
                    // Conditions beside a full list of keys can be left to the host's check.
                    Some(_) if !merged.contains_key("properties") => return None,
                    _ => return Some(merged),
                },
            };
            if base.contains_key("properties") && merged.contains_key("properties") {
                return None;
            }
            merged = base.into_iter().chain(merged).collect();
        }
        None
    }

    fn plain_keywords(&mut self, schema: &Map<String, Value>) -> Map<String, Value> {
        let takes_bounds = self.api != Api::Anthropic;
        let keep = |(keyword, value): (&String, &Value)| match keyword.as_str() {
            "type" | "description" | "enum" => Some((keyword.clone(), value.clone())),
            "const" => Some(("enum".to_owned(), json!([value]))),
            "format" if FORMATS.iter().any(|format| value == format) => {
                Some((keyword.clone(), value.clone()))
            }
            "pattern" if takes_bounds => {
                Some((keyword.clone(), portable_pattern(value.as_str()?)?.into()))
            }
            // A grammar-based server writes out one rule for each step of a length.
            "minLength" | "maxLength" if takes_bounds && value.as_u64()? <= 1_000 => {
                Some((keyword.clone(), value.clone()))
            }
            bound if takes_bounds && BOUNDS.contains(&bound) && value.is_number() => {
                Some((keyword.clone(), value.clone()))
            }
            _ => None,
        };
        let mut out: Map<_, _> = schema.iter().filter_map(keep).collect();
        if let Some(values) = out.get("enum").and_then(Value::as_array) {
            self.counts.enum_values += values.len();
            self.is_exact &= !values.iter().any(|value| value.is_array() || value.is_object());
            enums::split_by_type(&mut out);
        }
        let is_union = out.contains_key("anyOf") || out.get("type").is_some_and(Value::is_array);
        self.counts.unions += usize::from(is_union);
        out
    }

    fn object(&mut self, schema: &Map<String, Value>, out: &mut Map<String, Value>, depth: usize) {
        let named = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let properties: Map<_, _> = named
            .filter(|(_, sub)| **sub != false)
            .map(|(key, sub)| (key.clone(), self.subschema(sub, depth + 1)))
            .collect();
        let required =
            schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        self.counts.optional_keys += properties.len().saturating_sub(required.len());

        let wants_other_keys = schema.get("additionalProperties").is_some_and(Value::is_object)
            || ["patternProperties", "anyOf", "oneOf"]
                .iter()
                .any(|keyword| schema.contains_key(*keyword))
            || required
                .iter()
                .any(|key| !key.as_str().is_some_and(|key| properties.contains_key(key)));
        self.is_exact &= !wants_other_keys;
        out.insert("additionalProperties".into(), wants_other_keys.into());
        out.insert("properties".into(), properties.into());
        out.extend(schema.get(ORDER).map(|names| (ORDER.to_owned(), names.clone())));
        out.insert("required".into(), required.into());
    }
}

fn has_type(types: &Value, name: &str) -> bool {
    types == name || types.as_array().is_some_and(|types| types.iter().any(|one| one == name))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// llama.cpp fails a whole request over a pattern that is not anchored or has a class escape.
fn portable_pattern(pattern: &str) -> Option<String> {
    let (mut portable, mut in_class) = (String::new(), false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next()? {
                'd' => portable.push_str(if in_class { "0-9" } else { "[0-9]" }),
                escaped @ ('.' | '(' | ')' | '[' | ']' | '{' | '}' | '*' | '+' | '?' | '|')
                    if !in_class =>
                {
                    portable.extend(['\\', escaped]);
                }
                _ => return None,
            },
            _ => {
                in_class = (in_class || character == '[') && character != ']';
                portable.push(character);
            }
        }
    }
    let inside = portable.strip_prefix('^')?.strip_suffix('$')?;
    (!inside.contains("(?") && !inside.contains('$')).then_some(portable)
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    schema.get("anyOf").and_then(Value::as_array).into_iter().flatten()
}

fn allows_null(schema: &Value) -> bool {
    let listed = schema
        .get("enum")
        .and_then(Value::as_array)
        .is_none_or(|values| values.contains(&Value::Null));
    (has_type(&schema["type"], "null") && listed) || branches(schema).any(allows_null)
}

fn is_required(object: &Value, key: &str) -> bool {
    object["required"].as_array().is_some_and(|keys| keys.iter().any(|required| required == key))
}

/// Makes every key required, as OpenAI's strict mode demands. Optional keys become nullable instead.
fn require_all(schema: &mut Value) {
    let optional = json!({"required": schema["required"]});
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        for (key, property) in properties.iter_mut() {
            require_all(property);
            if !is_required(&optional, key) && !allows_null(property) {
                *property = json!({"anyOf": [property.take(), {"type": "null"}]});
            }
        }
        schema["required"] =
            ordered::properties(schema).iter().map(|(key, _)| key.as_str()).collect();
    }
    schema.get_mut("items").into_iter().for_each(require_all);
    schema
        .get_mut("anyOf")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(require_all);
}

fn drop_stand_ins(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) if schema.get("items").is_some() => {
            items.iter_mut().for_each(|item| drop_stand_ins(item, &schema["items"]));
        }
        // Strict output has every key of its own branch, which tells the branches of a union apart.
        Value::Object(members)
            if members.keys().all(|key| schema["properties"].get(key).is_some()) =>
        {
            members.retain(|key, member| {
                let property = &schema["properties"][key];
                drop_stand_ins(member, property);
                !member.is_null() || is_required(schema, key) || allows_null(property)
            });
        }
        _ => branches(schema).for_each(|branch| drop_stand_ins(value, branch)),
    }
}

#[cfg(test)]
mod tests;
