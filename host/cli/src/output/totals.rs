//! Adds up a batch's results for the closing summary.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use lazaret::{Count, Report, Spend, Status, Usd};
use lazaret_core::text::counted;

pub(crate) struct Totals {
    started: Instant,
    by_status: BTreeMap<Status, u64>,
    spend: Spend,
    /// How many inputs failed with a temporary error.
    pub(crate) retryable: u64,
    /// Results from before a resume.
    earlier: u64,
    earlier_unanswered: u64,
}

impl Totals {
    pub(crate) fn after(earlier: u64, earlier_unanswered: u64) -> Self {
        Self {
            started: Instant::now(),
            by_status: BTreeMap::new(),
            spend: Spend::default(),
            retryable: 0,
            earlier,
            earlier_unanswered,
        }
    }

    pub(crate) fn add_earlier(&mut self, is_answered: bool) {
        self.earlier += 1;
        self.earlier_unanswered += u64::from(!is_answered);
    }

    /// Stops counting an earlier failed row, because a new result replaces it.
    pub(crate) fn forget_an_earlier_failure(&mut self) {
        self.earlier -= 1;
        self.earlier_unanswered -= 1;
    }

    pub(crate) fn add(&mut self, result: &Report) {
        *self.by_status.entry(result.status()).or_default() += 1;
        self.retryable += u64::from(result.is_retryable());
        self.spend += result.spend;
        self.spend += result.bookkeeping.waived;
    }

    pub(crate) fn count(&self) -> u64 {
        self.earlier + self.by_status.values().sum::<u64>()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_status.is_empty() && self.earlier == 0
    }

    pub(crate) fn all_answered(&self) -> bool {
        self.earlier_unanswered == 0
            && self.by_status.keys().all(|status| *status == Status::Answered)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("No input was read.");
        }
        let mut counts: Vec<_> = self
            .by_status
            .iter()
            .map(|(status, count)| format!("{} {status}", Count(*count)))
            .collect();
        if self.earlier > 0 {
            counts.push(format!(
                "{} done before ({} of them unanswered)",
                Count(self.earlier),
                Count(self.earlier_unanswered)
            ));
        }
        let Spend { fuel, cost_micros, model_calls, .. } = self.spend;
        write!(f, "\n{} in {:.2} s. ", counts.join(", "), self.started.elapsed().as_secs_f64())?;
        let calls = counted(model_calls, "model call");
        write!(f, "Spent {} fuel and {}, with {calls}.", Count(fuel), Usd(cost_micros))
    }
}
