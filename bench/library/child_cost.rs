//! What governing a fresh child costs, beside a bare, tuned wasmtime instance and call.
//!
//! Both sides run the same tiny component on the same document. It prints one JSON object with the
//! microseconds that a run took on each side.

use std::time::Instant;

use lazaret::{Agent, Config, Input, Job, Runtime, Task};
use serde_json::json;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Linker, Lower,
};
use wasmtime::error::Context;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Result, Store, ensure};

const RUNS: u32 = 4_000;
const DOCUMENT: &[u8] = &[b'x'; 1_024];
const SCHEMA: &str = r#"{"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false}"#;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Document<'a> {
    name: &'a str,
    bytes: &'a [u8],
}

/// The fastest way to a fresh instance with fuel: pooled, kept resident, synchronous, unchecked.
struct Bare {
    code: InstancePre<()>,
    run: ComponentExportIndex,
}

impl Bare {
    fn new(guest: &[u8]) -> Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(2 << 20)
            .table_keep_resident(64 << 10)
            .pagemap_scan(Enabled::Auto);
        let engine =
            Engine::new(wasmtime::Config::new().consume_fuel(true).allocation_strategy(pool))?;
        let component = Component::from_binary(&engine, guest)?;
        let interface = component.get_export_index(None, "lazaret:agent/agent@0.1.0");
        let run = component.get_export_index(interface.as_ref(), "run").context("no `run`")?;
        Ok(Self { code: Linker::new(&engine).instantiate_pre(&component)?, run })
    }

    fn round(&self) -> Result<f64> {
        let started = Instant::now();
        for _ in 0..RUNS {
            let mut store = Store::new(self.code.engine(), ());
            store.set_fuel(1_000_000)?;
            let instance = self.code.instantiate(&mut store)?;
            let run = instance
                .get_typed_func::<(&str, &[Document<'_>]), (Result<String, String>,)>(
                    &mut store, self.run,
                )?;
            let (output,) =
                run.call(&mut store, ("{}", &[Document { name: "a", bytes: DOCUMENT }]))?;
            ensure!(output.as_deref() == Ok(r#"{"ok":true}"#));
        }
        Ok(microseconds_a_run(started))
    }
}

async fn governed_round(job: &Job) -> Result<f64> {
    let started = Instant::now();
    for _ in 0..RUNS {
        ensure!(job.run(Input::document("a", DOCUMENT)).await.outcome?.output()["ok"] == true);
    }
    Ok(microseconds_a_run(started))
}

fn microseconds_a_run(started: Instant) -> f64 {
    started.elapsed().as_secs_f64() * 1e6 / f64::from(RUNS)
}

#[tokio::main]
pub(crate) async fn measure() -> Result<()> {
    let frame = include_str!("../../tests/guests/wat/frame.wat");
    let guest = wat::parse_str(
        frame.replace("(;guest;)", include_str!("../../tests/guests/wat/answer.wat")),
    )?;
    let bare = Bare::new(&guest)?;
    let task = Task::new(Agent::from_bytes("answer", guest)?).output_schema(SCHEMA.parse()?);
    let job = Runtime::new(Config::default().without_journal())?.prepare(task.clone()).await?;
    let auditing = Runtime::new(Config::default())?;
    let audited = auditing.prepare(task).await?;

    // The first round warms both pools.
    let mut times = json!({});
    for _ in 0..2 {
        times = json!({"bare": bare.round()?, "governed": governed_round(&job).await?, "audited": governed_round(&audited).await?});
        auditing.flush_journal();
    }
    println!("{times}");
    Ok(())
}
