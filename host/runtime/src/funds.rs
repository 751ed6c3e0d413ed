//! The shared, live side of the ledger: what one input's runs draw on, and what a whole job does.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lazaret_core::ledger::{AccountId, Budget, Call, Ledger, Refusal, Reservation, Spend};
use lazaret_core::outcome::{Caveat, Code, Failure};
use lazaret_core::purse::{Cost, Purse, Shortfall};
use lazaret_core::units::Usd;
use tokio::sync::Notify;

use crate::{Limits, RunId};

/// The money that all of a job's inputs share.
#[derive(Debug)]
pub(crate) struct Total {
    purse: Mutex<Purse>,
    settled: Notify,
}

/// What the runs for one input share.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) id: RunId,
    ledger: Mutex<Ledger>,
    caveats: Mutex<Vec<Caveat>>,
    total: Arc<Total>,
}

/// One run's account. Dropping it returns its unspent fuel.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) tree: Arc<Tree>,
    id: AccountId,
}

/// Money set aside for one request. Unless a cost is given before it is dropped, as when the run's
/// time is up, all of it stays spent.
#[derive(Debug)]
pub(crate) struct Hold {
    tree: Arc<Tree>,
    reservation: Option<Reservation>,
    worst_case: u64,
    cost: Cost,
}

/// The ledger never panics, so a poisoned lock still guards a sound value.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Total {
    pub(crate) fn new(limit: Option<Usd>) -> Arc<Self> {
        Arc::new(Self {
            purse: Mutex::new(Purse::new(limit.map(|usd| usd.0))),
            settled: Notify::new(),
        })
    }
}

impl Tree {
    pub(crate) fn new(limits: &Limits, total: Arc<Total>) -> Arc<Self> {
        let ledger = Mutex::new(Ledger::new(limits.into()));
        Arc::new(Self { id: RunId::new(), ledger, caveats: Mutex::default(), total })
    }

    /// Opens an account for the input's next run, with the fuel that earlier ones left.
    pub(crate) fn open(self: &Arc<Self>, limits: &Limits) -> Result<Account, Failure> {
        let mut ledger = lock(&self.ledger);
        let budget =
            Budget { fuel: ledger.fuel_left(Ledger::ROOT).min(limits.fuel.0), ..limits.into() };
        let id = ledger.open(Ledger::ROOT, budget).map_err(|refusal| explain(refusal, 0))?;
        Ok(Account { tree: self.clone(), id })
    }

    /// Adds a caveat, once for each code.
    pub(crate) fn add_caveat(&self, caveat: Caveat) {
        let mut caveats = lock(&self.caveats);
        if !caveats.iter().any(|known| known.code == caveat.code) {
            caveats.push(caveat);
        }
    }

    pub(crate) fn close(&self) -> (Spend, Vec<Caveat>) {
        (lock(&self.ledger).spend(Ledger::ROOT), std::mem::take(&mut lock(&self.caveats)))
    }
}

impl Account {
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
                        return Ok(Hold {
                            tree: self.tree.clone(),
                            reservation,
                            worst_case,
                            cost: Cost::Unknown,
                        });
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
        lock(&self.tree.total.purse).settle(self.worst_case, self.cost);
        self.tree.total.settled.notify_waiters();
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
