//! Writes a schema's properties in the order of its struct's fields, which is the order in which a
//! model then answers.
//!
//! Schemars sorts the properties. It keeps the fields' order in `required`, and the schema for
//! serialising a type requires every field that is not skipped.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// The text of `value`. `guide` has the same shape, with the schemas for serialising.
pub(crate) fn to_string(value: &Value, guide: &Value) -> String {
    serde_json::to_string(&InFieldOrder { value, guide, fields: &[] }).unwrap_or_default()
}

struct InFieldOrder<'a> {
    value: &'a Value,
    guide: &'a Value,
    /// The order of its keys, if it is a `properties`.
    fields: &'a [Value],
}

impl Serialize for InFieldOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { value, guide, fields } = *self;
        match value {
            Value::Array(items) => {
                let item = |(index, value)| Self { value, guide: &guide[index], fields: &[] };
                serializer.collect_seq(items.iter().enumerate().map(item))
            }
            Value::Object(members) => {
                let listed = fields.iter().filter_map(|it| members.get_key_value(it.as_str()?));
                let rest = members.iter().filter(|(key, _)| !fields.iter().any(|it| it == *key));
                serializer.collect_map(listed.chain(rest).map(|(key, value)| {
                    let fields = guide["required"].as_array().filter(|_| key == "properties");
                    (key, Self { value, guide: &guide[key], fields: fields.map_or(&[], |it| it) })
                }))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
