//! Budget enforcement: each run's account in the ledger, the job's total, and reservations against both.

use std::sync::{Arc, Mutex};

use lazaret_core::ledger::{AccountId, Call, Refusal, Reservation};
use lazaret_core::shares::Share;
use lazaret_core::spend_limit::{Shortfall, SpendLimit};
use lazaret_core::{Budget, Caveat, Code, Cost, Failure, Setting, Spend, Usd, lock};
use tokio::sync::Notify;

use super::{Tree, TreeView};
use crate::policy::JobSpec;
use crate::report::host_failed;

/// The money that all of a job's inputs share.
pub(crate) struct JobBudget {
    spend_limit: Mutex<SpendLimit>,
    settled: Notify,
}

/// One run's account. Closing or dropping it returns its unspent fuel.
pub(crate) struct Account {
    pub(crate) tree: Arc<Tree>,
    pub(crate) budget: Budget,
    pub(crate) id: AccountId,
}

/// Money reserved for one request. If it is dropped unsettled, as on a timeout, all of it counts as spent.
pub(crate) struct MoneyReservation {
    tree: Arc<Tree>,
    reservation: Option<Reservation>,
    worst_case: u64,
    cost: Cost,
    is_in_ticket: bool,
}

impl JobBudget {
    pub(crate) fn new(spec: &JobSpec) -> Self {
        let limit = SpendLimit::new(spec.total_cost.map(|usd| usd.0));
        let spend_limit = Mutex::new(limit.having_spent(spec.already_spent.0));
        Self { spend_limit, settled: Notify::new() }
    }

    /// What has been spent and reserved.
    pub(super) fn committed(&self) -> Usd {
        Usd(lock(&self.spend_limit).committed())
    }
}

impl Account {
    pub(crate) fn open(
        tree: &Arc<Tree>,
        parent: AccountId,
        budget: Budget,
    ) -> Result<Self, Failure> {
        let opened = lock(&tree.ledger).open(parent, budget);
        let id = opened.map_err(|refusal| explain(refusal, Call::Computation, 0))?;
        Ok(Self { tree: tree.clone(), budget, id })
    }

    /// Opens an account for each child, from its share of this budget and its own limits. A resumed child has
    /// no share, and gets the budget that it had before.
    pub(crate) fn fund(
        &self,
        children: impl Iterator<Item = (Option<Share>, Budget)>,
    ) -> Result<Vec<Self>, Failure> {
        let mut accounts = Vec::new();
        // Declared after `accounts` so that it unlocks first on an error: dropping an account locks the
        // ledger.
        let mut ledger = lock(&self.tree.ledger);
        let left = ledger.left(self.id);
        for (share, limits) in children {
            let as_before =
                || limits.within(Budget { fuel: ledger.fuel_left(self.id), ..self.budget });
            let budget = share.map_or_else(as_before, |share| share.of(left, limits));
            let id =
                ledger.open(self.id, budget).map_err(|no| explain(no, Call::Computation, 0))?;
            accounts.push(Self { tree: self.tree.clone(), budget, id });
        }
        Ok(accounts)
    }

    pub(crate) fn spend(&self) -> Spend {
        lock(&self.tree.ledger).spend(self.id)
    }

    pub(crate) fn left(&self) -> Budget {
        lock(&self.tree.ledger).left(self.id)
    }

    pub(crate) fn close(&self) {
        lock(&self.tree.ledger).close(self.id);
    }

    /// Counts a call and reserves its worst-case cost, in the input's ledger and in the job's total.
    ///
    /// Waits instead of failing if the money is only reserved by other calls, which usually return most of
    /// it.
    pub(crate) async fn reserve(
        &self,
        call: Call,
        worst_case: u64,
    ) -> Result<MoneyReservation, Failure> {
        self.reserve_within(call, |_| worst_case).await
    }

    /// Like [`reserve`](Self::reserve), but computes the worst case from the money that is left.
    pub(super) async fn reserve_within(
        &self,
        call: Call,
        worst_case: impl Fn(Option<u64>) -> u64,
    ) -> Result<MoneyReservation, Failure> {
        loop {
            let settled = self.tree.job.budget.settled.notified();
            match self.try_reserve(call, &worst_case)? {
                Some(hold) => return hold.ask_observers(call).await,
                None => settled.await,
            }
        }
    }

    fn out_of_calls(&self, call: Call, limit: u64) -> Failure {
        let limits = &self.tree.job.limits;
        let (kind, all) = if call == Call::Tool {
            ("tool", limits.tool_calls)
        } else {
            ("model", limits.model_calls)
        };
        let remedy = match limit == all.0 {
            true => format!("raise `{kind}_calls` under [limits]"),
            false => format!(
                "that is an agent's own `{kind}_calls`, or its share of the {all} under [limits]"
            ),
        };
        Failure::new(
            Code::BudgetExceeded,
            format!("the limit of {limit} {kind} calls is reached; {remedy}"),
        )
    }

