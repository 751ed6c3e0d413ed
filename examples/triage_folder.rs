//! What `lazaret run triage FOLDER` does, through the library.
//!
//!     cargo run --example triage_folder -- examples/inbox

use lazaret::{Agent, Config, Runtime, Task};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    lazaret::serve_as_compiler();
    let folder = std::env::args_os().nth(1).ok_or("give a folder of mail")?;

    let runtime = Runtime::new(Config::default())?;
    let job = runtime.prepare(Task::new(Agent::builtin("triage")?)).await?;

    let mut reports = job.run_all(job.walk(folder), std::thread::available_parallelism()?);
    while let Some(report) = reports.next().await {
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}
