//! Carries a plan's values to the child that `compute` starts, as JSON in which the host can open handles.
//!
//! Plain JSON would lose the order of a dict's keys, and the difference between a tuple and a list. So each
//! value but a number, a bool or None is a pair of a tag and its content.

use monty_types::MontyObject;
use serde_json::{Value, json};

use crate::values::to_python;

/// The key of the handle for the members that a schema does not name.
const REST: &str = "$rest";

/// The error is the name of a type that cannot be carried.
pub(crate) fn pack(value: &MontyObject) -> Result<Value, String> {
    let each = |items: &[MontyObject]| items.iter().map(pack).collect::<Result<Value, _>>();
    Ok(match value {
        MontyObject::None => Value::Null,
        MontyObject::Bool(it) => json!(it),
        MontyObject::Int(it) => json!(it),
        MontyObject::Float(it) if it.is_finite() => json!(it),
        MontyObject::Float(it) => json!(["float", it.to_string()]),
        // A handle becomes any JSON, and this tag keeps that from being read as other tags.
        MontyObject::String(text) => json!(["json", text]),
        MontyObject::List(items) => json!(["list", each(items)?]),
        MontyObject::Tuple(items) => json!(["tuple", each(items)?]),
        MontyObject::Set(items) => json!(["set", each(items)?]),
        MontyObject::FrozenSet(items) => json!(["frozenset", each(items)?]),
        MontyObject::Dict(pairs) => {
            let flat = pairs.iter().flat_map(|(key, it)| [pack(key), pack(it)]);
            json!(["dict", flat.collect::<Result<Value, _>>()?])
        }
        MontyObject::BigInt(_)
        | MontyObject::Bytes(_)
        | MontyObject::Date(_)
        | MontyObject::DateTime(_)
        | MontyObject::Time(_)
        | MontyObject::TimeDelta(_)
        | MontyObject::TimeZone(_) => json!(["object", value]),
        MontyObject::Repr(text) => return Err(text.clone()),
        other => return Err(format!("a {}", other.type_name())),
    })
}

pub(crate) fn unpack(value: &Value) -> MontyObject {
    let (Some(tag), content) = (value[0].as_str(), &value[1]) else { return to_python(value) };
    let items = || Vec::from_iter(content.as_array().into_iter().flatten().map(unpack));
    match tag {
        "list" => MontyObject::List(items()),
        "tuple" => MontyObject::Tuple(items()),
        "set" => MontyObject::Set(items()),
        "frozenset" => MontyObject::FrozenSet(items()),
        "dict" => {
            let (mut flat, mut pairs) = (items().into_iter(), Vec::new());
            while let Some(pair) = flat.next().zip(flat.next()) {
                match pair {
                    (MontyObject::String(key), MontyObject::Dict(rest)) if key == REST => {
                        pairs.extend(rest)
                    }
                    pair => pairs.push(pair),
                }
            }
            MontyObject::dict(pairs)
        }
        "float" => {
            MontyObject::Float(content.as_str().and_then(|it| it.parse().ok()).unwrap_or(f64::NAN))
        }
        "object" => serde::Deserialize::deserialize(content).unwrap_or(MontyObject::None),
        _ => to_python(content),
    }
}
