//! The fuel that a sandbox holds while its guest computes.
//!
//! Unused fuel returns to the account whenever the guest waits in the host, so that children are funded from
//! what is really left, and no money stays reserved meanwhile.

use std::sync::Arc;

use lazaret_core::ledger::{Call, FuelDraw};
use lazaret_core::{Cost, Failure, Usd, lock};

use super::funds::MoneyReservation;
use super::{Run, Tree};

const PRICED_UNITS: u128 = 1_000_000_000;

/// Fuel drawn from a run's account. Dropping it without [`put_back`](Self::put_back) counts it all as used.
pub(crate) struct FuelLease {
    tree: Arc<Tree>,
    drawn: Option<FuelDraw>,
    /// The money reserved for this fuel, and the price. `None` if fuel is free.
    paid: Option<(MoneyReservation, Usd)>,
    unused: u64,
    /// Whether the lease was limited by the money left, rather than by the fuel left.
    pub(crate) is_cost_capped: bool,
}

impl FuelLease {
    pub(crate) async fn fill(run: &Run) -> Result<Self, Failure> {
        let (account, tree) = (&run.account, run.tree().clone());
        let left = lock(&tree.ledger).fuel_left(account.id);
        // A run that can start children takes only half of its fuel. The embedding program can start a child
        // at any moment, and fuel cannot be taken back from a running guest.
        let wanted = if run.grant.delegates() { left / 2 } else { left };
        let paid = match tree.policy().fuel_price.filter(|price| price.0 > 0) {
            None => None,
            Some(price) => {
                let most =
                    |unspent: Option<u64>| cost(wanted, price).min(unspent.unwrap_or(u64::MAX));
                Some((Box::pin(account.reserve_within(Call::Computation, most)).await?, price))
            }
        };
        let affordable =
            paid.as_ref().map_or(u64::MAX, |(hold, price)| fuel_for(hold.worst_case(), *price));
        let drawn = Some(lock(&tree.ledger).draw(account.id, wanted.min(affordable)));
        Ok(Self { tree, drawn, paid, unused: 0, is_cost_capped: affordable < wanted })
    }

    /// Charges the fuel that a run had used before its tree was resumed.
    pub(crate) async fn burn(run: &Run, mut fuel: u64) {
        while fuel > 0
            && let Ok(fuel_lease) = Self::fill(run).await
            && fuel_lease.fuel() > 0
        {
            let (held, burnt) = (fuel_lease.fuel(), fuel.min(fuel_lease.fuel()));
            fuel -= burnt;
            fuel_lease.put_back(held - burnt);
        }
    }

    pub(crate) fn fuel(&self) -> u64 {
        self.drawn.as_ref().map_or(0, FuelDraw::fuel)
    }

    pub(crate) fn put_back(mut self, unused: u64) {
        self.unused = unused;
    }
}

impl Drop for FuelLease {
    fn drop(&mut self) {
        if let Some((hold, price)) = self.paid.take() {
            hold.settle(Cost::Known(cost(self.fuel().saturating_sub(self.unused), price)));
        }
        if let Some(drawn) = self.drawn.take() {
            lock(&self.tree.ledger).put_back(drawn, self.unused);
        }
    }
}

fn cost(fuel: u64, price: Usd) -> u64 {
    (u128::from(fuel) * u128::from(price.0)).div_ceil(PRICED_UNITS).try_into().unwrap_or(u64::MAX)
}

fn fuel_for(money: u64, price: Usd) -> u64 {
    (u128::from(money) * PRICED_UNITS / u128::from(price.0)).try_into().unwrap_or(u64::MAX)
}
