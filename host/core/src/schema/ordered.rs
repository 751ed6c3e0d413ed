//! Keeps the order in which an author wrote a schema's properties.
//!
//! A model writes its answer in that order, so `reasoning` has to stay ahead of `action`. A
//! [`Value`] sorts its keys, and digests and results rely on that. So the order is stored in an
//! extra key next to each `properties`, and restored when the schema is serialized.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::json::{self, BadJson};

/// The extra key that lists the order of the neighbouring `properties`. Strict JSON refuses keys
/// with this prefix, so it cannot collide with user data.
pub const ORDER: &str = "$serde_json::private::order";

const PROPERTIES: &str = "properties";

/// JSON that holds schemas, with an [`ORDER`] key wherever their properties are not sorted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OrderedJson(pub Value);

impl OrderedJson {
    /// Parses strict JSON.
    pub fn parse(text: &str) -> Result<Self, BadJson> {
        let sorted = json::parse(text)?;
        Ok(serde_json::from_str(text).unwrap_or(Self(sorted)))
    }

    /// The plain value, without the order.
    pub fn to_value(&self) -> Value {
        without_order(&self.0)
    }
}

/// A schema's properties, in its author's order.
pub fn properties(schema: &Value) -> Vec<(&String, &Value)> {
    let properties = schema.get(PROPERTIES).and_then(Value::as_object);
    properties.map(|members| in_order(members, schema.get(ORDER))).unwrap_or_default()
}

/// Members that `names` does not list come last.
fn in_order<'a>(
    members: &'a Map<String, Value>,
    names: Option<&Value>,
) -> Vec<(&'a String, &'a Value)> {
    let mut members = Vec::from_iter(members.iter().filter(|(key, _)| *key != ORDER));
    if let Some(names) = names.and_then(Value::as_array) {
        let places: BTreeMap<_, _> =
            names.iter().filter_map(Value::as_str).zip(0_usize..).collect();
        members.sort_by_key(|(key, _)| places.get(key.as_str()).copied().unwrap_or(usize::MAX));
    }
    members
}

fn without_order(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_order).collect(),
        Value::Object(members) => (members.iter().filter(|(key, _)| *key != ORDER))
            .map(|(key, member)| (key.clone(), without_order(member)))
            .collect(),
        scalar => scalar.clone(),
    }
}

impl fmt::Display for OrderedJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for OrderedJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Writer { value: &self.0, names: None }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OrderedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reader { names: None }.deserialize(deserializer).map(Self)
    }
}

struct Writer<'a> {
    value: &'a Value,
    /// The key order, if `value` is a `properties` object.
    names: Option<&'a Value>,
}

impl Serialize for Writer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Array(items) => {
                serializer.collect_seq(items.iter().map(|value| Self { value, names: None }))
            }
            Value::Object(members) => serializer.collect_map(
                in_order(members, self.names).into_iter().map(|(key, value)| {
                    let names = members.get(ORDER).filter(|_| key == PROPERTIES);
                    (key, Self { value, names })
                }),
            ),
            scalar => scalar.serialize(serializer),
        }
    }
}

struct Reader<'a> {
    /// Receives the keys in order, if the value being read is a `properties` object.
    names: Option<&'a mut Vec<String>>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    crate::json::visit_scalars!(visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Reader { names: None }).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            // A property can itself be named `properties`.
            let is_keyword = key == PROPERTIES && self.names.is_none();
            let mut names = Vec::new();
            let value =
                members.next_value_seed(Reader { names: is_keyword.then_some(&mut names) })?;
            if !names.is_sorted() {
                object.insert(ORDER.to_owned(), names.into());
            }
            self.names.iter_mut().for_each(|own| own.push(key.clone()));
            object.insert(key, value);
        }
        object.sort_keys();
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_come_back_as_written_and_the_plain_value_is_sorted() {
        let text = r#"{"items":[{"properties":{"why":true,"properties":{"properties":{"z":1.5,"a":null}},"act":{"properties":{"a":{},"z":"x"}}}}]}"#;
        let ordered = OrderedJson::parse(text).unwrap();
        assert_eq!(ordered.to_string(), text);
        assert_eq!(ordered.to_value(), json::parse(text).unwrap());
        let names = properties(ordered.0.pointer("/items/0").unwrap()).into_iter().map(|it| it.0);
        assert_eq!(Vec::from_iter(names), ["why", "properties", "act"]);
    }

    #[test]
    fn nobody_else_can_write_the_order() {
        assert!(OrderedJson::parse(&format!(r#"{{"{ORDER}": []}}"#)).is_err());
    }
}
