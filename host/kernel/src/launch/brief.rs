//! The input of the built-in guests that run prompts and plans.

use std::sync::Arc;

use lazaret_core::Kind;
use lazaret_engine::package_interface;
use serde_json::{Value, json};

use crate::plan::functions_granted;
use crate::policy::{PlanFile, PlanSource, interpreter_imports};
use crate::report::Step;
use crate::run::Run;
use crate::store::TapeStart;

const FOLLOW_UP: &str = "follow_up";

/// For a follow-up, `input` is the question.
pub(super) fn for_prompt(
    run: &Run,
    (instructions, steps, is_sealed): (&str, u32, bool),
    input: Value,
    findings: Option<Value>,
) -> Value {
    let (input, follow_up) = match input {
        input if !run.is_follow_up() => (input, None),
        Value::String(question) => (json!({}), Some(question)),
        opened => (json!({}), Some(opened.to_string())),
    };
    json!({
        "instructions": instructions, "steps": steps, "sealed": is_sealed,
        "input": input, "findings": findings, "imports": interpreter_imports(&run.grant),
        "follow_up": follow_up, "follow_ups": follow_ups(run),
    })
}

/// The children that a model can ask a follow-up. There are none if the operator uses that tool's name.
fn follow_ups(run: &Run) -> Vec<&str> {
    let slots = |kind| run.grant.slots(kind).map(|(_, name)| name);
    if slots(Kind::Tool).chain(slots(Kind::Agent)).any(|name| name == FOLLOW_UP) {
        return Vec::new();
    }
    let takes_one = |name: &&str| {
        run.policy().agents.get(*name).is_some_and(|it| it.is_prompt() && !it.in_background)
    };
    slots(Kind::Agent).filter(takes_one).collect()
}

pub(super) fn for_plan(run: &Run, source: &PlanSource, is_sealed: bool, input: Value) -> Value {
    if let PlanSource::Piece(piece, _) = source {
        return json!({"do": "compute", "source": piece, "values": input});
    }
    let source = source.file().map(|file| &file.source);
    let host = json!({
        "functions": functions_granted(&run.grant), "imports": interpreter_imports(&run.grant),
        "concurrent": run.grant.limits.concurrent.0.min(u32::MAX.into()),
    });
    json!({"do": "run", "source": source, "input": input, "sealed": is_sealed, "host": host})
}

/// Keeps what the host needs while a plan runs: the file to quote in errors, or the input for a planner's model.
pub(super) fn note_plan(
    run: &Run,
    source: &PlanSource,
    input: &Value,
    recalled: Option<&TapeStart>,
) {
    match source {
        PlanSource::Piece(_, file) => run.state().plan_file = file.clone(),
        PlanSource::File(file) => {
            let file =
                recalled.and_then(|start| recalled_plan(file, start)).unwrap_or(file.clone());
            run.note(|| Step::Planned(file.source.clone()));
            run.state().plan_file = Some(file);
        }
        PlanSource::Planner(_) => {
            run.state().trusted_input = run.has_trusted_input.then(|| input.to_string());
        }
    }
}

/// `file`, with the text that a resumed plan was started with.
fn recalled_plan(file: &PlanFile, start: &TapeStart) -> Option<Arc<PlanFile>> {
    let brief: Value = serde_json::from_str(&start.input).ok()?;
    Some(Arc::new(PlanFile::new(file.path.clone(), brief["source"].as_str()?)))
}

/// The brief that a resumed prompt agent was started with. Version 1 of the journal has no `imports` in it.
pub(super) fn recalled_for_prompt(start: &TapeStart) -> String {
    let mut brief: Value = serde_json::from_str(&start.input).unwrap_or_default();
    match brief.as_object_mut().filter(|it| !it.contains_key("imports")) {
        Some(members) => {
            let imports = start.imports.iter().filter_map(|name| package_interface(name));
            members.insert("imports".to_owned(), imports.collect());
            brief.to_string()
        }
        None => start.input.clone(),
    }
}
