//! The metrics at `/metrics`. No label holds content or names a token, though some name a mailbox.

use std::time::Duration;

use lazaret::{Report, Spend, Status};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labelled<const N: usize> = Family<[(&'static str, String); N], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    runs: Labelled<2>,
    failures: Labelled<1>,
    refusals: Labelled<1>,
    seconds: Histogram,
    fuel: Counter,
    cost: Counter,
    model_calls: Counter,
    tool_calls: Counter,
    not_audited: Counter,
    levels: [Gauge; 5],
}

/// The current values of the gauges.
pub(crate) struct Gauges {
    pub(crate) running: usize,
    pub(crate) queued: usize,
    pub(crate) sandboxes: usize,
    pub(crate) is_journal_failing: bool,
    pub(crate) outages: usize,
    pub(crate) failing_mailboxes: usize,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("lazaret");
        let (all, seconds) = (&mut registry, Histogram::new(exponential_buckets(0.001, 2.0, 18)));
        Self {
            runs: add(all, "runs", "Results, by agent and status"),
            failures: add(all, "failures", "Results with an error, by its code"),
            refusals: add(all, "refusals", "Requests that were refused, by code"),
            seconds: {
                all.register("run_duration_seconds", "From acceptance to result", seconds.clone());
                seconds
            },
            fuel: add(all, "fuel", "Fuel burnt"),
            cost: add(all, "cost_micros", "Money spent, in millionths of a dollar"),
            model_calls: add(all, "model_calls", "Requests sent to models"),
            tool_calls: add(all, "tool_calls", "Calls to tools"),
            not_audited: add(all, "not_audited", "Results with the caveat not_audited"),
            levels: [
                add(all, "runs_running", "Runs that have their turn, or are with the workers"),
                add(all, "runs_queued", "Runs that wait for their turn"),
                add(all, "live_instances", "Places in the pool of sandboxes that are taken"),
                add(all, "journal_failing", "1 while the journal cannot be written"),
                add(all, "outages", "Models and read tools that are down"),
            ],
            registry,
        }
    }

    /// `before` is the spend that was already counted before the run was resumed.
    pub(crate) fn count_result(&self, report: &Report, before: Spend, took: Duration) {
        self.runs
            .get_or_create(&[
                ("agent", report.agent.clone()),
                ("status", report.status().to_string()),
            ])
            .inc();
        if let Some(failure) =
            report.outcome.as_ref().err().filter(|_| report.status() != Status::Suspended)
        {
            self.failures.get_or_create(&[("code", failure.code.to_string())]).inc();
        }
        self.seconds.observe(took.as_secs_f64());
        self.not_audited.inc_by(report.caveats.iter().any(|it| it.code == "not_audited").into());
        self.count_spend(report.spend, before);
    }

    pub(crate) fn count_spend(&self, spend: Spend, before: Spend) {
        self.fuel.inc_by(spend.fuel);
        self.cost.inc_by(spend.cost_micros.saturating_sub(before.cost_micros));
        self.model_calls.inc_by(spend.model_calls.saturating_sub(before.model_calls));
        self.tool_calls.inc_by(spend.tool_calls.saturating_sub(before.tool_calls));
    }

    pub(crate) fn count_refusal(&self, code: &str) {
        self.refusals.get_or_create(&[("code", code.to_owned())]).inc();
    }

    /// `overview` has the gauges that are read anew for each request.
    pub(crate) fn text(&self, levels: Gauges, overview: &Registry) -> String {
        let Gauges { running, queued, sandboxes, is_journal_failing, outages, .. } = levels;
        let levels = [running, queued, sandboxes, is_journal_failing.into(), outages];
        for (gauge, level) in self.levels.iter().zip(levels) {
            gauge.set(level as i64);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = encode_registry(&mut text, &self.registry).and_then(|()| encode(&mut text, overview));
        text
    }
}
