//! A tape records all that crossed one sandbox's boundary. Guests are deterministic, so it can be replayed.

use lazaret_core::Provenance;
use lazaret_engine::Sha;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Bytes;

/// A sandbox's initial state.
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
    /// The provenance of all that the run had read when the sandbox started.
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
    /// The fuel that the host charged for the call.
    pub(crate) debit: u64,
    /// The fuel that the guest had after the call.
    pub(crate) fuel: u64,
    /// The run's provenance after the reply, if the reply changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) provenance: Option<Provenance>,
}

/// How a sandbox ended.
#[derive(Serialize, Deserialize)]
pub struct TapeEnd {
    pub(crate) exchanges: u64,
    pub(crate) ending: GuestExit,
    /// The total fuel consumed.
    pub fuel: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestExit {
    Returned(String),
    Failed(String),
    Crashed(String),
    /// The host stopped the guest during this call, after charging this much fuel for it.
    StoppedIn(GuestCall, u64),
    /// A deadline or a cancellation stopped the guest while it was computing.
    Cut,
}
