//! Describes the values that a schema allows, well enough to lay out a table or to make an example.
//!
//! It looks through `$ref` and through "this or null". Nothing here decides whether a value is valid.

use serde_json::Value;

use super::Schema;
use super::ordered::properties;

/// A schema can refer to itself, so a shape below this depth is unknown.
const MAX_DEPTH: u8 = 6;
const MAX_REFERENCES: usize = 16;

/// One place in a schema.
#[derive(Debug, Clone, Copy)]
pub struct Shape<'a> {
    root: &'a Value,
    pub(super) node: &'a Value,
    depth: u8,
}

impl<'a> Shape<'a> {
    /// The shape of the whole value. Without a schema, nothing is known of it.
    pub fn of(schema: Option<&'a Schema>) -> Self {
        let root = schema.map_or(&Value::Null, |it| &it.as_ordered().0);
        Self { root, node: root, depth: 0 }.inner(root)
    }

    fn inner(self, mut node: &'a Value) -> Self {
        for _ in 0..MAX_REFERENCES {
            let target =
                node["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
            let options =
                ["allOf", "anyOf", "oneOf"].iter().filter_map(|key| node[key].as_array()).flatten();
            let options = Vec::from_iter(options.filter(|it| it["type"] != "null"));
            match (target, &options[..]) {
                _ if node.get("properties").is_some() => break,
                (Some(next), _) | (None, &[next]) => node = next,
                _ => break,
            }
        }
        let node = if self.depth < MAX_DEPTH { node } else { &Value::Null };
        Self { node, depth: self.depth.saturating_add(1), ..self }
    }

    /// Its named members, in the author's order.
    pub fn properties(self) -> Vec<(&'a str, Self)> {
        properties(self.node).into_iter().map(|(key, it)| (key.as_str(), self.inner(it))).collect()
    }

    /// The shape of one member, which is unknown if the schema does not name it.
    pub fn member(self, key: &str) -> Self {
        self.inner(self.node["properties"].get(key).unwrap_or(&Value::Null))
    }

    /// The shape of a list's items.
    pub fn items(self) -> Self {
        self.inner(&self.node["items"])
    }

    /// Whether `type` names this.
    pub fn is(self, kind: &str) -> bool {
        let types = &self.node["type"];
        types == kind || types.as_array().is_some_and(|all| all.iter().any(|it| it == kind))
    }

    /// Whether it is a list.
    pub fn is_list(self) -> bool {
        self.is("array") || self.node.get("items").is_some()
    }

    /// Whether it is a day, written as `2026-03-04`.
    pub fn is_date(self) -> bool {
        let pattern = self.node["pattern"].as_str().unwrap_or_default().replace("\\d", "[0-9]");
        self.node["format"] == "date" || pattern == "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
    }

    /// Whether it is an object with no members but its named ones.
    pub fn is_closed(self) -> bool {
        self.is("object")
            && self.node["additionalProperties"] == false
            && self.node.get("patternProperties").is_none()
    }

    /// Whether the schema says nothing of its type.
    pub fn is_unknown(self) -> bool {
        self.choices().is_empty()
            && ["type", "properties", "items"].iter().all(|key| self.node.get(key).is_none())
    }

    /// The values of an enum. Anything else has none.
    pub fn choices(self) -> Vec<&'a Value> {
        let own = |node: &'a Value| {
            Vec::from_iter(node["enum"].as_array().into_iter().flatten().chain(node.get("const")))
        };
        let options =
            ["anyOf", "oneOf"].iter().filter_map(|key| self.node[key].as_array()).flatten();
        let options = Vec::from_iter(options.filter(|it| it["type"] != "null").map(own));
        match options.is_empty() || options.iter().any(Vec::is_empty) {
            true => own(self.node),
            false => options.concat(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_looks_through_references_and_null_and_ends_in_a_schema_that_holds_itself() {
        let schema: Schema = r##"{"properties": {
            "when": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
            "kind": {"$ref": "#/$defs/kind"}, "amount": {"type": "number"}, "next": {"$ref": "#"}},
            "$defs": {"kind": {"oneOf": [{"const": "a"}, {"enum": ["b", "c"]}]}}}"##
            .parse()
            .unwrap();
        let shape = Shape::of(Some(&schema));
        assert_eq!(
            Vec::from_iter(shape.properties().iter().map(|it| it.0)),
            ["when", "kind", "amount", "next"]
        );
        assert!(
            shape.member("next").member("when").is_date() && shape.member("other").is_unknown()
        );
        assert_eq!(json!(shape.member("kind").choices()), json!(["a", "b", "c"]));
        let example = shape.example(&json!({"amount": 20}));
        assert_eq!(
            json!([example["amount"], example["next"]["amount"], example["kind"]]),
            json!([20, 1, "a"])
        );
    }
}
