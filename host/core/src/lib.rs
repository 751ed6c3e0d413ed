//! The rules that Lazaret enforces, as pure code.
//!
//! Nothing here touches WebAssembly, a clock, a thread or a file, so each rule can be read and
//! tested alone. Programs embed Lazaret through the `lazaret` crate; this one is not a stable API.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

pub mod bound;
pub mod capability;
mod error;
pub mod family;
pub mod json;
pub mod json_line;
pub mod ledger;
pub mod limits;
pub mod manifest;
mod mutex;
mod origin;
pub mod outcome;
mod pixels;
pub mod plan;
pub mod quota;
pub mod reply;
pub mod revealed;
pub mod rule;
pub mod schema;
pub mod scope;
pub mod sender;
mod setting;
pub mod shares;
pub mod spend_limit;
pub mod taint;
pub mod text;
pub mod units;

pub use self::capability::{Capability, Effect, Kind};
pub use self::error::{Error, ErrorKind};
pub use self::ledger::{Budget, Spend};
pub use self::limits::{Limits, StatedLimits};
pub use self::mutex::lock;
pub use self::outcome::{Answer, Caveat, Code, Failure, Outcome, Quote, Status};
pub use self::pixels::{Pixels, Recognized};
pub use self::schema::{OrderedJson, Rejection, Schema};
pub use self::scope::{Ask, Marking, Scope};
pub use self::setting::Setting;
pub use self::spend_limit::Cost;
pub use self::taint::{Provenance, Taint};
pub use self::text::{Escaped, excerpt, listed, suggestion};
pub use self::units::{Count, Size, Timeout, Usd};
