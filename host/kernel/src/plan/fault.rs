//! What the plan guest says of a plan's failure, and what the host makes of that.
//!
//! The guest is not trusted. A failure's message has only an exception's name from a fixed list, and lines
//! of the operator's own file. The exception's text goes to the operator's log.

use lazaret_core::plan::{Builtin, python_name};
use lazaret_core::{Code, Error, Failure, Kind, excerpt, suggestion};
use serde::Deserialize;

use super::{functions_granted, functions_wanted};
use crate::policy::{Grant, PlanFile, Policy};
use crate::run::Run;

/// The exceptions and the host's codes that a message or a planner can be told of.
const KNOWN: &str = "ArithmeticError AssertionError AttributeError ImportError IndexError KeyError LookupError \
    MemoryError ModuleNotFoundError NameError NotImplementedError OverflowError PermissionError RecursionError \
    RuntimeError StopIteration SyntaxError TypeError UnboundLocalError ValueError ZeroDivisionError \
    json.JSONDecodeError re.PatternError \
    child_failed invalid_input invalid_output not_found permission_denied tool_failed";

/// The most lines of a traceback that are logged. They are the innermost.
const LONGEST_TRACEBACK: usize = 20;

#[derive(Deserialize)]
pub(crate) struct PlanFault {
    kind: String,
    /// The code of the host's failure, if that is what the plan did not catch.
    pub(crate) code: Option<String>,
    /// The innermost is last.
    lines: Vec<u32>,
    text: String,
    /// The name that nothing defines, if that was the cause.
    name: Option<String>,
}

/// The host's own copy of a word that the guest sent.
pub(super) fn closed_code(word: &str) -> &'static str {
    KNOWN.split(' ').find(|known| *known == word).unwrap_or("Exception")
}

impl PlanFault {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Logs the traceback, and returns the run's failure. `uncaught` is the host's failure that `code` names.
    pub(crate) fn into_failure(self, run: &Run, uncaught: Option<Failure>) -> Failure {
        let (file, kind) = (run.state().plan_file.clone(), self.kind());
        let place = |line: u32| match file.as_ref().map(|file| (&file.name, file.line(line))) {
            Some((name, Some(text))) => format!("line {line} of {name}, `{}`", excerpt(text)),
            _ => format!("line {line} of the plan"),
        };
        if !self.kind.is_empty() {
            for line in self.lines.iter().rev().take(LONGEST_TRACEBACK).rev() {
                run.log(run.name(), &format!("at {}", place(*line)));
            }
            let text = String::from_iter(self.text.chars().take(1_000));
            run.log(run.name(), &format!("{kind}: {text}"));
        }
        let withheld = self.name.as_deref().filter(|name| {
            functions_wanted(&run.grant).contains_key(*name)
                && !functions_granted(&run.grant).contains_key(*name)
        });
        let mut failure = match (uncaught, withheld) {
            (Some(failure), _) => failure,
            (_, Some(name)) => Failure::new(
                Code::PermissionDenied,
                format!("the plan called `{name}`, which this run was not given"),
            ),
            _ if kind == "MemoryError" => {
                Failure::new(Code::OutOfMemory, "the plan asked for too much memory")
            }
            _ => Failure::new(Code::GuestFailed, format!("the plan raised {kind}")),
        };
        // The failure of a piece that `compute` ran may already end with the same line.
        let at = self.lines.last().map(|line| format!(", at {}", place(*line)));
        let at = at.filter(|at| !failure.message.ends_with(at));
        failure.message.extend(at);
        failure
    }

    /// The error for a plan that failed its check. The guest had seen only the operator's file by then.
    pub(crate) fn into_error(self, file: &PlanFile, grant: &Grant, policy: &Policy) -> Error {
        let line = self.lines.last().copied().unwrap_or(1);
        let cause = match &self.name {
            Some(name) => unknown_name(name, grant, policy),
            None if self.kind() == "SyntaxError" => {
                format!("syntax error: {}", excerpt(&self.text))
            }
            None => excerpt(&self.text),
        };
        let text = file.line(line).filter(|text| !text.is_empty());
        let text = text.map(|text| format!("; line {line} is `{}`", excerpt(text)));
        let message = format_args!("{}:{line}: {cause}{}", file.name, text.unwrap_or_default());
        policy.error_under(Kind::Agent, grant.name(), message)
    }

    fn kind(&self) -> &'static str {
        closed_code(&self.kind)
    }
}

fn unknown_name(name: &str, grant: &Grant, policy: &Policy) -> String {
    let is_it = |own: &&str| python_name(own) == name;
    let tool = policy.tool_effects.keys().map(String::as_str).find(is_it);
    let agents = policy.agents.keys().map(String::as_str);
    let agent = agents.chain(lazaret_engine::Agent::builtin_names()).find(is_it);
    let needs = match (tool, agent, Builtin::named(name)) {
        (Some(tool), ..) => format!("`tool:{tool}`"),
        (_, Some(agent), _) => format!("`agent:{agent}` and `agent:delegate`"),
        (.., Some(builtin)) => format!("`{}`", builtin.needs()),
        _ => {
            let known = functions_granted(grant);
            let near = suggestion(name, known.keys().map(String::as_str));
            return format!("there is no tool, agent or variable `{}`{near}", excerpt(name));
        }
    };
    format!("`{name}` needs {needs}, in the agent's `allow` and under [scope]")
}
