//! How much of a parent's remaining budget each new child gets.

use std::num::NonZeroU32;

use crate::ledger::Budget;

/// One child's weight, as a fraction of the total weight of the children that start together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    weight: u64,
    total: u64,
}

impl Part {
    /// One `Part` for each of `weights`.
    pub fn each(weights: &[NonZeroU32]) -> impl Iterator<Item = Self> {
        let total = weights.iter().map(|weight| u64::from(weight.get())).sum();
        weights.iter().map(move |weight| Self { weight: weight.get().into(), total })
    }

    /// This child's share of `amount`, after the parent keeps a tenth.
    fn of(self, amount: u64) -> u64 {
        let given = u128::from(less_a_tenth(amount)).saturating_mul(self.weight.into());
        given.checked_div(self.total.into()).and_then(|part| part.try_into().ok()).unwrap_or(0)
    }
}

/// The rule by which a child is funded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// A single child whose parent keeps running. It gets a quarter of the fuel, or up to nine
    /// tenths if its fuel limit was stated.
    Lone {
        /// Whether its fuel limit was stated.
        states_fuel: bool,
    },
    /// Children that the parent waits for. They split its fuel, and share its money and calls.
    Together(Part),
    /// Branches split fuel, money and calls, so that none can starve another.
    Branch(Part),
}

impl Share {
    /// A child's budget, given what its parent has `left` and the child's own `limits`.
    pub fn of(self, left: Budget, limits: Budget) -> Budget {
        let offered = match self {
            Self::Lone { states_fuel: false } => Budget { fuel: left.fuel / 4, ..left },
            Self::Lone { states_fuel: true } => Budget { fuel: less_a_tenth(left.fuel), ..left },
            Self::Together(part) => Budget { fuel: part.of(left.fuel), ..left },
            Self::Branch(part) => Budget {
                fuel: part.of(left.fuel),
                cost_micros: left.cost_micros.map(|money| part.of(money)),
                model_calls: part.of(left.model_calls),
                tool_calls: part.of(left.tool_calls),
            },
        };
        offered.within(limits)
    }
}

impl Budget {
    /// The lower of the two in each dimension.
    pub fn within(self, other: Self) -> Self {
        Self {
            fuel: self.fuel.min(other.fuel),
            cost_micros: self.cost_micros.into_iter().chain(other.cost_micros).min(),
            model_calls: self.model_calls.min(other.model_calls),
            tool_calls: self.tool_calls.min(other.tool_calls),
        }
    }

    /// One of `parts` equal shares of the money and calls not already `promised` to other children.
    /// Fuel is unchanged, since theirs was deducted when they started.
    pub fn unpromised(self, promised: &[Self], parts: u64) -> Self {
        let part = |all: u64, of: fn(&Self) -> u64| {
            promised.iter().map(of).fold(all, u64::saturating_sub).checked_div(parts).unwrap_or(0)
        };
        Self {
            fuel: self.fuel,
            cost_micros: self.cost_micros.map(|all| part(all, |it| it.cost_micros.unwrap_or(0))),
            model_calls: part(self.model_calls, |it| it.model_calls),
            tool_calls: part(self.tool_calls, |it| it.tool_calls),
        }
    }
}

fn less_a_tenth(amount: u64) -> u64 {
    amount.saturating_sub(amount / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEFT: Budget =
        Budget { fuel: 1_000, cost_micros: Some(200), model_calls: 9, tool_calls: 40 };

    fn parts(weights: &[u32]) -> Vec<Part> {
        Part::each(
            &weights.iter().map(|weight| NonZeroU32::new(*weight).unwrap()).collect::<Vec<_>>(),
        )
        .collect()
    }

    #[test]
    fn branches_split_everything_by_weight_after_the_parents_tenth() {
        let budgets: Vec<_> =
            parts(&[2, 1]).into_iter().map(|part| Share::Branch(part).of(LEFT, LEFT)).collect();
        let large = Budget { fuel: 600, cost_micros: Some(120), model_calls: 6, tool_calls: 24 };
        let small = Budget { fuel: 300, cost_micros: Some(60), model_calls: 3, tool_calls: 12 };
        assert_eq!(budgets, [large, small]);
    }

    #[test]
    fn other_children_split_only_the_fuel() {
        for part in parts(&[1, 1, 1]) {
            assert_eq!(Share::Together(part).of(LEFT, LEFT), Budget { fuel: 300, ..LEFT });
        }
        assert_eq!(Share::Lone { states_fuel: false }.of(LEFT, LEFT), Budget { fuel: 250, ..LEFT });
    }

    #[test]
    fn a_stated_limit_holds_and_never_takes_the_parents_tenth() {
        let stated = Budget { fuel: 700, cost_micros: Some(5), model_calls: 1, tool_calls: 0 };
        assert_eq!(Share::Lone { states_fuel: true }.of(LEFT, stated), stated);
        assert_eq!(Share::Lone { states_fuel: true }.of(LEFT, LEFT).fuel, 900);
    }
}
