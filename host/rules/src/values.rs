//! Converts between JSON and CEL's values.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use serde_json::Value;

/// JSON does not tell `20` from `20.0`, so both are `Whole`.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Whole(i64),
    Other(f64),
}

impl Number {
    pub(crate) fn of(number: f64) -> Self {
        const EXACT_UP_TO: f64 = (1_u64 << 53) as f64;
        let is_whole = number.fract() == 0.0 && number.abs() <= EXACT_UP_TO;
        if is_whole { Self::Whole(number as i64) } else { Self::Other(number) }
    }

    pub(crate) fn as_f64(self) -> f64 {
        match self {
            Self::Whole(number) => number as f64,
            Self::Other(number) => number,
        }
    }

    pub(crate) fn into_val<'v>(self) -> Box<dyn Val + 'v> {
        match self {
            Self::Whole(number) => Box::new(CelInt::from(number)),
            Self::Other(number) => Box::new(CelDouble::from(number)),
        }
    }
}

/// Strings are borrowed, not copied.
pub(crate) fn from_json(value: &Value) -> Box<dyn Val + '_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(truth) => Box::new(CelBool::from(*truth)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(whole), _) => Number::Whole(whole).into_val(),
            (None, Some(large)) => Box::new(CelUInt::from(large)),
            (None, None) => Number::of(number.as_f64().unwrap_or(f64::NAN)).into_val(),
        },
        Value::String(text) => string(text),
        Value::Array(items) => list(items),
        Value::Object(members) => {
            map(members.iter().map(|(key, it)| (key.as_str(), from_json(it))))
        }
    }
}

pub(crate) fn string(text: &str) -> Box<dyn Val + '_> {
    Box::new(CelString::from(text))
}

pub(crate) fn list<'v>(items: impl IntoIterator<Item = &'v Value>) -> Box<dyn Val + 'v> {
    Box::new(CelList::from(Vec::from_iter(items.into_iter().map(from_json))))
}

pub(crate) fn map<'v>(
    members: impl Iterator<Item = (&'v str, Box<dyn Val + 'v>)>,
) -> Box<dyn Val + 'v> {
    let members: HashMap<_, _> = members.map(|(key, it)| (CelMapKey::from(key), it)).collect();
    Box::new(CelMap::from(members))
}

/// No rule or quota can use a list or a map as its value, so these become null.
pub(crate) fn to_scalar(value: cel::Value) -> Value {
    match value {
        cel::Value::Bool(truth) => truth.into(),
        cel::Value::Int(number) => number.into(),
        cel::Value::UInt(number) => number.into(),
        cel::Value::Float(number) => number.into(),
        cel::Value::String(text) => text.as_str().into(),
        _ => Value::Null,
    }
}
