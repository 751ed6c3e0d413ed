//! Tracks refused and failed writes, so that the result reports them whatever the agents claim.

use std::collections::BTreeMap;

use lazaret_core::{Caveat, Code, lock};

use super::Tree;
use crate::report::CallError;

/// A placeholder target for an invalid folder name. The agent wrote that name, so it is not echoed.
pub(crate) const SOME_FOLDER: &str = "files";

/// Attempts are numbered as they begin, so the order in which they end does not matter.
#[derive(Default)]
pub(super) struct WriteAttempts {
    count: u64,
    /// By target: the numbers of the latest attempt that failed, and of the latest that took effect.
    latest: BTreeMap<String, (u64, u64)>,
}

impl Tree {
    pub(crate) fn begin_write_attempt(&self) -> u64 {
        let mut attempts = lock(&self.write_attempts);
        attempts.count += 1;
        attempts.count
    }

    /// Records the result of a write attempt. `error` is `None` if the call succeeded.
    pub(crate) fn end_write_attempt(&self, attempt: u64, target: &str, error: Option<&CallError>) {
        let was_made = match error {
            Some(CallError::Fatal(failure)) if failure.code == Code::OutcomeUnknown => return,
            Some(error) => error.took_effect(),
            None => true,
        };
        let mut attempts = lock(&self.write_attempts);
        attempts.note(attempt, target, was_made);
        if was_made && target.starts_with("files:") {
            attempts.note(attempt, SOME_FOLDER, true);
        }
    }

    /// Records a write that was refused before it became a call.
    pub(crate) fn note_refused_write(&self, target: &str) {
        let attempt = self.begin_write_attempt();
        lock(&self.write_attempts).note(attempt, target, false);
    }
}

impl WriteAttempts {
    fn note(&mut self, attempt: u64, target: &str, was_made: bool) {
        let (unmade, made) = self.latest.entry(target.to_owned()).or_default();
        let latest = if was_made { made } else { unmade };
        *latest = attempt.max(*latest);
    }

    pub(super) fn caveats(&self) -> impl Iterator<Item = Caveat> {
        self.latest.iter().filter(|(_, (unmade, made))| unmade > made).map(|(target, _)| {
            let target =
                if target == SOME_FOLDER { "a folder".to_owned() } else { format!("`{target}`") };
            let message =
                format!("a write to {target} was refused or failed, and no later one succeeded");
            Caveat::new("write_not_made", message)
        })
    }
}
