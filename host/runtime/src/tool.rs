//! The tools that agents can be given.
//!
//! MCP servers and HTTP endpoints are declared in the config file. A Rust function is added here:
//!
//! ```
//! use lazaret::tool::{Effect, Fault, Tool};
//! use serde_json::json;
//!
//! let schema = r#"{"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}"#;
//! let find_order = Tool::function(Effect::Read, schema.parse()?, |call| async move {
//!     match call.arguments["order"].as_u64() {
//!         Some(55107) => Ok(json!({"state": "shipped"})),
//!         _ => Err(Fault::NotFound("there is no such order")),
//!     }
//! });
//! let config = lazaret::Config::default()
//!     .tool("find_order", find_order.description("Looks an order up."))
//!     .allow("tool:find_order")?
//!     .allow("effect:read")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use lazaret_backends::{Call, Fault, Tool};
pub use lazaret_core::bound::Bound;
pub use lazaret_core::capability::Effect;
pub use lazaret_core::quota::Period;
pub use lazaret_kernel::Approval;
pub use lazaret_rules::{Quota, Rule};
