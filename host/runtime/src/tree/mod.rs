//! What the runs for one input share: a ledger, a clock, their bounds and the caveats.

mod child_limits;
mod clock;
mod ending;
mod fuel_lease;
mod funds;
mod record;
mod run;
mod writes;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use lazaret_core::bound::Amount;
use lazaret_core::ledger::{Ledger, Spend};
use lazaret_core::outcome::{Caveat, Code, Failure};

pub(crate) use self::child_limits::{ChildLimits, ChildSlot, PoolReservation};
use self::clock::Clock;
use self::ending::StopCauses;
pub(crate) use self::fuel_lease::FuelLease;
pub(crate) use self::funds::{Account, JobBudget, MoneyReservation, SpendHook};
pub use self::record::{Denial, Record, Step, Verdict, Way};
pub(crate) use self::run::{Origin, Run, RunStart, WorkGuard};
pub(crate) use self::writes::SOME_FOLDER;
use self::writes::WriteAttempts;
use crate::batch::BatchSignals;
use crate::effect::unrecorded_write;
use crate::folder::FolderUsage;
use crate::front::{Narrowing, RunTicket};
use crate::journal::{Recording, StoredRows, TreeJournal};
use crate::task::WriteHook;
use crate::{Input, Limits, RunId, Runtime, Sha, Task, lock};

/// What holds for every input of a job.
pub(crate) struct JobContext {
    pub(crate) runtime: Runtime,
    pub(crate) agent: Arc<str>,
    /// Of the task's JSON input.
    pub(crate) input_sha256: Sha,
    pub(crate) total: Arc<JobBudget>,
    pub(crate) signals: Arc<BatchSignals>,
    /// Whether its root may change anything.
    pub(crate) may_write: bool,
    /// The operator's, less what the caller gave up.
    pub(crate) limits: Limits,
    pub(crate) narrowings: Vec<Narrowing>,
    /// Where the journal adds up the total, for the trees that are resumed later.
    pub(crate) batch: Option<RunId>,
    pub(crate) before_write: Option<WriteHook>,
    /// The operator's choice for every model slot.
    pub(crate) model: Option<String>,
}

pub(crate) struct Tree {
    pub(crate) id: RunId,
    pub(crate) source: String,
    pub(crate) clock: Clock,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) job: Arc<JobContext>,
    pub(crate) ticket: Option<Arc<RunTicket>>,
    /// It is `None` where the operator keeps no journal.
    pub(crate) journal: Option<TreeJournal>,
    /// Only a tree whose root may delegate has one.
    pub(crate) child_limits: OnceLock<ChildLimits>,
    /// By folder. It is the tree's, so that more children do not mean more quota.
    pub(crate) file_usage: Mutex<BTreeMap<String, FolderUsage>>,
    /// By tool and argument, for those with a bound.
    pub(crate) totals: Mutex<BTreeMap<(String, String), Amount>>,
    /// The approvals that were not given. It is held during a question, so they come one at a time.
    pub(crate) refusals: tokio::sync::Mutex<u32>,
    /// The digest of its input's content, where a batch or a breaker needs that.
    pub(crate) content_sha256: OnceLock<Sha>,
    /// Whether its input has failed before while others succeeded.
    pub(crate) has_failed_alone: bool,
    has_begun_writing: Mutex<bool>,
    write_attempts: Mutex<WriteAttempts>,
    ending: Mutex<StopCauses>,
    caveats: Mutex<Vec<Caveat>>,
}

/// How far into its input's fuel and time a run may go. What it leaves is there for the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    fuel_to_leave: u64,
    /// On the tree's clock.
    pub(crate) until: Duration,
}

impl Tree {
    pub(crate) fn new(
        job: &Arc<JobContext>,
        task: &Task,
        input: &Input,
        ticket: Option<Arc<RunTicket>>,
    ) -> Arc<Self> {
        let history = task.resumes.as_ref().map(|resumed| &resumed.history);
        let id = history
            .and_then(|history| history.tree)
            .or(ticket.as_ref().map(|it| it.id))
            .unwrap_or_else(RunId::fresh);
        let journal = job.runtime.writer().map(|writer| TreeJournal::new(id, writer));
        let mut tree = Self {
            id,
            journal: if task.is_recorded {
                journal.map(|it| it.recorded(history.cloned()))
            } else {
                journal
            },
            source: input.source.clone(),
            content_sha256: OnceLock::new(),
            has_failed_alone: input.has_failed_alone,
            write_attempts: Mutex::default(),
            ending: Mutex::default(),
            ledger: Mutex::new(Ledger::new((&job.limits).into())),
            job: job.clone(),
            ticket,
            child_limits: OnceLock::new(),
            file_usage: Mutex::default(),
            has_begun_writing: Mutex::default(),
            clock: Clock::start(),
            totals: Mutex::default(),
            refusals: Default::default(),
            caveats: Mutex::default(),
        };
        history.into_iter().for_each(|history| tree.restore(&history.rows));
        let tree = Arc::new(tree);
        if let Some(ticket) = &tree.ticket {
            lock(&tree.ledger).carry(Ledger::ROOT, ticket.carried);
            ticket.attach(&tree);
        }
        tree
    }

    /// What had been spent and written counts from the start, whether or not the tree comes to it again.
    fn restore(&mut self, history: &StoredRows) {
        lock(&self.ledger).carry(Ledger::ROOT, history.spend(self.id));
        self.totals = history.totals().into();
        for (folder, is_write, bytes) in history.file_usage() {
            *lock(&self.file_usage).entry(folder.to_owned()).or_default().of(is_write) += bytes;
        }
        self.refusals = history.refusals().into();
        self.has_begun_writing = history.has_written().into();
        self.caveats = history.caveats.clone().into();
        if history.has_unknown_cost {
            self.note_unknown_cost();
        }
    }

    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.journal.as_ref()?.recording.as_deref()
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.job.runtime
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

    pub(crate) fn begin_write(&self) -> Result<(), Failure> {
        let mut has_begun = lock(&self.has_begun_writing);
        if !*has_begun {
            let remedy = match self.recording() {
                Some(_) => format!("go on with `lazaret resume {}`", self.id),
                None => "find out what took effect before running this again".to_owned(),
            };
            let message = format!("it was interrupted after it had begun a write; {remedy}");
            self.announce(Failure::new(Code::OutcomeUnknown, message))?;
        }
        *has_begun = true;
        Ok(())
    }

    /// Gives the operator the result that stands if the process dies.
    pub(crate) fn announce(&self, standing: Failure) -> Result<(), Failure> {
        let Some(record) = &self.job.before_write else { return Ok(()) };
        record(&self.report(Err(standing))).map_err(unrecorded_write)
    }

    pub(crate) fn has_begun_writing(&self) -> bool {
        *lock(&self.has_begun_writing)
    }
}

impl Allowance {
    pub(crate) fn all(limits: &Limits) -> Self {
        Self { fuel_to_leave: 0, until: limits.timeout.0 }
    }

    pub(crate) fn fuel(self, tree: &Tree) -> u64 {
        lock(&tree.ledger).fuel_left(Ledger::ROOT).saturating_sub(self.fuel_to_leave)
    }

    /// One `parts`th of what this share now has left, to be kept for someone else.
    pub(crate) fn portion(self, tree: &Tree, parts: u32) -> Portion {
        let time = self.until.saturating_sub(tree.clock.now());
        Portion { fuel: self.fuel(tree) / u64::from(parts), time: time / parts }
    }

    /// This share, less `count` portions.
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
