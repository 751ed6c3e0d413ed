//! The three operations on handles, as tools.

use lazaret_guest::model::Request;
use lazaret_guest::selection::{items, reveal, select};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{Kit, Pending, with_arguments};

const SELECT: &str = "select";
const ITEMS: &str = "items";
const REVEAL: &str = "reveal";

/// The kit of the `selection` import.
pub(crate) struct Selection;

#[derive(Deserialize, JsonSchema)]
struct Select {
    /// A handle.
    #[schemars(with = "String")]
    value: Value,
    /// A JSON pointer, such as /orders/0/note.
    pointer: String,
}

#[derive(Deserialize, JsonSchema)]
struct Items {
    /// A handle.
    #[schemars(with = "String")]
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
struct Reveal {
    /// A handle.
    #[schemars(with = "String")]
    value: Value,
    /// A JSON Schema, as JSON text.
    // A provider's strict mode cannot describe an object with any keys.
    #[schemars(with = "String")]
    schema: Value,
}

impl Kit for Selection {
    fn offer(&mut self, request: &Request) -> Vec<String> {
        request.tool::<Select>(SELECT, "Gives a handle to one part of what a handle stands for.");
        request.tool::<Items>(ITEMS, "Gives a handle to each item of the list behind a handle.");
        request.tool::<Reveal>(
            REVEAL,
            "Shows you the value behind a handle, if it fits a schema that allows few values: a boolean, an enum, \
             a number with a minimum and a maximum, a date, or a short pattern. Reveal only what you must.",
        );
        [SELECT, ITEMS, REVEAL].map(str::to_owned).into()
    }

    fn finish(&mut self, turn: &mut [Pending]) {
        for Pending { call, result } in turn {
            *result = Some(match call.name.as_str() {
                SELECT => with_arguments(call, |it: Select| select(&it.value, &it.pointer)),
                ITEMS => with_arguments(call, |it: Items| items(&it.value).map(Value::from)),
                REVEAL => with_arguments(call, |Reveal { value, schema }| {
                    let parsed = schema.as_str().and_then(|text| serde_json::from_str(text).ok());
                    reveal(&value, &parsed.unwrap_or(schema))
                }),
                _ => continue,
            });
        }
    }
}
