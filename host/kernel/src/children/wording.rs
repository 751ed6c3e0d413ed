//! Formats children's results. The operator gets full errors; an agent gets only host-written text.

use lazaret_core::{Answer, Code, Failure, Status};
use serde_json::{Value, json};

use crate::policy::Definition;
use crate::report::RecoverableError;
use crate::run::{EndedBranch, RaceResult, Run};

/// Error codes that any child may pass to its parent. Other codes in an unpinned manifest are untrusted text.
const WELL_KNOWN_CODES: [&str; 5] = ["needs_ocr", "encrypted", "unsupported", "corrupt", "empty"];

/// The failure of a parent that needed this child.
pub(super) fn child_failed(child: &Run, failure: &Failure) -> Failure {
    Failure::new(
        Code::ChildFailed,
        format!("the child `{}` gave no answer: {failure}", child.name()),
    )
    .retryable_if(failure.retryable)
}

pub(crate) fn error_for_parent(child: &Run, failure: &Failure) -> RecoverableError {
    RecoverableError { failure: child_failed(child, failure), words: words_for(child, failure) }
}

fn words_for(child: &Run, failure: &Failure) -> String {
    format!("`{}` gave no answer ({})", child.name(), host_code(child, &failure.code))
}

fn host_code<'a>(child: &Run, code: &'a Code) -> &'a str {
    code_for_a_parent(&child.grant.definition, code)
}

/// The error code that a parent sees. An untrusted manifest's own codes become `guest_failed`.
pub fn code_for_a_parent<'a>(child: &Definition, code: &'a Code) -> &'a str {
    let is_vouched = child.vouched_manifest().is_some();
    match code {
        Code::Declared(name) if !is_vouched && !WELL_KNOWN_CODES.contains(&name.as_str()) => {
            Code::GuestFailed.as_str()
        }
        code => code.as_str(),
    }
}

/// Returns a child's answer as `reader` may see it, sealing text or tainting `reader` as needed.
pub(crate) fn seen_by(reader: &Run, child: &Run, answer: &Answer) -> Result<Value, Failure> {
    let findings = child.state().findings.clone();
    if let Some(findings) = findings {
        return findings.seen_by(reader);
    }
    let (classes, mut provenance) = (child.grant.output.for_parent(), child.output_provenance());
    if provenance.taint().is_none() && child.learned() > 0.0 && classes.has_text(answer.output()) {
        provenance.absorb(&reader.admit_text_of(child));
    }
    reader.receive(answer.output(), classes, &provenance)
}

/// The branches' results as JSON. With no `reader`, the JSON is for the operator and nothing is sealed.
pub(crate) fn branches_as_json(
    branches: &[EndedBranch],
    reader: Option<&Run>,
) -> Result<Value, Failure> {
    branches.iter().map(|(branch, outcome)| entry(branch, outcome.as_ref().ok(), reader)).collect()
}

pub(crate) fn race_as_json(
    RaceResult { winner, alternatives }: &RaceResult,
    reader: Option<&Run>,
) -> Result<Value, Failure> {
    let alternative = |(index, run): (usize, &std::sync::Arc<Run>)| {
        let promoted = winner.as_ref().filter(|winner| winner.index == index);
        let mut entry = entry(run, promoted.map(|winner| &winner.answer), reader)?;
        entry["assumptions_sha256"] = json!(run.origin.as_ref().map(|it| &it.assumptions_sha256));
        entry["verdict"] = json!(run.state().verdict);
        Ok(entry)
    };
    let alternatives: Result<Value, Failure> =
        alternatives.iter().enumerate().map(alternative).collect();
    Ok(json!({
        "result": if winner.is_some() { "promoted" } else { "none" },
        "winner": winner.as_ref().map(|winner| winner.index),
        "alternatives": alternatives?,
    }))
}

fn entry(run: &Run, answer: Option<&Answer>, reader: Option<&Run>) -> Result<Value, Failure> {
    let failure = run.state().failure().cloned();
    let mut entry = json!({
        "name": run.name(),
        "run": run.id,
        "agent": **run.grant.name(),
        "status": failure.as_ref().map_or(Status::Answered, |failure| failure.code.status()),
        "spend": run.account.spend(),
    });
    if let Some(answer) = answer {
        entry["output"] =
            reader.map_or_else(|| Ok(answer.output().clone()), |it| seen_by(it, run, answer))?;
    }
    if let Some(failure) = &failure {
        entry["error"] =
            json!({"code": host_code(run, &failure.code), "message": words_for(run, failure)});
    }
    Ok(entry)
}
