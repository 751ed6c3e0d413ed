//! Write a Lazaret agent as one typed function.
//!
//! ```
//! use lazaret_guest::{Document, Failure, agent};
//! use schemars::JsonSchema;
//! use serde::Serialize;
//!
//! #[derive(Serialize, JsonSchema)]
//! struct Size {
//!     words: usize,
//! }
//!
//! /// Counts the words of a message.
//! #[agent(failures = ["no_text"])]
//! fn count_words(mail: Document) -> Result<Size, Failure> {
//!     match mail.text.split_whitespace().count() {
//!         0 => Err(Failure::new("no_text")),
//!         words => Ok(Size { words }),
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! `lazaret build` turns the crate into a component that carries its manifest and imports only
//! what the function calls: [`model`], [`tools`], [`files`], [`children`], [`sealed`],
//! [`selection`], [`log`], [`now`] or [`random_bytes`].

pub mod children;
mod content;
mod document;
mod entry;
mod failure;
mod field_order;
pub mod files;
pub mod model;
mod output;
pub mod sealed;
pub mod selection;
pub mod tools;

use std::time::{Duration, SystemTime};

pub use content::{Content, File, Sealed};
pub use document::{Address, Attachment, Document, Link, Notice, Picture};
pub use failure::Failure;
pub use lazaret_guest_macros::agent;
pub use output::{Output, RawJson};

use __private::bindings::lazaret::agent as host;

/// Writes one line for the operator. Needs the `log` capability.
pub fn log(line: &str) {
    host::log::write(line);
}

/// The time of day, to the millisecond. Needs the `clock` capability.
///
/// [`SystemTime::now`] is frozen inside an agent.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(host::clock::now())
}

/// Unpredictable bytes. Needs the `random` capability.
///
/// Every other source of randomness inside an agent is a fixed stream.
pub fn random_bytes(count: u32) -> Vec<u8> {
    host::random::bytes(count)
}

/// What `#[agent]` expands to. Not for direct use.
#[doc(hidden)]
pub mod __private {
    pub use crate::entry::{Declaration, NoInput, describe, run};

    pub mod bindings {
        wit_bindgen::generate!({
            path: "../wit",
            world: "guest",
            pub_export_macro: true,
            default_bindings_module: "::lazaret_guest::__private::bindings",
        });
    }
}
