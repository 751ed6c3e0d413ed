//! Lazaret's servers: HTTP, MCP, and workers on NATS JetStream.
//!
//! Each turns a request into a [`Spec`] and some documents, and runs them as `lazaret run` would.
//! This crate exists for the `lazaret` command. Its API is not stable.

mod budget;
pub mod http;
pub mod mcp;
mod metrics;
pub mod nats;
mod refusal;
mod results;
mod service;
mod settings;
mod spec;
mod tenant;
pub mod watch;
pub mod wording;

use lazaret::Hashing;

pub use self::budget::Budget;
pub use self::service::{Service, Setup};
pub use self::settings::{Front, Settings};
pub use self::spec::{Component, Spec, Upload};

/// Hashes a list of parts. Each is prefixed with its length, so different lists have different digests.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut all = Hashing::default();
    for part in parts {
        all.add(&(part.len() as u64).to_le_bytes());
        all.add(part);
    }
    all.finish().0
}
