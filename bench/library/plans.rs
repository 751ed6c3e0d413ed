//! What one run of a ten-line plan costs, beside the same agent as a compiled Python guest.
//!
//! It takes the path of that guest, and prints one JSON object with the microseconds of each round.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lazaret::tool::{Effect, Tool};
use lazaret::{Config, Input, Job, Runtime};
use serde_json::{Value, json};

const ROUNDS: usize = 15;

async fn job(code: &str, rows: usize) -> Result<Job> {
    let allow = "allow = ['tool:orders', 'effect:read', 'text:select']";
    let row =
        |id: usize| json!({"id": id, "late": id % 2 == 1, "note": format!("Order {id} is held.")});
    let orders = json!({"orders": Value::from_iter((0..rows).map(row))});
    let tool = Tool::function(Effect::Read, "{}".parse()?, move |_| {
        std::future::ready(Ok(orders.clone()))
    });
    let config: Config = format!("scope.{allow}\n[agents.it]\n{allow}\n{code}").parse()?;
    let runtime = Runtime::new(config.tool("orders", tool).without_journal())?;
    Ok(runtime.prepare(runtime.task("it")?).await?)
}

/// The microseconds of one run, as the mean of `runs`. `rows` is even.
async fn round(job: &Job, rows: usize, runs: u32) -> Result<f64> {
    let expected =
        json!({"late": rows / 2, "all": rows, "note": format!("Order {} is held.", rows - 1)});
    let started = Instant::now();
    for _ in 0..runs {
        ensure!(job.run(Input::documents("", [])).await.outcome?.into_output() == expected);
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / f64::from(runs))
}

#[tokio::main]
pub(crate) async fn measure() -> Result<()> {
    let guest = std::env::args().nth(2).context("give the path of the compiled guest")?;
    let plan = format!("plan = {:?}", Path::new(env!("CARGO_MANIFEST_DIR")).join("ten_lines.py"));
    let compiled = format!("wasm = {guest:?}\ntrusted = true");
    let mut sides = Vec::new();
    for (name, code, rows, runs) in [
        ("plan", &plan, 4, 200),
        ("compiled", &compiled, 4, 200),
        ("1000 rows", &plan, 1_000, 5),
        ("10000 rows", &plan, 10_000, 1),
    ] {
        sides.push((name, job(code, rows).await?, rows, runs, Vec::new()));
    }
    // The runs are made on a worker thread, as those of a batch or a server are.
    let measuring = tokio::spawn(async move {
        for _ in 0..ROUNDS {
            for (_, job, rows, runs, times) in &mut sides {
                times.push(round(job, *rows, *runs).await?);
            }
        }
        anyhow::Ok(Value::from_iter(sides.into_iter().map(|(name, .., times)| (name, times))))
    });
    println!("{}", measuring.await??);
    Ok(())
}
