//! Text that the agent holds without reading.
//!
//! In an untainted run, each text field of a child's output or a tool's result is a handle: a string
//! that starts with `$sealed:`. Put it, whole, in a child's input, in a tool argument that takes one
//! or in your own output, and the host puts the text in its place.

use serde::de::DeserializeOwned;

use crate::failure::decode;
use crate::{Failure, host};

/// Whether a string has the form of a handle.
pub fn is_handle(text: &str) -> bool {
    text.starts_with("$sealed:")
}

/// What a handle stands for. Needs `text:unseal`, and taints the run.
pub fn unseal<T: DeserializeOwned>(handle: &str) -> Result<T, Failure> {
    decode(&host::sealed::unseal(handle)?)
}
