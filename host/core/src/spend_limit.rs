//! A spending limit. Each call reserves its worst-case cost first, and settles the actual cost afterwards.

/// An amount of money that calls draw on, in millionths of a dollar.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SpendLimit {
    limit: Option<u64>,
    settled: u64,
    held: u64,
    overrun: bool,
}

/// What a call turned out to cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// The provider reported its usage, or rejected the request without processing it.
    Known(u64),
    /// The cost is unknown, so the whole reservation counts as spent.
    Unknown,
}

/// Why a [`SpendLimit`] cannot cover a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortfall {
    /// The worst case is more than what is left.
    Funds {
        /// What is neither spent nor reserved.
        left: u64,
        /// Whether it would fit if the calls in flight cost nothing.
        may_free_up: bool,
    },
    /// A provider charged more than its worst case, so no estimate can be trusted.
    Overrun,
}

impl SpendLimit {
    /// Starts with nothing spent. `None` means no limit.
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Adds an amount that was spent earlier.
    pub fn having_spent(self, amount: u64) -> Self {
        Self { settled: self.settled.saturating_add(amount), ..self }
    }

    /// The limit that it was made with.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// What is spent, with every open reservation counted in full.
    pub fn committed(&self) -> u64 {
        self.settled.saturating_add(self.held)
    }

    /// What would be left if the calls in flight cost nothing. `None` is no limit.
    pub fn unspent(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.settled))
    }

    /// What is reserved for calls in flight.
    pub fn held(&self) -> u64 {
        self.held
    }

    /// Whether [`hold`](Self::hold) would stay within the limit. A free call always does.
    pub fn covers(&self, worst_case: u64) -> Result<(), Shortfall> {
        let limit = self.limit.unwrap_or(u64::MAX);
        let left = limit.saturating_sub(self.committed());
        match worst_case {
            0 => Ok(()),
            _ if self.overrun => Err(Shortfall::Overrun),
            _ if worst_case <= left => Ok(()),
            _ => Err(Shortfall::Funds {
                left,
                may_free_up: worst_case <= limit.saturating_sub(self.settled),
            }),
        }
    }

    /// Reserves an amount. Check [`covers`](Self::covers) first.
    pub fn hold(&mut self, worst_case: u64) {
        self.held = self.held.saturating_add(worst_case);
    }

    /// Replaces a reservation with the call's cost. An overrun is recorded in full.
    pub fn settle(&mut self, worst_case: u64, cost: Cost) {
        let cost = match cost {
            Cost::Known(cost) => cost,
            Cost::Unknown => worst_case,
        };
        self.held = self.held.saturating_sub(worst_case);
        self.settled = self.settled.saturating_add(cost);
        self.overrun |= cost > worst_case;
    }

    /// Lets calls through again after an overrun, for a caller that now reserves more.
    pub fn clear_overrun(&mut self) {
        self.overrun = false;
    }

    /// Takes back an amount that was settled.
    pub fn refund(&mut self, amount: u64) {
        self.settled = self.settled.saturating_sub(amount);
    }
}
