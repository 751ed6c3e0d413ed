//! Tracks the fuel, money and calls spent by a tree of runs.
//!
//! A child's fuel is deducted from its parent's when its account opens, and the unspent part
//! returns when it closes. Money and calls are not transferred: a child's budget only caps them,
//! and each call also counts against every ancestor.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::spend_limit::{Cost, Shortfall, SpendLimit};

/// What an account may spend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Units of fuel.
    pub fuel: u64,
    /// Millionths of a dollar. `None` sets no ceiling beyond the ancestors'.
    pub cost_micros: Option<u64>,
    /// Requests to models.
    pub model_calls: u64,
    /// Calls to tools.
    pub tool_calls: u64,
}

/// What a run and its children used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spend {
    /// Units of fuel.
    pub fuel: u64,
    /// Millionths of a dollar, rounded up. A call of unknown cost counts as its worst case.
    pub cost_micros: u64,
    /// Requests sent to models, retries included.
    pub model_calls: u64,
    /// Calls to tools.
    pub tool_calls: u64,
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.fuel = self.fuel.saturating_add(other.fuel);
        self.cost_micros = self.cost_micros.saturating_add(other.cost_micros);
        self.model_calls = self.model_calls.saturating_add(other.model_calls);
        self.tool_calls = self.tool_calls.saturating_add(other.tool_calls);
    }
}

/// What money is reserved for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// A request to a model.
    Model,
    /// A call to a tool.
    Tool,
    /// A period of computation, when fuel has a price. It counts against no call limit.
    Computation,
}

/// Identifies one run's account in a [`Ledger`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AccountId(usize);

/// Money reserved for one call. The worst-case cost counts as spent until the reservation is settled.
#[derive(Debug)]
#[must_use = "an unsettled reservation stays spent"]
pub struct Reservation {
    account: AccountId,
    worst_case: u64,
}

/// Fuel that a running sandbox holds, so that no child can be given it meanwhile.
#[derive(Debug)]
#[must_use = "fuel that is not put back is lost to the tree"]
pub struct FuelDraw {
    account: AccountId,
    fuel: u64,
}

impl FuelDraw {
    /// How much was drawn.
    pub fn fuel(&self) -> u64 {
        self.fuel
    }
}

/// Why the ledger refused a request. Nothing was changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The account, or an ancestor, is closed.
    Closed,
    /// A child asked for more than its parent has. The string names the limit.
    AboveParent(&'static str),
    /// The account or an ancestor has made all the calls of this kind that it may.
    Calls {
        /// The kind of call.
        call: Call,
        /// The limit that was reached.
        limit: u64,
    },
    /// The account or an ancestor cannot cover the worst case.
    Money(Shortfall),
}

#[derive(Debug)]
struct Account {
    parent: Option<AccountId>,
    open: bool,
    budget: Budget,
    /// Fuel that is not spent, held by a sandbox or given to a child.
    fuel_left: u64,
    /// This field and the next three include the descendants' usage.
    fuel_burnt: u64,
    model_calls: u64,
    tool_calls: u64,
    spend_limit: SpendLimit,
}

impl Account {
    fn new(parent: Option<AccountId>, budget: Budget) -> Self {
        Self {
            parent,
            open: true,
            budget,
            fuel_left: budget.fuel,
            fuel_burnt: 0,
            model_calls: 0,
            tool_calls: 0,
            spend_limit: SpendLimit::new(budget.cost_micros),
        }
    }
}

/// The accounts of one tree.
#[derive(Debug)]
pub struct Ledger {
    accounts: Vec<Account>,
}

impl Ledger {
    /// The root account, created by [`Ledger::new`].
    pub const ROOT: AccountId = AccountId(0);

    /// A ledger whose root may spend `budget`.
    pub fn new(budget: Budget) -> Self {
        // Every tree opens at least one account under the root.
        let mut accounts = Vec::with_capacity(2);
        accounts.push(Account::new(None, budget));
        Self { accounts }
    }

    /// Opens a child's account. Asking for more than the parent has is an error, not a clamp.
    pub fn open(&mut self, parent: AccountId, budget: Budget) -> Result<AccountId, Refusal> {
        let ceiling =
            self.self_and_ancestors(parent).filter_map(|account| account.spend_limit.limit()).min();
        let id = AccountId(self.accounts.len());
        let account = self
            .accounts
            .get_mut(parent.0)
            .filter(|account| account.open)
            .ok_or(Refusal::Closed)?;
        let over = [
            ("fuel", budget.fuel > account.fuel_left),
            ("cost_usd", budget.cost_micros.zip(ceiling).is_some_and(|(asked, held)| asked > held)),
            ("model_calls", budget.model_calls > account.budget.model_calls),
            ("tool_calls", budget.tool_calls > account.budget.tool_calls),
        ];
        if let Some((limit, _)) = over.into_iter().find(|(_, over)| *over) {
            return Err(Refusal::AboveParent(limit));
        }
        account.fuel_left = account.fuel_left.saturating_sub(budget.fuel);
        self.accounts.push(Account::new(Some(parent), budget));
        Ok(id)
    }

    /// Closes an account. Its unspent fuel returns to the nearest ancestor that is still open.
    pub fn close(&mut self, id: AccountId) {
        let Some(account) = self.accounts.get_mut(id.0) else { return };
        account.open = false;
        let unspent = std::mem::take(&mut account.fuel_left);
        self.refund(id, unspent);
    }

