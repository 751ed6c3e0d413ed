//! The state that all runs for one input share: ledger, clock, quotas, journal and caveats.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use lazaret_core::bound::Amount;
use lazaret_core::ledger::Ledger;
use lazaret_core::{Caveat, Code, Failure, Limits, Spend, lock};
use lazaret_engine::Sha;
use serde_json::Value;

use super::clock::Clock;
use super::ending::StopCauses;
use super::evidence::KeptEvidence;
use super::facts::KeptResults;
use super::journal::TreeJournal;
use super::recording::Recording;
use super::writes::WriteAttempts;
use super::{Checkpoint, ChildLimits, JobContext, RunTicket};
use crate::policy::Policy;
use crate::report::{RunId, unrecorded_write};
use crate::store::{RowStore, StoredRows};

/// Where a tree's input came from, who asked for it, and where its rows go.
pub struct TreeStart {
    pub ticket: Arc<RunTicket>,
    /// It is `None` where the operator keeps no journal.
    pub store: Option<Box<dyn RowStore>>,
    pub source: String,
    /// The digest of the input's content, if a batch or a circuit breaker needs it.
    pub content_sha256: Option<Sha>,
    /// Whether the input has failed before while others succeeded.
    pub has_failed_alone: bool,
}

pub(crate) struct Tree {
    pub(crate) id: RunId,
    pub(crate) source: String,
    pub(crate) clock: Clock,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) job: Arc<JobContext>,
    pub(crate) ticket: Arc<RunTicket>,
    /// It is `None` where the operator keeps no journal.
    pub(crate) journal: Option<TreeJournal>,
    /// Set only if the root may start children.
    pub(crate) child_limits: OnceLock<ChildLimits>,
    /// Bytes moved, by folder and by whether they were written. Counted per tree, so that starting more
    /// children gives no more quota.
    pub(crate) file_usage: Mutex<BTreeMap<(String, bool), u64>>,
    /// The running total of each bounded argument, by tool and argument name.
    pub(crate) totals: Mutex<BTreeMap<(String, String), Amount>>,
    /// The number of approvals not given. Locked while a person is asked, so questions come one at a time.
    pub(crate) refusals: tokio::sync::Mutex<u32>,
    /// The digest of the input's content, if a batch or a circuit breaker needs it.
    pub(crate) content_sha256: Option<Sha>,
    /// Whether the input has failed before while others succeeded.
    pub(crate) has_failed_alone: bool,
    /// The calls that an evaluation did not make, as its result lists them.
    pub(crate) withheld_calls: Mutex<Vec<Value>>,
    /// Set once the observers have stored that a write has begun.
    first_write: tokio::sync::OnceCell<()>,
    /// Set before the observers store that, since they may finish even if the run is cancelled meanwhile.
    has_begun_writing: AtomicBool,
    pub(super) write_attempts: Mutex<WriteAttempts>,
    pub(super) results: Mutex<KeptResults>,
    pub(super) evidence: Mutex<KeptEvidence>,
    pub(super) ending: Mutex<StopCauses>,
    pub(super) caveats: Mutex<Vec<Caveat>>,
}

/// The part of an input's fuel and time that one run may use. The rest is left for later runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    fuel_to_leave: u64,
    /// The deadline, on the tree's clock.
    pub(crate) until: Duration,
}

impl Tree {
    pub(crate) fn new(job: &Arc<JobContext>, start: TreeStart) -> Arc<Self> {
        let TreeStart { ticket, store, source, content_sha256, has_failed_alone } = start;
        let history = store.as_ref().and_then(|store| store.history());
        let id = history.as_ref().and_then(|history| history.tree).unwrap_or(ticket.id);
        let mut tree = Self {
            id,
            journal: store.map(|store| TreeJournal::new(id, store)),
            source,
            content_sha256,
            has_failed_alone,
            write_attempts: Mutex::default(),
            results: Mutex::default(),
            evidence: Mutex::default(),
            ending: Mutex::default(),
            ledger: Mutex::new(Ledger::new((&job.limits).into())),
            job: job.clone(),
            ticket,
            child_limits: OnceLock::new(),
            file_usage: Mutex::default(),
            first_write: Default::default(),
            has_begun_writing: AtomicBool::new(false),
            clock: Clock::start(),
            totals: Mutex::default(),
            refusals: Default::default(),
            caveats: Mutex::default(),
            withheld_calls: Mutex::default(),
        };
        history.iter().for_each(|history| tree.restore(&history.rows));
        lock(&tree.ledger).carry(Ledger::ROOT, tree.ticket.carried);
        let tree = Arc::new(tree);
        _ = tree.ticket.tree.set(Arc::downgrade(&tree));
        tree
    }

