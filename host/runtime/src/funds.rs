//! The live side of the ledger: one run's account, and the money that a whole job shares.

use std::io;
use std::sync::{Arc, Mutex};

use lazaret_core::ledger::{AccountId, Budget, Call, Ledger, Refusal, Reservation};
use lazaret_core::outcome::{Caveat, Code, Failure};
use lazaret_core::purse::{Cost, Purse, Shortfall};
use lazaret_core::units::Usd;
use tokio::sync::Notify;

use crate::Task;
use crate::tree::{Tree, lock};

pub(crate) type SpendHook = Arc<dyn Fn(Usd) -> io::Result<()> + Send + Sync>;

/// The money that all of a job's inputs share.
pub(crate) struct Total {
    purse: Mutex<Purse>,
    settled: Notify,
    on_spend: Option<SpendHook>,
}

/// One run's account. Dropping it returns its unspent fuel.
pub(crate) struct Account {
    pub(crate) tree: Arc<Tree>,
    id: AccountId,
}

/// Money set aside for one request. Unless a cost is given before it is dropped, as when the run's
/// time is up, all of it stays spent.
pub(crate) struct Hold {
    tree: Arc<Tree>,
    reservation: Option<Reservation>,
    worst_case: u64,
    cost: Cost,
}

impl Total {
    pub(crate) fn new(task: &Task) -> Arc<Self> {
        let purse = Purse::new(task.total_cost.map(|usd| usd.0)).having_spent(task.already_spent.0);
        Arc::new(Self {
            purse: Mutex::new(purse),
            settled: Notify::new(),
            on_spend: task.on_spend.clone(),
        })
    }

    /// The caller holds the purse's lock, so totals are told in the order in which they came about.
    fn tell(&self, worst_case: u64, committed: u64) -> io::Result<()> {
        self.on_spend
            .as_ref()
            .filter(|_| worst_case > 0)
            .map_or(Ok(()), |hook| hook(Usd(committed)))
    }
}

impl Account {
    /// Opens an account for the input's next run, with no more fuel than earlier ones left.
    pub(crate) fn open(tree: &Arc<Tree>, budget: Budget) -> Result<Self, Failure> {
        let mut ledger = lock(&tree.ledger);
        let budget = Budget { fuel: ledger.fuel_left(Ledger::ROOT).min(budget.fuel), ..budget };
        let id = ledger.open(Ledger::ROOT, budget).map_err(|refusal| explain(refusal, 0))?;
        Ok(Self { tree: tree.clone(), id })
    }

    pub(crate) fn fuel_left(&self) -> u64 {
        lock(&self.tree.ledger).fuel_left(self.id)
    }

    pub(crate) fn burn(&self, fuel: u64) {
        lock(&self.tree.ledger).burn(self.id, fuel);
    }

    /// Reserves a model call's worst case, in the input's ledger and in the job's total.
    ///
    /// Other inputs' reservations mostly come back, so while only they are in the way, this waits.
    pub(crate) async fn reserve_model_call(&self, worst_case: u64) -> Result<Hold, Failure> {
        let total = &self.tree.total;
        loop {
            let settled = total.settled.notified();
            {
                let mut purse = lock(&total.purse);
                match purse.covers(worst_case) {
                    Ok(()) => {
                        let reserved =
                            lock(&self.tree.ledger).reserve(self.id, Call::Model, worst_case);
                        let reservation =
                            Some(reserved.map_err(|refusal| explain(refusal, worst_case))?);
                        purse.hold(worst_case);
                        let told = total.tell(worst_case, purse.committed());
                        drop(purse);
                        let hold = Hold {
                            tree: self.tree.clone(),
                            reservation,
                            worst_case,
                            cost: Cost::Unknown,
                        };
                        let Err(error) = told else { return Ok(hold) };
                        hold.settle(Cost::Known(0));
                        let message = format!(
                            "the spend could not be recorded, so nothing was sent: {error}"
                        );
                        return Err(Failure::new(Code::HostFailed, message));
                    }
                    Err(Shortfall::Funds { may_free_up: true, .. }) => {}
                    Err(shortfall) => return Err(short(shortfall, worst_case, "--total-cost")),
                }
            }
            settled.await;
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        lock(&self.tree.ledger).close(self.id);
    }
}

impl Hold {
    pub(crate) fn settle(mut self, cost: Cost) {
        self.cost = cost;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            lock(&self.tree.ledger).settle(reservation, self.cost);
        }
        let total = &self.tree.total;
        let mut purse = lock(&total.purse);
        purse.settle(self.worst_case, self.cost);
        // If this is lost, the record still has the reservation, which errs on the safe side.
        _ = total.tell(self.worst_case, purse.committed());
        drop(purse);
        total.settled.notify_waiters();
        match self.cost {
            Cost::Unknown if self.worst_case > 0 => {
                let message = "a model call reported no usage, so it is counted at its worst case";
                self.tree.add_caveat(Caveat::new("cost_unknown", message));
            }
            Cost::Known(cost) if cost > self.worst_case => {
                let message = format!(
                    "a model call cost {}, above the {} reserved for it",
                    Usd(cost),
                    Usd(self.worst_case)
                );
                self.tree.add_caveat(Caveat::new("cost_overrun", message));
            }
            _ => {}
        }
    }
}

fn explain(refusal: Refusal, worst_case: u64) -> Failure {
    match refusal {
        Refusal::Money(shortfall) => short(shortfall, worst_case, "--max-cost"),
        Refusal::Calls { limit } => {
            let message = format!(
                "the limit of {limit} model calls is reached; raise `model_calls` under [limits]"
            );
            Failure::new(Code::BudgetExceeded, message)
        }
        Refusal::AboveParent(limit) => Failure::new(
            Code::LimitExceeded,
            format!("it asks for more `{limit}` than its parent has"),
        ),
        Refusal::Closed => Failure::new(Code::Cancelled, "its parent has ended"),
    }
}

fn short(shortfall: Shortfall, worst_case: u64, flag: &str) -> Failure {
    let message = match shortfall {
        Shortfall::Funds { left, .. } => {
            format!(
                "the next model call could cost {}, and {} is left, so it was not sent; raise {flag}",
                Usd(worst_case),
                Usd(left)
            )
        }
        Shortfall::Overrun => {
            "an earlier call cost more than its worst case, so no further paid call is sent; \
            check that the server honours the cap on output tokens"
                .to_owned()
        }
    };
    Failure::new(Code::BudgetExceeded, message)
}