    /// Adds the money and calls that an account and its descendants used before the tree was
    /// resumed. Ancestors are not updated, since each gets its own total.
    pub fn carry(&mut self, id: AccountId, spend: Spend) {
        if let Some(account) = self.accounts.get_mut(id.0) {
            account.spend_limit = account.spend_limit.clone().having_spent(spend.cost_micros);
            account.model_calls = account.model_calls.saturating_add(spend.model_calls);
            account.tool_calls = account.tool_calls.saturating_add(spend.tool_calls);
        }
    }

    /// What an account could still spend: the least that it or any ancestor has left.
    pub fn left(&self, id: AccountId) -> Budget {
        let least =
            |left: fn(&Account) -> u64| self.self_and_ancestors(id).map(left).min().unwrap_or(0);
        Budget {
            fuel: self.fuel_left(id),
            cost_micros: self
                .self_and_ancestors(id)
                .filter_map(|account| account.spend_limit.unspent())
                .min(),
            model_calls: least(|it| it.budget.model_calls.saturating_sub(it.model_calls)),
            tool_calls: least(|it| it.budget.tool_calls.saturating_sub(it.tool_calls)),
        }
    }

    /// The fuel that an account can still burn or hand to a child.
    pub fn fuel_left(&self, id: AccountId) -> u64 {
        self.accounts.get(id.0).map_or(0, |account| account.fuel_left)
    }

    /// Takes fuel out of an account for its sandbox to burn, up to what the account has left.
    pub fn draw(&mut self, id: AccountId, most: u64) -> FuelDraw {
        let fuel = most.min(self.fuel_left(id));
        if let Some(account) = self.accounts.get_mut(id.0) {
            account.fuel_left = account.fuel_left.saturating_sub(fuel);
        }
        FuelDraw { account: id, fuel }
    }

    /// Returns what a sandbox did not burn, and records the rest as spent.
    pub fn put_back(&mut self, drawn: FuelDraw, unused: u64) {
        let burnt = drawn.fuel.saturating_sub(unused);
        self.refund(drawn.account, drawn.fuel.saturating_sub(burnt));
        self.update_with_ancestors(drawn.account, |account| {
            account.fuel_burnt = account.fuel_burnt.saturating_add(burnt)
        });
    }

    /// Counts a call and reserves its worst case, on the account and every ancestor or on none.
    pub fn reserve(
        &mut self,
        id: AccountId,
        call: Call,
        worst_case: u64,
    ) -> Result<Reservation, Refusal> {
        self.accounts.get(id.0).ok_or(Refusal::Closed)?;
        for account in self.self_and_ancestors(id) {
            let (made, limit) = match call {
                Call::Model => (account.model_calls, account.budget.model_calls),
                Call::Tool => (account.tool_calls, account.budget.tool_calls),
                Call::Computation => (0, u64::MAX),
            };
            if !account.open {
                return Err(Refusal::Closed);
            }
            if made >= limit {
                return Err(Refusal::Calls { call, limit });
            }
            account.spend_limit.covers(worst_case).map_err(Refusal::Money)?;
        }
        self.update_with_ancestors(id, |account| {
            match call {
                Call::Model => account.model_calls = account.model_calls.saturating_add(1),
                Call::Tool => account.tool_calls = account.tool_calls.saturating_add(1),
                Call::Computation => {}
            }
            account.spend_limit.hold(worst_case);
        });
        Ok(Reservation { account: id, worst_case })
    }

    /// Replaces a reservation with what the call cost.
    pub fn settle(&mut self, reservation: Reservation, cost: Cost) {
        self.update_with_ancestors(reservation.account, |account| {
            account.spend_limit.settle(reservation.worst_case, cost)
        });
    }

    /// Takes settled calls and their cost off an account and its ancestors.
    pub fn waive(&mut self, id: AccountId, calls: Spend) {
        self.update_with_ancestors(id, |account| {
            account.model_calls = account.model_calls.saturating_sub(calls.model_calls);
            account.tool_calls = account.tool_calls.saturating_sub(calls.tool_calls);
            account.spend_limit.refund(calls.cost_micros);
        });
    }

    /// What an account and its descendants have used.
    pub fn spend(&self, id: AccountId) -> Spend {
        self.accounts.get(id.0).map_or_else(Spend::default, |account| Spend {
            fuel: account.fuel_burnt,
            cost_micros: account.spend_limit.committed(),
            model_calls: account.model_calls,
            tool_calls: account.tool_calls,
        })
    }

    /// Whether every child account is closed, all fuel is spent or returned, and no money is still
    /// reserved. The property tests check this after each random tree.
    pub fn is_balanced(&self) -> bool {
        self.accounts.split_first().is_some_and(|(root, rest)| {
            root.fuel_left.saturating_add(root.fuel_burnt) == root.budget.fuel
                && root.spend_limit.held() == 0
                && rest.iter().all(|account| !account.open)
        })
    }

    /// Gives fuel to the account, or to its nearest ancestor that is still open.
    fn refund(&mut self, id: AccountId, mut fuel: u64) {
        self.update_with_ancestors(id, |account| {
            if account.open || account.parent.is_none() {
                account.fuel_left = account.fuel_left.saturating_add(std::mem::take(&mut fuel));
            }
        });
    }

    /// An account and then its ancestors.
    fn self_and_ancestors(&self, id: AccountId) -> impl Iterator<Item = &Account> {
        std::iter::successors(self.accounts.get(id.0), |account| {
            self.accounts.get(account.parent?.0)
        })
    }

    fn update_with_ancestors(&mut self, id: AccountId, mut update: impl FnMut(&mut Account)) {
        let mut next = Some(id);
        while let Some(account) = next.and_then(|id| self.accounts.get_mut(id.0)) {
            update(account);
            next = account.parent;
        }
    }
}
