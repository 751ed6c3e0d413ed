//! The strict JSON parser, which every guest's output goes through.

use lazaret_core::{OrderedJson, json};
use serde_json::Value;

use crate::{project_file, project_files};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = project_files("tests/released/0.1/desk/schemas");
    seeds.push(project_file("tests/released/0.1/desk/expected.json"));
    seeds.push(br#"[null, -0, 1.0, 1e2, 18446744073709551615, "\ud83d\ude00\n", {"": []}]"#.into());
    seeds
}

pub(crate) fn check(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    let parsed = json::parse(text);
    assert_eq!(OrderedJson::parse(text).is_ok(), parsed.is_ok(), "the two parsers disagree");
    let Ok(value) = parsed else { return };
    assert_eq!(serde_json::from_str::<Value>(text).unwrap(), value);
    // The caller gets the value written out again, which must be the value that was checked.
    assert_eq!(json::parse(&value.to_string()).unwrap(), value);
    let canonical = json::canonical(&value);
    assert_eq!(json::canonical(&json::parse(&canonical).unwrap()), canonical);
}
