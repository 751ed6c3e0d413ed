//! The closing summary.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use lazaret::{Count, Report, Spend, Status, Usd};

pub(super) struct Totals {
    started: Instant,
    by_status: BTreeMap<Status, u64>,
    spend: Spend,
}

impl Totals {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), by_status: BTreeMap::new(), spend: Spend::default() }
    }

    pub(super) fn add(&mut self, report: &Report) {
        *self.by_status.entry(report.status()).or_default() += 1;
        self.spend += report.spend;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_status.is_empty()
    }

    pub(super) fn all_answered(&self) -> bool {
        self.by_status.keys().all(|status| *status == Status::Answered)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("There were no files to read.");
        }
        let counts: Vec<_> = self
            .by_status
            .iter()
            .map(|(status, count)| format!("{} {status}", Count(*count)))
            .collect();
        let Spend { fuel, cost_micros, model_calls, .. } = self.spend;
        write!(f, "\n{} in {:.2} s. ", counts.join(", "), self.started.elapsed().as_secs_f64())?;
        let calls = if model_calls == 1 { "call" } else { "calls" };
        write!(
            f,
            "Spent {} fuel and {}, with {} model {calls}.",
            Count(fuel),
            Usd(cost_micros),
            Count(model_calls)
        )
    }
}
