//! Strict parsing of untrusted JSON.
//!
//! Two parsers must never see different values in the same text, so what RFC 8259 leaves open is
//! refused: a repeated key, and a whole number that 64 bits cannot hold. Other numbers are doubles.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

/// How deeply arrays and objects may nest.
pub const MAX_DEPTH: usize = 100;

/// Why text is not strict JSON, and where. It quotes none of the text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadJson(String);

/// Parses one JSON value.
pub fn parse(text: &str) -> Result<Value, BadJson> {
    let saw_large_number = Cell::new(false);
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = Strict { depth: 0, saw_large_number: &saw_large_number }.deserialize(&mut parser);
    let value = parsed
        .and_then(|value| parser.end().map(|()| value))
        .map_err(|error| BadJson(error.to_string()))?;
    if saw_large_number.get() && has_oversized_integer(text) {
        return Err(BadJson(
            "a whole number does not fit in 64 bits; write it as a string".to_owned(),
        ));
    }
    Ok(value)
}

/// The canonical form of a value, for hashing and comparing: no white space, keys sorted by code
/// point, and whole numbers without a fraction.
pub fn canonical(value: &Value) -> String {
    let mut value = normalize_numbers(value);
    // Another crate may enable serde_json's `preserve_order`, so sort explicitly.
    value.sort_all_objects();
    value.to_string()
}

/// Above this, an `f64` cannot represent every integer.
pub(crate) const EXACT_UP_TO: f64 = (1_u64 << 53) as f64;

/// A copy in which whole numbers have no fraction.
pub(crate) fn normalize_numbers(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() <= EXACT_UP_TO)
            .map_or_else(|| value.clone(), |whole| (whole as i64).into()),
        Value::Array(items) => items.iter().map(normalize_numbers).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), normalize_numbers(member))).collect()
        }
        _ => value.clone(),
    }
}

/// The keys and indexes in a JSON pointer, unescaped.
pub fn pointer_steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// A `deserialize_with` helper that reads an explicit `null` as `Some(Value::Null)` instead of `None`.
pub fn even_if_null<'de, D: de::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    de::Deserialize::deserialize(field).map(Some)
}

/// Roughly the bytes of memory that a parsed value takes.
pub fn footprint(value: &Value) -> usize {
    const ONE_MAP_NODE: usize = 600;
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(footprint).fold(0, usize::saturating_add),
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| footprint(member).saturating_add(key.len()))
            .fold(ONE_MAP_NODE, usize::saturating_add),
        _ => 0,
    };
    inside.saturating_add(size_of::<Value>())
}

/// Whether valid JSON has an integer that does not fit in 64 bits. This scans the text, because the
/// parser turns both `1e30` and a thirty-digit integer into a double.
fn has_oversized_integer(json: &str) -> bool {
    let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = unescaped.split('"').step_by(2);
    let mut words =
        outside_strings.flat_map(|text| text.split([',', ':', '[', ']', '{', '}']).map(str::trim));
    words.any(|word| {
        let digits = word.strip_prefix('-').unwrap_or(word);
        let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_integer && word.parse::<i64>().is_err() && word.parse::<u64>().is_err()
    })
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    saw_large_number: &'a Cell<bool>,
}

impl Strict<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        match self.depth {
            MAX_DEPTH.. => Err(E::custom(format_args!("nested more than {MAX_DEPTH} deep"))),
            depth => Ok(Self { depth: depth.saturating_add(1), ..self }),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}
pub(crate) use visit_scalars;

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    visit_scalars!(visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_str: &str);

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.abs() >= i64::MAX as f64 {
            self.saw_large_number.set(true);
        }
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut array = Vec::new();
        while let Some(item) = items.next_element_seed(inner)? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut object = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            // serde_json treats these keys specially under features that any crate in the build can enable.
            if key.starts_with("$serde_json::private::") {
                return Err(de::Error::custom("a reserved key"));
            }
            match object.entry(key) {
                Entry::Vacant(entry) => entry.insert(members.next_value_seed(inner)?),
                Entry::Occupied(_) => return Err(de::Error::custom("a duplicate key")),
            };
        }
        // Sort the keys, since their order could carry information that no schema restricts.
        object.sort_keys();
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_values_have_one_canonical_spelling() {
        let value = parse(r#"{ "b": [1.0, -0.0, 2.5e0, 1e2], "a": {"\u00e9": "x", "Z": null} }"#);
        assert_eq!(canonical(&value.unwrap()), r#"{"a":{"Z":null,"é":"x"},"b":[1,0,2.5,100]}"#);
    }

    fn refusal(text: &str) -> String {
        parse(text).unwrap_err().to_string()
    }

    #[test]
    fn refuses_a_repeated_key_however_it_is_spelled() {
        assert_eq!(refusal(r#"{"secret":1,"secret":2}"#), "a duplicate key at line 1 column 20");
        assert!(refusal(r#"[{"x":{"a":1,"\u0061":1}}]"#).starts_with("a duplicate key"));
    }

    #[test]
    fn refuses_what_is_not_one_plain_value() {
        for text in
            ["", "{} {}", "[1,]", "NaN", "1e999", r#""\ud800""#, "\u{feff}{}", "{'a':1}", "01"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(
            refusal(r#"{"$serde_json::private::RawValue":"[]"}"#).starts_with("a reserved key")
        );
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(&nested(MAX_DEPTH)).is_ok());
        assert!(refusal(&nested(MAX_DEPTH + 1)).starts_with("nested more than 100 deep"));
    }

    #[test]
    fn a_whole_number_keeps_its_digits_or_is_refused() {
        assert_eq!(
            parse("[18446744073709551615, -9223372036854775808]"),
            Ok(json!([u64::MAX, i64::MIN]))
        );
        for text in ["18446744073709551616", r#"{"a\\":["\"", -9223372036854775809 ]}"#] {
            assert!(refusal(text).contains("64 bits"), "{text}");
        }
        let digits_in_a_string = r#"[1e30, "\" 99999999999999999999999, \\", 0.1]"#;
        assert_eq!(
            parse(digits_in_a_string),
            Ok(json!([1e30, "\" 99999999999999999999999, \\", 0.1]))
        );
    }
}
