//! Converts between JSON and the interpreter's values.

use monty_types::{DictPairs, MontyDate, MontyObject};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value;

pub(crate) fn to_python(value: &Value) -> MontyObject {
    match value {
        Value::Null => MontyObject::None,
        Value::Bool(it) => MontyObject::Bool(*it),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(small), _) => MontyObject::Int(small),
            (_, Some(large)) => MontyObject::BigInt(large.into()),
            _ => MontyObject::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => MontyObject::String(text.clone()),
        Value::Array(items) => MontyObject::List(items.iter().map(to_python).collect()),
        Value::Object(members) => MontyObject::Dict(
            (members.iter().map(|(key, it)| (MontyObject::String(key.clone()), to_python(it))))
                .collect(),
        ),
    }
}

/// Serialises a value as `json.dumps` would, with a dict's keys in order. A date becomes its ISO text.
pub(crate) struct Json<'a>(pub(crate) &'a MontyObject);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let members = |out: S, pairs: &DictPairs| {
            out.collect_map(pairs.iter().map(|(key, it)| (Json(key), Json(it))))
        };
        match self.0 {
            MontyObject::None => out.serialize_unit(),
            MontyObject::Bool(it) => out.serialize_bool(*it),
            MontyObject::Int(it) => out.serialize_i64(*it),
            MontyObject::BigInt(it) => match u64::try_from(it) {
                Ok(it) => out.serialize_u64(it),
                Err(_) => Err(Error::custom("an int of more than 64 bits cannot be JSON")),
            },
            MontyObject::Float(it) if it.is_finite() => out.serialize_f64(*it),
            MontyObject::Float(it) => Err(Error::custom(format_args!("{it} cannot be JSON"))),
            MontyObject::String(text) => out.serialize_str(text),
            MontyObject::List(items)
            | MontyObject::Tuple(items)
            | MontyObject::NamedTuple { values: items, .. } => {
                out.collect_seq(items.iter().map(Json))
            }
            MontyObject::Dict(pairs) => members(out, pairs),
            MontyObject::ClassInstance(instance) => members(out, &instance.attrs),
            MontyObject::Date(MontyDate { year, month, day }) => {
                out.collect_str(&format_args!("{year:04}-{month:02}-{day:02}"))
            }
            MontyObject::Repr(text) => Err(Error::custom(format_args!("{text} cannot be JSON"))),
            other => Err(Error::custom(format_args!("a {} cannot be JSON", other.type_name()))),
        }
    }
}
