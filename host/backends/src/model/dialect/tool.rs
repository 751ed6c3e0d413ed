//! A tool's schema in the form that every provider accepts: a plain object at the root.
//!
//! The host still checks each call against the original.

use std::collections::{BTreeMap, BTreeSet};

use lazaret_core::OrderedJson;
use lazaret_core::schema::ordered::{ORDER, properties};
use lazaret_kernel::OfferedTool;
use serde_json::{Map, Value, json};

use super::{MAX_DEPTH, enums, handles};
use crate::model::Api;

/// Providers refuse these at the root. The model is shown them in the description instead.
const NOT_AT_THE_ROOT: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const"];

/// References can multiply the work, so only this many are followed from the root.
const MAX_REFERENCES: usize = 64;

/// The keywords that hold a schema or a list of them, and those that hold a table of them.
const SUBSCHEMAS: [&str; 6] =
    ["items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"];
const TABLES: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

pub(crate) fn offered_schema(tool: &OfferedTool, api: Api) -> Value {
    let mut schema = tool_schema(&tool.input_schema);
    for argument in &tool.handle_arguments {
        schema["properties"].get_mut(argument).map(|property| handles::allow(property, api));
    }
    schema
}

pub(super) fn tool_schema(OrderedJson(original): &OrderedJson) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let mut merger =
        Merger { root: original, names: Vec::new(), forms: BTreeMap::new(), followed: 0 };
    let required = merger.merge(original, 0);

    let rules: Map<_, _> =
        NOT_AT_THE_ROOT.iter().filter_map(|key| root.remove_entry(*key)).collect();
    if !rules.is_empty() {
        let own = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let rules = OrderedJson(rules.into());
        let description = format!("{own} The arguments must also fit this JSON Schema: {rules}");
        root.insert("description".into(), description.trim().into());
    }
    root.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$ref" | "required"));
    root.insert("type".into(), "object".into());
    if !required.is_empty() {
        root.insert("required".into(), json!(required));
    }
    root.insert(ORDER.into(), json!(merger.names));
    let property =
        |(name, forms): (&str, BTreeMap<String, &Value>)| match Vec::from_iter(forms.into_values())
            [..]
        {
            [only] => (name.to_owned(), only.clone()),
            ref several => (name.to_owned(), json!({"anyOf": several})),
        };
    root.insert("properties".into(), merger.forms.into_iter().map(property).collect());

    let mut root = Value::Object(root);
    adapt(&mut root);
    root
}

/// Gathers the properties of the root, and of all that it combines or refers to.
struct Merger<'a> {
    root: &'a Value,
    /// In the order in which they first appear.
    names: Vec<&'a str>,
    /// Each property's distinct schemas, keyed by their JSON text.
    forms: BTreeMap<&'a str, BTreeMap<String, &'a Value>>,
    followed: usize,
}

impl<'a> Merger<'a> {
    /// Collects the properties of `schema`, and returns the names of those that are always required.
    fn merge(&mut self, schema: &'a Value, depth: usize) -> Vec<&'a str> {
        if depth > MAX_DEPTH {
            return Vec::new();
        }
        for (name, form) in properties(schema) {
            let forms = self.forms.entry(name).or_default();
            if forms.is_empty() {
                self.names.push(name);
            }
            forms.insert(form.to_string(), form);
        }
        let listed = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let mut required = Vec::from_iter(listed("required").filter_map(Value::as_str));
        required.extend(self.follow(schema, depth).unwrap_or_default());
        for part in listed("allOf") {
            required.extend(self.merge(part, depth + 1));
        }
        for union in ["anyOf", "oneOf"] {
            let branches = listed(union).map(|it| BTreeSet::from_iter(self.merge(it, depth + 1)));
            required.extend(branches.reduce(|all, next| &all & &next).unwrap_or_default());
        }
        let mut seen = BTreeSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }

    fn follow(&mut self, schema: &'a Value, depth: usize) -> Option<Vec<&'a str>> {
        let target = self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)?;
        self.followed += 1;
        (self.followed <= MAX_REFERENCES).then(|| self.merge(target, depth + 1))
    }
}

/// Splits each `enum`, and drops each reference to a part of the root that is gone.
fn adapt(schema: &mut Value) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(adapt),
        _ => return,
    };
    let target =
        keywords.get("$ref").and_then(|it| it.as_str()?.strip_prefix("#/")?.split('/').next());
    if target.is_some_and(|keyword| NOT_AT_THE_ROOT.contains(&keyword)) {
        keywords.remove("$ref");
    }
    for (keyword, value) in keywords.iter_mut() {
        match value {
            _ if SUBSCHEMAS.contains(&keyword.as_str()) => adapt(value),
            Value::Object(table) if TABLES.contains(&keyword.as_str()) => {
                table.values_mut().for_each(adapt)
            }
            _ => {}
        }
    }
    enums::split_by_type(keywords);
}
