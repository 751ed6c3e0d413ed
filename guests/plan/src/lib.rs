//! Runs a plan: a short Python program whose functions are the agent's tools and children.
//!
//! It is as untrusted as any other guest. It holds handles as plain strings, and the host checks each call.

#![cfg(target_arch = "wasm32")]

mod calls;
mod check;
mod clock;
mod compute;
mod concurrency;
mod fault;
mod interpreter;
mod prelude;
mod rewrite;
mod syntax;
mod transfer;
mod values;

use std::collections::BTreeMap;

use lazaret_guest::{Failure, File, RawJson, agent};
use serde::Deserialize;
use serde_json::{Value, json};

use self::bindings::lazaret::plan::planner;
use self::calls::Function;
use self::fault::Fault;
use self::interpreter::Interpreter;
use self::rewrite::Program;

mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "plan" });
}

/// What the host wants done.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Brief {
    /// Finds a plan's mistakes without running it.
    Check { source: String, functions: Functions },
    /// Runs a plan. With no `source`, the agent's model writes one.
    Run { source: Option<String>, input: Value, sealed: bool, host: Host },
    /// Runs a piece of a parent's plan.
    Compute { source: String, values: compute::Values },
}

/// By the name that a plan calls each.
type Functions = BTreeMap<String, Function>;

/// What a plan can reach.
#[derive(Default, Deserialize)]
struct Host {
    functions: Functions,
    /// The interfaces that this copy of the guest imports. Calling any other traps.
    imports: Vec<String>,
    /// How many children may run at once.
    concurrent: usize,
}

/// Runs a plan.
#[agent]
fn plan(brief: Value, documents: Vec<File>) -> Result<RawJson, Failure> {
    let output = match serde_json::from_value(brief).map_err(|_| Failure::new("guest_failed"))? {
        Brief::Check { source, functions } => {
            check::check(&source, &functions).map(|()| "null".to_owned())
        }
        Brief::Compute { source, values } => compute::run(&source, values),
        Brief::Run { source, input, sealed, host } => {
            let documents = documents.into_iter().map(|file| document(file, sealed)).collect();
            let variables = [("input", input), ("documents", documents)];
            let run = |source: &str| run(source, &variables, &host);
            source.map_or_else(|| write_and_run(&host.functions, run), |source| run(&source))
        }
    };
    output.map(RawJson).map_err(|fault| Failure::new(&json!(fault).to_string()))
}

/// A document's handle, or else what the reader made of it.
fn document(File { name, bytes, .. }: File, is_sealed: bool) -> Value {
    let mut document: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if !is_sealed {
        document["name"] = name.into();
    }
    document
}

fn run(source: &str, variables: &[(&str, Value)], host: &Host) -> Result<String, Fault> {
    let variables = variables.iter().map(|(name, it)| ((*name).to_owned(), values::to_python(it)));
    Interpreter::new(host, Program::of(source, &host.functions)?).run(variables.collect())
}

fn write_and_run(
    functions: &Functions,
    run: impl Fn(&str) -> Result<String, Fault>,
) -> Result<String, Fault> {
    let failed = |failure: planner::Failure| Fault::of_host(failure.code);
    let mut source = planner::write().map_err(failed)?;
    loop {
        let ended = check::check(&source, functions).and_then(|()| run(&source));
        let (code, line) = match &ended {
            Ok(output) if planner::accepts(output) => return ended,
            Ok(_) => ("invalid_output", source.lines().count() as u32),
            Err(fault) => fault.summary(),
        };
        match planner::repair(code, line).map_err(failed)? {
            Some(repaired) => source = repaired,
            None => return ended,
        }
    }
}
