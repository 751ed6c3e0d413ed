//! Finds this service's recorded runs that need only a resume, and resumes them.
//!
//! Only the journal decides which runs those are, so it does not matter what stopped a run: a kill,
//! an outage, a full disk, or a crash just after an approval was stored.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lazaret::front::Availability;
use lazaret::journal::{Journal, RunState, TreeStatus};
use lazaret::{Report, RunId, lock};
use serde_json::Value;

use super::Service;
use super::resume::Resumption;
use crate::refusal::Refusal;

const BETWEEN_SWEEPS: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3_600);

pub(super) enum Stuck {
    /// The resume could not start. Trying costs nothing, so each sweep tries again.
    Refused(Refusal),
    /// The run was resumed and made no progress. It may never do so, so the pause doubles each time.
    NoFurther { pause: Duration, until: Instant },
}

impl Service {
    pub(crate) async fn keep_sweeping(self: &Arc<Self>) -> Infallible {
        loop {
            tokio::time::sleep(BETWEEN_SWEEPS).await;
            if self.runtime().journal_fault().is_none() {
                self.sweep(false).await;
            }
        }
    }

    /// Only the first sweep logs the runs that it leaves alone.
    pub(crate) async fn sweep(self: &Arc<Self>, is_first: bool) {
        let (config, live) =
            (self.config_path().clone(), Vec::from_iter(lock(&self.live_runs).keys().copied()));
        // A journal error is already logged, and runs that need no journal can still be served.
        let Ok(Unattended { found, unreadable }) =
            self.journal(move |journal| unattended(journal, &config, &live, is_first)).await
        else {
            return;
        };
        for (run, error) in unreadable {
            if lock(&self.unreadable).insert(run) {
                tracing::warn!(%run, cause = %error, "it cannot be read, so it is left unfinished");
            }
        }
        let still_open = HashSet::<_>::from_iter(
            found.iter().map(|it| it.run).chain(lock(&self.live_runs).keys().copied()),
        );
        lock(&self.stuck).retain(|run, _| still_open.contains(run));
        for tree_status in found {
            let Some(owner) = self.owner(&tree_status) else {
                if is_first {
                    tracing::warn!(run = %tree_status.run, "this process does not serve its token or mailbox, so it is left unfinished");
                }
                continue;
            };
            if matches!(lock(&self.stuck).get(&tree_status.run), Some(Stuck::NoFurther { until, .. }) if Instant::now() < *until)
            {
                continue;
            }
            let probes =
                match owner.agent(&tree_status.agent).map(|it| self.runtime().availability(it)) {
                    Ok(Availability::Down(_)) => continue,
                    Ok(Availability::Probe(outage)) => Some(outage),
                    Ok(Availability::Up) | Err(_) => None,
                };
            // This fails only if a request has just resumed it, or the service is stopping.
            _ = self.resume(owner, &tree_status, Resumption::BySweep(probes));
        }
    }

    /// Records whether a run that a sweep resumed is stuck. Returns `true` if it was not stuck before.
    pub(super) async fn note_if_stuck(
        &self,
        run: RunId,
        resumed: Result<&Report, Refusal>,
    ) -> bool {
        let stuck = match resumed {
            Err(refusal) => Some(Stuck::Refused(refusal)),
            Ok(report)
                if !report.bookkeeping.is_resumable || report.bookkeeping.was_interrupted =>
            {
                None
            }
            Ok(_) if self.runtime().journal_fault().is_some() => None,
            Ok(_) => {
                let state = self.journal(move |journal| journal.state(run)).await;
                let pause = match lock(&self.stuck).get(&run) {
                    Some(Stuck::NoFurther { pause, .. }) => (2 * *pause).min(LONGEST_PAUSE),
                    _ => BETWEEN_SWEEPS / 2,
                };
                let stuck = Stuck::NoFurther { pause, until: Instant::now() + pause };
                matches!(state, Ok(RunState::Resumable)).then_some(stuck)
            }
        };
        let mut all = lock(&self.stuck);
        let earlier = all.remove(&run);
        all.extend(stuck.map(|stuck| (run, stuck)));
        earlier.is_none()
    }
}

struct Unattended {
    found: Vec<TreeStatus>,
    unreadable: Vec<(RunId, lazaret::Error)>,
}

/// A run's status and note, if a service's caller started it.
fn served_run(
    journal: &Journal,
    run: RunId,
) -> Result<Option<(TreeStatus, Value)>, lazaret::Error> {
    match journal.tree_status(run)? {
        Some(status) if status.caller.is_some() => Ok(Some((status, journal.note(run)?))),
        _ => Ok(None),
    }
}

/// The resumable runs that were started under this config and that no process is running.
fn unattended(
    journal: &Journal,
    config: &Value,
    live: &[RunId],
    is_first: bool,
) -> Result<Unattended, lazaret::Error> {
    let real = |path: &Value| std::fs::canonicalize(path.as_str()?).ok();
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for run in journal.resumable()?.into_iter().filter(|run| !live.contains(run)) {
        let (tree_status, note) = match served_run(journal, run) {
            Ok(Some(both)) => both,
            Ok(None) => continue,
            // One damaged run must not keep the others from being resumed.
            Err(error) => {
                unreadable.push((run, error));
                continue;
            }
        };
        // Other services can share the journal, and their runs must be left alone.
        let theirs = &note["config"];
        if theirs == config || real(theirs).is_some_and(|it| Some(it) == real(config)) {
            found.extend((!journal.is_under_way(run)).then_some(tree_status));
        } else if is_first {
            tracing::warn!(%run, "it was begun under another config file, so it is left unfinished");
        }
    }
    Ok(Unattended { found, unreadable })
}
