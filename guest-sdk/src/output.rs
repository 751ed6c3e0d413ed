use std::io;

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::Serialize;
use serde_json::Value;

use crate::{Failure, field_order};

/// What an agent may return: any `Serialize + JsonSchema` type, or [`RawJson`].
pub trait Output {
    #[doc(hidden)]
    fn schema() -> Option<Value>;
    #[doc(hidden)]
    fn into_json(self) -> Result<String, Failure>;
}

impl<T: Serialize + JsonSchema> Output for T {
    fn schema() -> Option<Value> {
        Some(writable_schema::<T>())
    }

    fn into_json(self) -> Result<String, Failure> {
        // A buffer that doubles can take three times its text, so a large answer is measured first.
        let mut json = Measured { kept: Vec::with_capacity(2 << 10), length: 0, room: 1 << 20 };
        let mut written = serde_json::to_writer(&mut json, &self);
        if json.length > json.room {
            json = Measured { kept: Vec::with_capacity(json.length), length: 0, room: usize::MAX };
            written = serde_json::to_writer(&mut json, &self);
        }
        written
            .ok()
            .and_then(|()| String::from_utf8(json.kept).ok())
            .ok_or_else(|| Failure::new("guest_failed"))
    }
}

/// Counts what is written, and keeps it while there is room.
struct Measured {
    kept: Vec<u8>,
    length: usize,
    room: usize,
}

impl io::Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length <= self.room {
            self.kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).map(drop)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// JSON text, for an agent whose output schema is the operator's to supply with `--schema`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RawJson(pub String);

impl Output for RawJson {
    fn schema() -> Option<Value> {
        None
    }

    fn into_json(self) -> Result<String, Failure> {
        Ok(self.0)
    }
}

/// The schema of a value that the agent reads.
pub(crate) fn readable_schema<T: JsonSchema>() -> Value {
    schema_of::<T>(SchemaSettings::draft2020_12())
}

/// The schema of a value that the agent writes.
pub(crate) fn writable_schema<T: JsonSchema>() -> Value {
    schema_of::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// The schema of a value that a model writes for the agent.
pub(crate) fn schema_for_a_model<T: JsonSchema>() -> String {
    field_order::to_string(&readable_schema::<T>(), &writable_schema::<T>())
}

fn schema_of<T: JsonSchema>(settings: SchemaSettings) -> Value {
    // Inlined, a struct inside a tagged enum is one object with its tag, and can be closed.
    let settings = settings.with(|settings| settings.inline_subschemas = true);
    let mut schema = settings
        .with_transform(RecursiveTransform(drop_number_format))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    close_structs(&mut schema, false);
    schema
}

/// Formats such as `uint32` are not JSON Schema's, and the host asserts formats.
fn drop_number_format(schema: &mut schemars::Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if ["int", "uint", "float", "double"].iter().any(|name| format.starts_with(name)) {
        schema.remove("format");
    }
}

/// A struct has no keys but its fields, and the schema should tell the host so.
///
/// A struct with a flattened enum spreads its keys over several subschemas, and stays open.
fn close_structs(schema: &mut Value, shares_keys: bool) {
    const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
    let Some(schema) = schema.as_object_mut() else { return };
    let has_fields = schema.contains_key("properties");
    let combines = COMBINATORS.iter().chain(&["$ref"]).any(|key| schema.contains_key(*key));
    if has_fields && !combines && !shares_keys && !schema.contains_key("patternProperties") {
        schema.entry("additionalProperties").or_insert(Value::Bool(false));
    }
    let all_of = schema.contains_key("allOf");
    for (keyword, value) in schema {
        let shared =
            COMBINATORS.contains(&keyword.as_str()) && (has_fields || shares_keys || all_of);
        match (keyword.as_str(), value) {
            ("properties" | "$defs", Value::Object(members)) => {
                members.values_mut().for_each(|member| close_structs(member, false));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(members)) => {
                members.iter_mut().for_each(|member| close_structs(member, shared));
            }
            ("items" | "additionalProperties", member) => close_structs(member, false),
            _ => {}
        }
    }
}
