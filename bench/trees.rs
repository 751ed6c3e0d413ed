//! What a tree costs as it grows. It prints one JSON object with a list of rounds for each figure.

use std::alloc::System;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lazaret::children::Child;
use lazaret::model::{Model, Reply};
use lazaret::{Config, Input, Runtime, Status};
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use wasmtime::{Result, ensure};

/// A sandbox's memory is mapped apart from the heap, so this counts the host's copies alone.
#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const ROUNDS: usize = 7;
const SLOW: Duration = Duration::from_millis(250);
const LARGE: usize = 16 << 20;

#[derive(Clone, Copy)]
enum Pace {
    InTurn,
    AtOnce,
}

struct Used {
    time: Duration,
    heap_bytes: usize,
}

/// Runs one tree. What is measured starts once the root holds its document, and ends with the report.
async fn tree(
    runtime: &Runtime,
    agent: &str,
    (count, pace): (usize, Pace),
    document: usize,
) -> Result<Used> {
    let (input, children) =
        (Input::document("a", vec![b'x'; document]), vec![Child::new(agent); count]);
    let mut start = None;
    let report = runtime
        .supervise("lead", input, async |lead| {
            start = Some((Instant::now(), Region::new(HEAP)));
            match pace {
                Pace::AtOnce => _ = lead.branches(&children, &[]).await?,
                Pace::InTurn => {
                    for child in children {
                        lead.call(&[child]).await?;
                    }
                }
            }
            Ok(Value::Null)
        })
        .await?;
    let Some((started, heap)) = start else { wasmtime::bail!("the root did not start") };
    let used = Used { time: started.elapsed(), heap_bytes: heap.change().bytes_allocated };
    let answered = report.children.iter().filter(|child| child.status == Some(Status::Answered));
    ensure!(answered.count() == count && report.caveats.is_empty(), "{:?}", report.caveats);
    Ok(used)
}

fn runtime(capabilities: &str, agent: &str) -> Result<Runtime> {
    let config = format!(
        "scope.allow = ['agent:delegate', {capabilities}]\n\
         limits = {{ descendants = 1000, concurrent = 1000 }}\n{agent}"
    );
    let slow = Model::scripted(|_| Reply::text("true").after(SLOW));
    Ok(Runtime::new(config.parse::<Config>()?.without_journal().model("default", slow))?)
}

#[tokio::main]
async fn main() -> Result<()> {
    lazaret::serve_as_compiler();
    let folder = tempfile::tempdir()?;
    let wasm = folder.path().join("tiny.wasm");
    let frame = include_str!("../tests/guests/wat/frame.wat");
    let guest = frame.replace("(;guest;)", include_str!("../tests/guests/wat/answer.wat"));
    std::fs::write(&wasm, wat::parse_str(guest)?)?;
    let tiny = runtime(
        "'agent:tiny'",
        &format!("agents.tiny = {{ wasm = {wasm:?}, output_schema = {{}} }}"),
    )?;
    let asking = runtime(
        "'agent:asker', 'model:default'",
        "agents.asker = { instructions = 'Answer.', output_schema = {} }",
    )?;

    let mut figures: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    let mut record = |name: String, figure: f64| figures.entry(name).or_default().push(figure);
    for _ in 0..ROUNDS {
        for count in [1, 8] {
            let used = tree(&asking, "asker", (count, Pace::AtOnce), 1_024).await?;
            record(format!("ms, {count} slow"), used.time.as_secs_f64() * 1e3);
        }
        for (pace, name) in [(Pace::InTurn, "in turn"), (Pace::AtOnce, "at once")] {
            // Both sizes run 1,000 children in all, so that they see the same noise.
            for count in [10, 1_000] {
                let mut time = Duration::ZERO;
                for _ in 0..1_000 / count {
                    time += tree(&tiny, "tiny", (count, pace), 1_024).await?.time;
                }
                record(format!("µs, {count} {name}"), time.as_secs_f64() * 1e3);
            }
        }
        for (size, name) in [(1_024, "small"), (LARGE, "large")] {
            let used = tree(&tiny, "tiny", (32, Pace::AtOnce), size).await?;
            record(format!("KiB, {name}"), used.heap_bytes as f64 / 32.0 / 1_024.0);
        }
    }
    println!("{}", json!(figures));
    Ok(())
}
