//! Lazaret's fronts: HTTP, MCP, and workers on NATS JetStream.
//!
//! Each turns a request into a [`Spec`] and some documents, and runs that as `lazaret run` would.
//! This crate serves the `lazaret` command, and is no stable API.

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

use lazaret::Hashing;

pub use self::budget::Budget;
pub use self::service::{Service, Setup};
pub use self::settings::Settings;
pub use self::spec::{Component, Spec, Upload};

/// Each part is preceded by its length, so no two lists have the same digest.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut all = Hashing::default();
    for part in parts {
        all.add(&(part.len() as u64).to_le_bytes());
        all.add(part);
    }
    all.finish().0
}
