//! Tapes: recordings of a sandbox's input, import calls and result, used for resume and replay.

mod playback;
mod recorder;

use lazaret_core::Failure;
use lazaret_engine::Sha;
use wasmtime::Trap;

pub(crate) use self::playback::Playback;
pub use self::playback::{PlaybackResult, Tape};
pub(crate) use self::recorder::Recorder;
use crate::store::{GuestCall, GuestExit, Wire};

/// Larger arguments are kept as their digest.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// The Wasmtime version, stored on each tape because fuel counts and stack depth can vary by version.
pub fn engine_version() -> String {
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
