//! A model's prices: the actual cost of a call, and its worst-case cost.

use lazaret_core::Usd;

use super::completion::Usage;

/// Prices per million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Price {
    pub(super) input: Usd,
    pub(super) output: Usd,
    /// Defaults to the price of `input`.
    pub(super) cached_input: Option<Usd>,
    /// Defaults to 1.25 times the price of `input`, as at Anthropic.
    pub(super) cache_write: Option<Usd>,
}

impl Price {
    pub(super) fn is_free(self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cached_input, self.cache_write];
        all.into_iter().flatten().all(|price| price.0 == 0)
    }

    /// The cost of `usage` in millionths of a dollar, rounded up.
    pub(super) fn of(self, usage: Usage) -> u64 {
        let written = usage.cache_writes.min(usage.input);
        let cached = usage.cached.min(usage.input - written);
        let usual_write = Usd(self.input.0.saturating_add(self.input.0.div_ceil(4)));
        let parts = [
            (usage.input - written - cached, self.input),
            (cached, self.cached_input.unwrap_or(self.input)),
            (written, self.cache_write.unwrap_or(usual_write)),
            (usage.output, self.output),
        ];
        let costs = parts.map(|(tokens, price)| u128::from(tokens) * u128::from(price.0));
        let total = costs.into_iter().fold(0, u128::saturating_add);
        total.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
    }

    /// The most that a request can cost, if it asks for `marked` of its input tokens to be cached.
    ///
    /// If `cache_write` is set, all input counts as written, since some providers cache without being asked.
    pub(super) fn worst_case(self, input: u64, marked: u64, output: u64) -> u64 {
        let written = if self.cache_write.is_some() { input } else { marked };
        let cost = |cached, cache_writes| {
            self.of(Usage { input, cached, cache_writes, output, is_complete: true })
        };
        cost(0, 0).max(cost(input, 0)).max(cost(0, written))
    }
}
