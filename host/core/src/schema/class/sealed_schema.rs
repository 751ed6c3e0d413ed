//! The schema of a value once its text is sealed.

use serde_json::{Map, Value, json};

use super::{Classes, REST};

/// Keywords copied from the original. Every draft reads them alike, and sealing keeps closed values valid.
const KEPT: [&str; 5] = ["type", "enum", "const", "minimum", "maximum"];

/// Limits both the nesting depth and the number of subschemas visited for one field.
const MAX_STEPS: usize = 64;

struct SchemaBuilder<'a> {
    classes: &'a Classes,
    root: &'a Value,
    handle: &'a Value,
}

impl Classes {
    /// A schema that every result of [`seal`](Self::seal) fits, given that each handle fits `handle`.
    ///
    /// The allowed values and descriptions of closed fields come from `original`, which must be
    /// `true` or one of the schemas passed to [`Classes::new`].
    pub fn sealed_schema(&self, original: &Value, handle: &Value) -> Value {
        SchemaBuilder { classes: self, root: original, handle }.place(0, vec![original], MAX_STEPS)
    }
}

impl<'a> SchemaBuilder<'a> {
    /// Builds the sealed schema for one place. `originals` are the original subschemas that apply to it.
    fn place(&self, index: usize, originals: Vec<&'a Value>, depth: usize) -> Value {
        let Some(place) = self.classes.0.0.get(index).filter(|place| !place.is_demoted) else {
            return self.handle.clone();
        };
        let Some(depth) = depth.checked_sub(1) else { return json!({}) };
        let originals = self.with_references(originals);
        let mut closed = Map::new();
        if let Some(members) = &place.members {
            let member = |(key, (place, _)): (&String, &(usize, bool))| {
                let inner = originals.iter().filter_map(|it| it.get("properties")?.get(key));
                (key.clone(), self.place(*place, inner.collect(), depth))
            };
            let mut properties: Map<_, _> = members.named.iter().map(member).collect();
            if members.is_open || properties.contains_key(REST) {
                properties.insert(REST.to_owned(), self.handle.clone());
            }
            let required = members.named.iter().filter(|(_, (_, is_required))| *is_required);
            closed.insert("required".into(), required.map(|(key, _)| key.as_str()).collect());
            closed.insert("properties".into(), properties.into());
            closed.insert("additionalProperties".into(), false.into());
        }
        if let Some(items) = &place.items {
            let leading = items.leading.iter().map(|it| self.place(*it, Vec::new(), depth));
            closed.extend(
                (!items.leading.is_empty()).then(|| ("prefixItems".into(), leading.collect())),
            );
            let uniform = originals.iter().filter(|it| it.get("prefixItems").is_none());
            let inner = uniform.filter_map(|it| it.get("items")).collect();
            closed.extend(items.rest.map(|rest| ("items".into(), self.place(rest, inner, depth))));
        }
        let is_scalar = closed.is_empty();
        for original in originals.iter().rev() {
            let keywords = if is_scalar { &KEPT[..] } else { &KEPT[..1] };
            closed.extend(keywords.iter().filter_map(|key| kept(original, key)));
            let choices = ["oneOf", "anyOf"].into_iter().find_map(|key| original[key].as_array());
            let constants =
                choices.and_then(|all| all.iter().map(|it| it.get("const").cloned()).collect());
            closed.extend(
                constants.filter(|_| is_scalar).map(|all| ("enum".into(), Value::Array(all))),
            );
        }

        let is_all_text =
            is_scalar && !place.closes_strings && closed.get("type") == Some(&"string".into());
        let mut schema = match place.remedy {
            None => closed.into(),
            Some(_) if is_all_text => self.handle.clone(),
            Some(_) => json!({"anyOf": [self.handle, closed]}),
        };
        if let Some(description) = originals.iter().find_map(|it| it["description"].as_str())
            && !is_all_text
        {
            schema
                .as_object_mut()
                .into_iter()
                .for_each(|it| _ = it.insert("description".into(), description.into()));
        }
        schema
    }

    /// Follows `$ref` and `allOf`. Keywords next to a `$ref` are dropped, since some drafts ignore them.
    fn with_references(&self, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut found = Vec::new();
        for _ in 0..MAX_STEPS {
            let Some(schema) = pending.pop() else { break };
            // A nested `$id` changes the base that references resolve against, so skip that subschema.
            if schema.get("$id").is_some() && !std::ptr::eq(schema, self.root) {
                continue;
            }
            match schema["$ref"].as_str() {
                Some(target) => {
                    pending.extend(target.strip_prefix('#').and_then(|it| self.root.pointer(it)))
                }
                None => {
                    pending.extend(schema["allOf"].as_array().into_iter().flatten());
                    found.push(schema);
                }
            }
        }
        found
    }
}

fn kept(schema: &Value, key: &str) -> Option<(String, Value)> {
    Some((key.to_owned(), schema.get(key)?.clone()))
}
