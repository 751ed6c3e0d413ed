//! Has an agent's model write its plan. The host writes every word that this model is sent.

use std::sync::Arc;

use lazaret_core::manifest::Content;
use lazaret_core::{Code, Failure};
use lazaret_engine::Sha;

use super::fault::closed_code;
use super::stub_for;
use crate::call::{Callees, Prompt, Turn};
use crate::policy::PlanSource;
use crate::report::{CallError, Step, host_failed};
use crate::run::Run;
use crate::store::Event;

const GUIDE: &str = "\
Write a plan that does this work: a short Python program. Reply with its code alone. You will not see it run.

- Its answer is an expression on its last line, which is not indented. Call tools with keyword arguments. A failure raises an exception.
- `input` is the task's JSON. Read values from it, and do not copy them, so that the plan works for other inputs.
- Text from documents, tools and agents is hidden behind handles. A handle is a str that starts with `$sealed:`. \
It can go in the answer, in an f-string, or in an argument that is marked `Handle`.
- Never test, compare, index, slice or loop over a handle. Use the functions below, which take plain values too.
- To run calls at once, write `a, b = await asyncio.gather(f(), g())`.
- It is a subset of Python, with no `match`, `yield`, `del`, `%` formatting or class inheritance, and a bool is added only as `int(x)`. \
It can import asyncio, collections, dataclasses, datetime, functools, itertools, json, math and re.";

/// The conversation with the model that writes one run's plan.
#[derive(Default)]
pub(crate) struct Planner {
    prompt: Prompt,
    requests: u32,
}

impl Planner {
    /// The first plan.
    pub(crate) async fn write(
        &mut self,
        run: &Arc<Run>,
        callees: &Callees,
    ) -> Result<String, CallError> {
        let Some(PlanSource::Planner(instructions)) = run.grant.definition.plan() else {
            return Err(host_failed().into());
        };
        if self.requests > 0 {
            return Err(Failure::new(Code::GuestFailed, "it asked for a second plan").into());
        }
        let tool = |name: &str| Some(callees.tools.get(name)?.signature());
        let stub = stub_for(&run.grant, run.policy(), tool);
        for part in [instructions, GUIDE, &format!("```python\n{stub}```"), &limits(run)] {
            self.prompt.instruct(part);
        }
        run.note(|| Step::Instructed(self.prompt.instructions.clone()));
        self.send(run, callees, task(run)).await
    }

    /// A second plan, unless there has been one, or the first may have written.
    pub(crate) async fn repair(
        &mut self,
        run: &Arc<Run>,
        callees: &Callees,
        (code, line): (&str, u32),
    ) -> Result<Option<String>, CallError> {
        if self.requests != 1 || run.may_have_written() {
            return Ok(None);
        }
        let lines = run.state().written_plan.as_ref().map_or(0, |plan| plan.lines().count());
        let (code, line) = (closed_code(code), lines.min(line as usize));
        let request = format!(
            "The plan failed with {code} at line {line}. It changed nothing. Reply with the whole plan, corrected."
        );
        self.send(run, callees, request).await.map(Some)
    }

    async fn send(
        &mut self,
        run: &Arc<Run>,
        callees: &Callees,
        request: String,
    ) -> Result<String, CallError> {
        let name = run.grant.default_model();
        let model = name.and_then(|name| callees.models.get(name)).ok_or_else(host_failed)?;
        self.requests += 1;
        run.note(|| Step::Asked(request.clone()));
        self.prompt.turns.push(Turn::User(request));
        let (reply, _) = model.call(self.prompt.clone(), run).await?;
        let source = code_in(&reply.text);
        self.prompt.turns.push(Turn::Model(reply));
        run.note(|| Step::Planned(source.clone()));
        run.audit(|| Event::Planned { sha256: Sha::of(&[source.as_bytes()]) });
        run.state().written_plan = Some(source.clone());
        Ok(source)
    }
}

fn limits(run: &Run) -> String {
    let schemas = run.grant.output.contract.schemas().iter();
    let answer =
        schemas.map(|it| format!("The answer must fit this JSON Schema: {}\n", it.as_ordered()));
    format!(
        "{}Reveal little. After {} bits, writes need a person's approval. A `select` costs 1 bit, and a boolean 2.",
        String::from_iter(answer),
        run.grant.revealed_bits()
    )
}

/// The input is shown only if it is trusted. Otherwise the plan has to do with its schema.
fn task(run: &Run) -> String {
    let definition = &run.grant.definition;
    let input = match (&run.state().trusted_input, &definition.input_schema) {
        (Some(input), _) => format!("Input: {input}"),
        (None, Some(schema)) => format!("You cannot see `input`. It fits: {}", schema.as_ordered()),
        (None, None) => "You cannot see `input`.".to_owned(),
    };
    let form = match definition.content() {
        Content::Sealed => "a handle",
        _ => "a dict",
    };
    match run.documents_given {
        0 => input,
        count => format!(
            "{input}\n\n`documents` has {count}. Each is {form}, with the part /text, and for a mail /subject and /from/address."
        ),
    }
}

/// The code in a reply. Models often put it in a Markdown fence, with a sentence before or after.
fn code_in(reply: &str) -> String {
    // A fence in a list is indented, and so is the code in it.
    let opening = reply.lines().enumerate().find_map(|(at, line)| {
        Some((at, line.split_once("```").map(|it| it.0).filter(|it| it.trim().is_empty())?))
    });
    let (start, margin) = opening.map_or((0, ""), |(at, margin)| (at + 1, margin));
    let lines = reply.lines().skip(start).map(|line| line.strip_prefix(margin).unwrap_or(line));
    let code = Vec::from_iter(lines.take_while(|line| !line.starts_with("```"))).join("\n");
    format!("{}\n", code.trim_start_matches('\n').trim_end())
}