    fn try_reserve(
        &self,
        call: Call,
        worst_case: impl Fn(Option<u64>) -> u64,
    ) -> Result<Option<MoneyReservation>, Failure> {
        let budget = &self.tree.job.budget;
        let mut spend_limit = lock(&budget.spend_limit);
        let mut ledger = lock(&self.tree.ledger);
        let unspent =
            ledger.left(self.id).cost_micros.into_iter().chain(spend_limit.unspent()).min();
        let worst_case = worst_case(unspent);
        match spend_limit.covers(worst_case) {
            Ok(()) => {}
            Err(Shortfall::Funds { may_free_up: true, .. }) => return Ok(None),
            Err(shortfall) => {
                return Err(budget_failure(shortfall, call, worst_case, Setting::TotalCost));
            }
        }
        let reservation = match ledger.reserve(self.id, call, worst_case) {
            Ok(reservation) => Some(reservation),
            Err(Refusal::Money(Shortfall::Funds { may_free_up: true, .. })) => return Ok(None),
            Err(Refusal::Calls { call, limit }) => return Err(self.out_of_calls(call, limit)),
            Err(refusal) => return Err(explain(refusal, call, worst_case)),
        };
        spend_limit.hold(worst_case);
        let (tree, cost) = (self.tree.clone(), Cost::Known(0));
        Ok(Some(MoneyReservation { tree, reservation, worst_case, cost, is_in_ticket: false }))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.close();
    }
}

impl MoneyReservation {
    /// Lets the observers, which may have budgets of their own, refuse the call. It then costs nothing.
    async fn ask_observers(mut self, call: Call) -> Result<Self, Failure> {
        let tree = &*self.tree;
        if call != Call::Computation || self.worst_case > 0 {
            let _one_at_a_time = tree.ticket.reserving.lock().await;
            lock(&tree.ticket.spend_limit).hold(self.worst_case);
            self.is_in_ticket = true;
            for observer in tree.observers() {
                observer.before_spend(TreeView(tree), self.worst_case).await?;
            }
        }
        self.cost = Cost::Unknown;
        Ok(self)
    }

    pub(super) fn worst_case(&self) -> u64 {
        self.worst_case
    }

    pub(crate) fn settle(mut self, cost: Cost) {
        self.cost = cost;
    }
}

impl Drop for MoneyReservation {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            lock(&self.tree.ledger).settle(reservation, self.cost);
        }
        if self.is_in_ticket {
            lock(&self.tree.ticket.spend_limit).settle(self.worst_case, self.cost);
        }
        let budget = &self.tree.job.budget;
        let mut spend_limit = lock(&budget.spend_limit);
        spend_limit.settle(self.worst_case, self.cost);
        // A cost overrun blocks only this tree's later calls. Other inputs continue, with larger
        // reservations.
        spend_limit.clear_overrun();
        drop(spend_limit);
        budget.settled.notify_waiters();
        self.tree.observers().for_each(|it| it.after_spend(TreeView(&self.tree), self.worst_case));
        match self.cost {
            Cost::Unknown if self.worst_case > 0 => self.tree.note_unknown_cost(),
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

fn explain(refusal: Refusal, call: Call, worst_case: u64) -> Failure {
    match refusal {
        Refusal::Money(shortfall) => budget_failure(shortfall, call, worst_case, Setting::MaxCost),
        Refusal::Calls { .. } => host_failed(),
        Refusal::AboveParent(limit) => Failure::new(
            Code::LimitExceeded,
            format!("it asks for more `{limit}` than its parent has"),
        ),
        Refusal::Closed => Failure::new(Code::Cancelled, "its parent has ended"),
    }
}

/// The message ends with the setting. A batch reads that to find the inputs that more money would help.
fn budget_failure(shortfall: Shortfall, call: Call, worst_case: u64, setting: Setting) -> Failure {
    let message = match shortfall {
        Shortfall::Funds { left, .. } if call == Call::Model => {
            format!(
                "the next model call could cost {}, and {} is left, so it was not sent; raise {setting}",
                Usd(worst_case),
                Usd(left)
            )
        }
        Shortfall::Funds { .. } => format!("the money that is left buys no fuel; raise {setting}"),
        Shortfall::Overrun => {
            "an earlier call cost more than its worst case, so this input sends no further paid call; \
            check that the server honours the cap on output tokens"
                .to_owned()
        }
    };
    Failure::new(Code::BudgetExceeded, message)
}
