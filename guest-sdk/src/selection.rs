//! Works on [handles](crate::sealed) without reading their text. Needs `text:select`.
//!
//! ```no_run
//! # use lazaret_guest::{Failure, selection::{items, reveal, select}};
//! # use serde_json::{Value, json};
//! # fn count_late(result: Value) -> Result<usize, Failure> {
//! let mut late = 0;
//! for order in items(&select(&result, "/orders")?)? {
//!     let is_late: bool = reveal(&select(&order, "/late")?, &json!({"type": "boolean"}))?;
//!     late += usize::from(is_late);
//! }
//! # Ok(late)
//! # }
//! ```
//!
//! Each function takes plain values too. What the run learns of untrusted text is counted in bits,
//! and past the agent's `revealed_bits` the run is tainted.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Failure;
use crate::failure::{decode, encode};
use crate::host::selection as host;

/// The part of a value at a JSON pointer. A part of a handle is a new handle.
pub fn select(value: &impl Serialize, pointer: &str) -> Result<Value, Failure> {
    decode(&host::select(&encode(value)?.to_string(), pointer)?)
}

/// The items of a list. For a handle, each item is a new handle.
pub fn items(value: &impl Serialize) -> Result<Vec<Value>, Failure> {
    decode(&host::items(&encode(value)?.to_string())?)
}

/// The value itself, if it fits a JSON Schema whose fields are all closed.
pub fn reveal<T: DeserializeOwned>(
    value: &impl Serialize,
    schema: &impl Serialize,
) -> Result<T, Failure> {
    decode(&host::reveal(&encode(value)?.to_string(), &encode(schema)?.to_string())?)
}