    /// Restores earlier spend and writes up front, so they count even if the resumed tree does not replay
    /// them.
    fn restore(&mut self, history: &StoredRows) {
        lock(&self.ledger).carry(Ledger::ROOT, history.spend(self.id));
        self.totals = history.totals().into();
        for (folder, is_write, bytes) in history.file_usage() {
            *lock(&self.file_usage).entry((folder.to_owned(), is_write)).or_default() += bytes;
        }
        self.refusals = history.refusals().into();
        self.first_write = tokio::sync::OnceCell::new_with(history.has_written().then_some(()));
        self.has_begun_writing = history.has_written().into();
        self.caveats = history.caveats.clone().into();
        if history.has_unknown_cost {
            self.note_unknown_cost();
        }
    }

    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.journal.as_ref()?.recording.as_deref()
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.job.environment.policy
    }

    /// Adds a caveat, unless it is there already.
    pub(crate) fn add_caveat(&self, caveat: Caveat) {
        let mut caveats = lock(&self.caveats);
        if !caveats.contains(&caveat) {
            if let Some(journal) = &self.journal {
                journal
                    .add(journal.page().put_row(self.id, caveats.len() as u64, || caveat.clone()));
            }
            caveats.push(caveat);
        }
    }

    pub(crate) fn spend(&self) -> Spend {
        lock(&self.ledger).spend(Ledger::ROOT)
    }

    /// Must succeed before a write is sent. The first write waits for the observers' checkpoint, and later
    /// writes wait for the first.
    pub(crate) async fn begin_write(&self) -> Result<(), Failure> {
        let first = || async {
            let remedy = match self.recording() {
                Some(_) => self.id.how_to_resume(),
                None => "find out what took effect before running this again".to_owned(),
            };
            let message = format!("it was interrupted after it had begun a write; {remedy}");
            let result = Failure::new(Code::OutcomeUnknown, message);
            self.has_begun_writing.store(true, Ordering::SeqCst);
            let stored = self.checkpoint(Checkpoint::BeforeWriting, result).await;
            self.has_begun_writing.store(stored.is_ok(), Ordering::SeqCst);
            stored.map_err(unrecorded_write)
        };
        self.first_write.get_or_try_init(first).await.copied()
    }

    pub(crate) fn has_begun_writing(&self) -> bool {
        self.has_begun_writing.load(Ordering::SeqCst)
    }
}

impl Allowance {
    pub(crate) fn all(limits: &Limits) -> Self {
        Self { fuel_to_leave: 0, until: limits.timeout.0 }
    }

    pub(crate) fn fuel(self, tree: &Tree) -> u64 {
        lock(&tree.ledger).fuel_left(Ledger::ROOT).saturating_sub(self.fuel_to_leave)
    }

    /// One `parts`th of the fuel and time left in this allowance, to set aside for another run.
    pub(crate) fn portion(self, tree: &Tree, parts: u32) -> Portion {
        let time = self.until.saturating_sub(tree.clock.now());
        Portion { fuel: self.fuel(tree) / u64::from(parts), time: time / parts }
    }

    /// This allowance, minus `count` portions.
    pub(crate) fn leaving(self, portion: Portion, count: u32) -> Self {
        Self {
            fuel_to_leave: self
                .fuel_to_leave
                .saturating_add(portion.fuel.saturating_mul(count.into())),
            until: self.until.saturating_sub(portion.time.saturating_mul(count)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Portion {
    fuel: u64,
    time: Duration,
}
