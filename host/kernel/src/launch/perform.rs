//! Executes one run, root or child: first its group, then its guest.

use std::borrow::Cow;
use std::sync::Arc;

use lazaret_core::manifest::Content;
use lazaret_core::{Code, Failure, Outcome, json};
use serde_json::Value;

use super::brief;
use crate::policy::AgentBody;
use crate::report::host_failed;
use crate::run::{Run, SharedDocument};
use crate::sandbox::{GuestDocument, PartCollector, Recorder, Sandbox};
use crate::store::TapeStart;

/// Runs the definition's group, and then its body. `input` has been checked.
pub(crate) async fn perform(run: &Arc<Run>, sandbox: Option<&Sandbox>, input: &str) -> Outcome {
    let definition = &run.grant.definition;
    let parsed = || json::parse(input).map_err(|_| host_failed());
    let findings = match definition.group.as_ref().filter(|_| !run.is_follow_up()) {
        Some(group) => Some(run.within(Box::pin(group.execute(run, parsed()?))).await??),
        None => None,
    };
    let Some(sandbox) = sandbox else {
        return findings.ok_or_else(host_failed)?.into_output_of(run).await;
    };
    // A resumed guest must repeat its calls, so it gets the input that it had before.
    let recalled = Recorder::recalled_start(run, sandbox)?;
    match &definition.body {
        AgentBody::Prompt { instructions, steps, is_sealed } => {
            let findings = findings.map(|findings| findings.seen_by(run)).transpose()?;
            let prompt = (instructions.as_str(), *steps, *is_sealed);
            let brief = match recalled {
                Some(start) => brief::recalled_for_prompt(start),
                None => brief::for_prompt(run, prompt, parsed()?, findings).to_string(),
            };
            let outcome = run_guest(run, sandbox, &brief, recalled).await;
            outcome.map_err(|failure| with_steps_named(failure, &definition.name, *steps))
        }
        AgentBody::Plan { source, is_sealed } => {
            let input = parsed()?;
            brief::note_plan(run, source, &input, recalled);
            let brief = match recalled {
                Some(start) => Cow::from(&start.input),
                None => brief::for_plan(run, source, *is_sealed, input).to_string().into(),
            };
            run_guest(run, sandbox, &brief, recalled).await
        }
        _ => run_guest(run, sandbox, recalled.map_or(input, |start| &start.input), recalled).await,
    }
}

async fn run_guest(
    run: &Arc<Run>,
    sandbox: &Sandbox,
    input: &str,
    recalled: Option<&TapeStart>,
) -> Outcome {
    let (documents, content) = (run.state().documents.clone(), run.grant.definition.content());
    let forms = documents.iter().enumerate().map(|(index, held)| form(run, index, held, content));
    let forms = forms.collect::<Result<Vec<_>, _>>()?;
    run.mark_documents_read();
    let mut handed: Vec<_> =
        forms.iter().map(|(name, bytes)| GuestDocument { name, bytes }).collect();
    // OCR or a newer reader may not give the same text twice.
    if let Some(start) = recalled.filter(|_| content == Content::Text) {
        handed = start
            .documents
            .iter()
            .map(|(name, bytes)| GuestDocument { name, bytes: &bytes.0 })
            .collect();
    }
    sandbox.run(run, input, &handed, &mut PartCollector::default()).await
}

/// A document's name and bytes in the form that the agent takes: text, raw bytes or a sealed handle.
fn form<'a>(
    run: &Run,
    index: usize,
    held: &'a Arc<SharedDocument>,
    content: Content,
) -> Result<(Cow<'a, str>, Cow<'a, [u8]>), Failure> {
    let name = Cow::from(&held.file.name);
    Ok(match content {
        Content::Text => (name, held.text.as_ref().map_err(Failure::clone)?.into()),
        Content::Bytes => (name, Cow::from(&held.file.bytes)),
        Content::Sealed => {
            let handle = Value::from(run.seal_document(held)?);
            (index.to_string().into(), handle.to_string().into_bytes().into())
        }
    })
}

fn with_steps_named(failure: Failure, agent: &str, steps: u32) -> Failure {
    if failure.code.as_str() != "out_of_steps" {
        return failure;
    }
    let message =
        format!("the model gave no answer in {steps} steps; raise `steps` under [agents.{agent}]");
    Failure::new(Code::LimitExceeded, message)
}
