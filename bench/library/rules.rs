//! What two rules and a quota add to a write, with a million quota keys stored.
//!
//! The tools are Rust functions that return at once, so nothing hides the host's own cost. A write is timed from
//! the end of the lookup before it to the end of its run. It prints one JSON object with the median
//! microseconds of each round.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, ensure};
use lazaret::front::QuotaFilter;
use lazaret::tool::{Effect, Quota, Rule, Tool};
use lazaret::{Config, Input, Runtime, lock};
use serde_json::json;

const ROUNDS: usize = 21;
const CALLS: usize = 100;
const KEYS: u64 = 1_000_000;

struct Desk {
    runtime: Runtime,
    looked_up: Arc<Mutex<Instant>>,
}

impl Desk {
    fn new(folder: &Path, journal: &Path, is_ruled: bool) -> Result<Self> {
        let allow = "allow = ['tool:find_order', 'tool:refund', 'effect:read', 'effect:write']";
        let wasm = folder.join("refunder.wasm");
        let config = format!(
            "scope.{allow}\n[agents.desk]\nwasm = {wasm:?}\ntrusted = true\n{allow}\noutput_schema = {{}}"
        );
        let schema = || r#"{"properties": {"order": {}, "amount": {}}}"#.parse();
        let looked_up = Arc::new(Mutex::new(Instant::now()));
        let clock = looked_up.clone();
        let find_order = Tool::function(Effect::Read, schema()?, move |call| {
            *lock(&clock) = Instant::now();
            async move { Ok(json!({"id": call.arguments["order"], "total": 40})) }
        });
        let mut refund = Tool::function(Effect::Write, schema()?, |_| async { Ok(json!(true)) });
        if is_ruled {
            let was_found =
                "results.find_order.exists(o, o.id == args.order && args.amount <= o.total)";
            refund = refund.rule(Rule::require(was_found)?).rule(Rule::require("args.amount > 0")?);
            refund = refund.quota(Quota::calls(1).per("args.order")?);
        }
        let config =
            config.parse::<Config>()?.tool("find_order", find_order).tool("refund", refund);
        Ok(Self { runtime: Runtime::new(config.journal(journal))?, looked_up })
    }

    async fn refund(&self, order: usize) -> Result<f64> {
        let task =
            self.runtime.task("desk")?.input(json!({"order": order.to_string(), "amount": 19.99}));
        let report = self.runtime.prepare(task).await?.run(Input::documents("", [])).await;
        let microseconds = lock(&self.looked_up).elapsed().as_secs_f64() * 1e6;
        report.outcome?;
        Ok(microseconds)
    }
}

/// Adds counts to the journal's one quota. Their keys are random, as digests are.
fn fill(journal: &Path) -> Result<()> {
    let numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)";
    let insert = "INSERT INTO quota_counts SELECT quota, 0, randomblob(32), 1000000 FROM quotas, n";
    let database = rusqlite::Connection::open(journal)?;
    database.execute(&format!("{numbers} {insert}"), [KEYS])?;
    Ok(database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[tokio::main]
pub(crate) async fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    std::fs::write(folder.join("refunder.wasm"), wat::parse_str(include_str!("../refunder.wat"))?)?;
    let ruled = Desk::new(folder, &folder.join("ruled.sqlite"), true)?;
    let plain = Desk::new(folder, &folder.join("plain.sqlite"), false)?;
    ruled.refund(0).await?;
    ruled.runtime.flush_journal();
    fill(&folder.join("ruled.sqlite"))?;

    let (mut ruled_times, mut plain_times) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for order in round * CALLS + 1..=(round + 1) * CALLS {
            with.push(ruled.refund(order).await?);
            without.push(plain.refund(order).await?);
        }
        ruled_times.push(median(with));
        plain_times.push(median(without));
    }
    ensure!(ruled.refund(1).await.is_err(), "an order was refunded twice");
    let usage = ruled.runtime.journal()?.quotas(&QuotaFilter::default())?;
    ensure!(usage[0].keys == KEYS + 1 + (ROUNDS * CALLS) as u64);
    println!("{}", json!({"ruled": ruled_times, "plain": plain_times}));
    Ok(())
}
