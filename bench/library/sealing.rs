//! What sealing adds to a child that returns 1 KB of text to a guest.
//!
//! The sides differ only in whether the child is trusted. It prints one JSON object with the
//! microseconds that a child took in each round.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use lazaret::{Input, Job, Runtime};
use serde_json::json;

const ROUNDS: usize = 201;

/// As many as `parent.wat` calls.
const CHILDREN: usize = 500;

async fn job(folder: &Path, is_trusted: bool) -> Result<Job> {
    let (parent, child) = (folder.join("parent.wasm"), folder.join("child.wasm"));
    let config = format!(
        "scope.allow = ['agent:delegate', 'agent:child']
        limits.descendants = {CHILDREN}
        [agents.parent]
        wasm = {parent:?}
        trusted = true
        allow = ['agent:delegate', 'agent:child']
        output_schema = {{}}
        [agents.child]
        wasm = {child:?}
        trusted = {is_trusted}
        output_schema.properties = {{ ok.type = 'boolean', note.type = 'string' }}"
    );
    let runtime = Runtime::new(config.parse::<lazaret::Config>()?.without_journal())?;
    Ok(runtime.prepare(runtime.task("parent")?).await?)
}

async fn round(job: &Job, is_sealed: bool) -> Result<f64> {
    let started = Instant::now();
    let report = job.run(Input::documents("", [])).await;
    let microseconds = started.elapsed().as_secs_f64() * 1e6 / CHILDREN as f64;
    report.outcome?;
    let as_meant = report.children.iter().filter(|child| child.tainted_by.is_some() == is_sealed);
    ensure!(as_meant.count() == CHILDREN);
    Ok(microseconds)
}

/// On one thread, so that waking another does not hide the difference.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn measure() -> Result<()> {
    let output = json!({"ok": true, "note": "word ".repeat(200)}).to_string();
    let child = format!(
        "(data (i32.const 64) {output:?})
         (func $run (param i32) (result i32) (call $return (i32.const 0) (i32.const 64) (i32.const {})))",
        output.len()
    );
    let child = include_str!("../../tests/guests/wat/frame.wat").replace("(;guest;)", &child);
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("child.wasm"), wat::parse_str(child)?)?;
    std::fs::write(
        folder.path().join("parent.wasm"),
        wat::parse_str(include_str!("../parent.wat"))?,
    )?;

    let (sealing, plain) = (job(folder.path(), false).await?, job(folder.path(), true).await?);
    let (mut sealed_times, mut plain_times) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        sealed_times.push(round(&sealing, true).await?);
        plain_times.push(round(&plain, false).await?);
    }
    println!("{}", json!({"sealed": sealed_times, "plain": plain_times}));
    Ok(())
}
