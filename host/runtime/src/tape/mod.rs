//! All that crossed one sandbox's boundary. A guest is deterministic, so that decides all that it does.

mod playback;
mod recorder;
mod wire;

use lazaret_core::outcome::Failure;
use lazaret_core::taint::Provenance;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmtime::Trap;

use crate::Sha;

pub(crate) use self::playback::{Playback, PlaybackResult, Tape};
pub(crate) use self::recorder::Recorder;
pub(crate) use self::wire::{Bytes, Wire, as_record};

/// Larger arguments are kept as their digest.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// What a sandbox began with.
#[derive(Serialize, Deserialize)]
pub(crate) struct TapeStart {
    pub(crate) engine: String,
    /// The run's name.
    pub(crate) name: String,
    pub(crate) component: Sha,
    pub(crate) component_name: String,
    pub(crate) imports: Vec<String>,
    pub(crate) input: String,
    pub(crate) documents: Vec<(String, Bytes)>,
    /// The operator's schemas for its output.
    pub(crate) schemas: Vec<Value>,
    pub(crate) fuel: u64,
    pub(crate) memory: u64,
    pub(crate) largest_argument: u64,
    /// Of what the run had read by then.
    provenance: Provenance,
}

/// A call by the guest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GuestCall {
    /// Such as `tools/[method]call.wait`.
    pub(crate) function: String,
    pub(crate) arguments: Value,
}

/// A call that the guest got a reply to.
#[derive(Serialize, Deserialize)]
pub(crate) struct Exchange {
    asked: GuestCall,
    reply: Value,
    /// What the host charged for it.
    debit: u64,
    /// What the guest then had to go on with.
    fuel: u64,
    /// Of all that the run had read, if the reply added to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provenance: Option<Provenance>,
}

/// How a sandbox ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct TapeEnd {
    exchanges: u64,
    pub(crate) ending: GuestExit,
    /// All that it burnt.
    pub(crate) fuel: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GuestExit {
    Returned(String),
    Failed(String),
    Crashed(String),
    /// The host ended it in a call, having charged this much for that.
    StoppedIn(GuestCall, u64),
    /// A deadline or a cancellation fell while it computed.
    Cut,
}

/// Fuel counts and the reach of a stack can differ from one version to another.
pub(crate) fn engine() -> String {
    format!("wasmtime {}", wasmtime_environ::VERSION)
}

impl GuestCall {
    fn new(function: &str, arguments: &impl Wire) -> Self {
        let mut arguments = arguments.to_json();
        if arguments.to_string().len() > MAX_ARGUMENT_BYTES {
            arguments = format!("sha256:{}", Sha::of_json(&arguments)).into();
        }
        Self { function: function.to_owned(), arguments }
    }
}

impl GuestExit {
    fn of(returned: &wasmtime::Result<Result<String, String>>) -> Self {
        match returned {
            Ok(Ok(output)) => Self::Returned(output.clone()),
            Ok(Err(code)) => Self::Failed(code.clone()),
            Err(error) => Self::Crashed(
                match (error.downcast_ref::<Failure>(), error.downcast_ref::<Trap>()) {
                    (Some(failure), _) => failure.code.to_string(),
                    (_, Some(trap)) => format!("{trap:?}"),
                    _ => "broke the contract".to_owned(),
                },
            ),
        }
    }
}
