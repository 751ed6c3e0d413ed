//! Where two JSON values differ.

use std::collections::BTreeSet;

use lazaret_core::json;
use lazaret_core::text::excerpt;
use serde_json::Value;

/// Returns one line for each difference. `None` stands for a missing value.
pub(super) fn differences(
    place: &str,
    expected: Option<&Value>,
    found: Option<&Value>,
) -> Vec<String> {
    let inner = |key: &dyn std::fmt::Display, expected, found| {
        differences(&format!("{place}/{key}"), expected, found)
    };
    match (expected, found) {
        (Some(Value::Object(expected)), Some(Value::Object(found))) => {
            let keys: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
            keys.into_iter().flat_map(|key| inner(key, expected.get(key), found.get(key))).collect()
        }
        (Some(Value::Array(expected)), Some(Value::Array(found))) => {
            (0..expected.len().max(found.len()))
                .flat_map(|index| inner(&index, expected.get(index), found.get(index)))
                .collect()
        }
        // Compare canonical forms, so that 2 equals 2.0.
        _ if expected.map(json::canonical) == found.map(json::canonical) => Vec::new(),
        _ => {
            let [expected, found] = [expected, found]
                .map(|it| it.map_or("nothing".to_owned(), |it| excerpt(&it.to_string())));
            vec![format!("{}: expected {expected}, found {found}", excerpt(place))]
        }
    }
}
