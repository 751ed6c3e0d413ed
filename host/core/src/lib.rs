//! The rules that Lazaret enforces, as pure code.
//!
//! Nothing here touches WebAssembly, a clock, a thread or a file, so each rule can be read and
//! tested alone. Programs embed Lazaret through the `lazaret` crate; this one is not a stable API.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

pub mod bound;
pub mod capability;
pub mod family;
pub mod json;
pub mod json_line;
pub mod ledger;
pub mod limits;
pub mod manifest;
pub mod outcome;
pub mod schema;
pub mod scope;
pub mod shares;
pub mod spend_limit;
pub mod taint;
pub mod text;
pub mod units;
