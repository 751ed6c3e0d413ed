//! All that crossed one sandbox's boundary. A guest is deterministic, so that decides all that it does.

use lazaret_core::Provenance;
use lazaret_engine::Sha;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Bytes;

/// What a sandbox began with.
#[derive(Serialize, Deserialize)]
pub struct TapeStart {
    pub engine: String,
    /// The run's name.
    pub name: String,
    pub component: Sha,
    pub component_name: String,
    pub(crate) imports: Vec<String>,
    pub(crate) input: String,
    pub documents: Vec<(String, Bytes)>,
    /// The operator's schemas for its output.
    pub schemas: Vec<Value>,
    pub(crate) fuel: u64,
    pub(crate) memory: u64,
    pub(crate) largest_argument: u64,
    /// Of what the run had read by then.
    pub(crate) provenance: Provenance,
}

/// A call by the guest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GuestCall {
    /// Such as `tools/[method]call.wait`.
    pub(crate) function: String,
    pub(crate) arguments: Value,
}

/// A call that the guest got a reply to.
#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub(crate) asked: GuestCall,
    pub(crate) reply: Value,
    /// What the host charged for it.
    pub(crate) debit: u64,
    /// What the guest then had to go on with.
    pub(crate) fuel: u64,
    /// Of all that the run had read, if the reply added to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) provenance: Option<Provenance>,
}

/// How a sandbox ended.
#[derive(Serialize, Deserialize)]
pub struct TapeEnd {
    pub(crate) exchanges: u64,
    pub(crate) ending: GuestExit,
    /// All that it burnt.
    pub fuel: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestExit {
    Returned(String),
    Failed(String),
    Crashed(String),
    /// The host ended it in a call, having charged this much for that.
    StoppedIn(GuestCall, u64),
    /// A deadline or a cancellation fell while it computed.
    Cut,
}
