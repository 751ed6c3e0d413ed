//! The kernel's backends for models, tools and folders, and the config tables that define them.
//!
//! Nothing here decides whether a call is allowed: an agent's request is sent only with the kernel's `Permit`.
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only Lazaret's own crates use it")]

mod folder;
pub mod http;
mod model;
mod reviewed;
mod table_values;
mod tool;

pub use self::folder::Folder;
pub use self::model::{Api, Endpoint, Model, ModelConnection, ModelTable, Reply};
pub use self::reviewed::{readable, reviewed_rules, schema_text, unless_empty, without_secrets};
pub use self::table_values::{SchemaKey, as_json, refuse_keys};
pub use self::tool::{Call, Fault, Server, ServerTable, Servers, Tool, ToolTable, are_pinned_by};
