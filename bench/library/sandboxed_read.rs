//! The `read` agent on one file, from bytes in memory to checked output, on one thread.
//!
//! usage: `library sandboxed-read FILE RUNS`. It prints the microseconds that a run took, and its answer.

use std::time::Instant;

use anyhow::{Context, Result};
use lazaret::{Agent, Config, Input, Runtime, Task};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn measure() -> Result<()> {
    let mut arguments = std::env::args().skip(2);
    let (path, runs) = arguments.next().zip(arguments.next()).context("give a file and a count")?;
    let (bytes, runs): (_, u32) = (std::fs::read(&path)?, runs.parse()?);
    let job = Runtime::new(Config::default())?.prepare(Task::new(Agent::builtin("read")?)).await?;
    let read = async || job.run(Input::document(&path, bytes.clone())).await.outcome;
    let (answer, started) = (read().await?, Instant::now());
    for _ in 0..runs {
        read().await?;
    }
    let microseconds = started.elapsed().as_secs_f64() * 1e6 / f64::from(runs);
    println!("{}", json!({"microseconds": microseconds, "output": answer.output()}));
    Ok(())
}
