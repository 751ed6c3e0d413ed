//! How children are described: in full to the operator, and in the host's words alone to an agent.

use lazaret_core::outcome::{Answer, Code, Failure, Status};
use serde_json::{Value, json};

use super::branches::Ended;
use super::race::Raced;
use crate::told::Told;
use crate::tree::Node;

/// Any other declared code is a stranger's text.
const WELL_KNOWN_CODES: [&str; 5] = ["needs_ocr", "encrypted", "unsupported", "corrupt", "empty"];

/// The failure of a parent that needed this child.
pub(super) fn child_failed(child: &Node, failure: &Failure) -> Failure {
    Failure::new(
        Code::ChildFailed,
        format!("the child `{}` gave no answer: {failure}", child.name()),
    )
}

pub(crate) fn told_of(child: &Node, failure: &Failure) -> Told {
    Told { failure: child_failed(child, failure), words: words_for(child, failure) }
}

fn words_for(child: &Node, failure: &Failure) -> String {
    format!("`{}` gave no answer ({})", child.name(), host_code(&failure.code))
}

fn host_code(code: &Code) -> &str {
    match code {
        Code::Declared(name) if !WELL_KNOWN_CODES.contains(&name.as_str()) => {
            Code::GuestFailed.as_str()
        }
        code => code.as_str(),
    }
}

pub(crate) fn branches_as_json(branches: &[Ended]) -> Value {
    branches.iter().map(|(branch, outcome)| entry(branch, outcome.as_ref().ok())).collect()
}

pub(crate) fn race_as_json(Raced { winner, alternatives }: &Raced) -> Value {
    let alternative = |(index, run): (usize, &std::sync::Arc<Node>)| {
        let promoted = winner.as_ref().filter(|winner| winner.index == index);
        let mut entry = entry(run, promoted.map(|winner| &winner.answer));
        entry["assumptions_sha256"] = json!(run.origin.as_ref().map(|it| &it.assumptions_sha256));
        entry["verdict"] = json!(run.state().verdict);
        entry
    };
    json!({
        "result": if winner.is_some() { "promoted" } else { "none" },
        "winner": winner.as_ref().map(|winner| winner.index),
        "alternatives": Value::from_iter(alternatives.iter().enumerate().map(alternative)),
    })
}

fn entry(run: &Node, answer: Option<&Answer>) -> Value {
    let failure = run.state().failure().cloned();
    let mut entry = json!({
        "name": run.name(),
        "run": run.id,
        "agent": **run.grant.name(),
        "status": failure.as_ref().map_or(Status::Answered, |failure| failure.code.status()),
        "spend": run.account.spend(),
    });
    if let Some(answer) = answer {
        entry["output"] = answer.output().clone();
    }
    if let Some(failure) = &failure {
        entry["error"] =
            json!({"code": host_code(&failure.code), "message": words_for(run, failure)});
    }
    entry
}
