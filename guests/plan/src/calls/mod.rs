//! Makes a plan's calls to the host, and turns the host's failures into exceptions.

mod arguments;

use lazaret_guest::children::{self, Child};
use lazaret_guest::{Failure, files, sealed, selection, tools};
use monty_types::{ExcType, MontyException};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::arguments::Arguments;
use crate::Host;
use crate::bindings::lazaret::plan::{ask, compute};

/// The most tool calls that run at once. The host limits how many a guest can hold.
const MOST_TOOL_CALLS: usize = 256;

/// The failures that a plan can catch, and the exception that each is raised as.
const EXCEPTIONS: [(&str, ExcType); 5] = [
    ("invalid_input", ExcType::ValueError),
    ("permission_denied", ExcType::PermissionError),
    ("not_found", ExcType::LookupError),
    ("tool_failed", ExcType::RuntimeError),
    ("child_failed", ExcType::RuntimeError),
];

/// Something that a plan can call.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Function {
    Tool(String),
    Agent(String),
    Builtin(Builtin),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Builtin {
    Select,
    Items,
    Reveal,
    Unseal,
    Ask,
    Compute,
    FollowUp,
    ListFiles,
    ReadFile,
    WriteFile,
}

/// A call that has its arguments, and has not been made.
pub(crate) enum Call {
    Tool(String, String),
    Child(Child),
    Ask(ask::Question),
    Compute(compute::Piece),
    Select(Value, String),
    Items(Value),
    Reveal(Value, Value),
    Unseal(Value),
    ListFiles(String, String),
    ReadFile(String, String),
    WriteFile(String, String, String),
}

/// An exception for the plan to catch.
pub(crate) struct Raised(pub(crate) MontyException);

type Reply = Result<Value, Raised>;

/// Calls of one kind that start together, each with its place among all the calls.
struct Group<T>(Vec<usize>, Vec<T>);

/// Makes calls, and returns their replies in order. Tools run alongside everything else. Children run
/// together, then questions, and then computations.
pub(crate) fn make(calls: Vec<Call>, host: &Host) -> Vec<Reply> {
    let (mut replies, mut started) = (Vec::new(), std::collections::VecDeque::new());
    let (mut agents, mut questions, mut pieces) = (Group::new(), Group::new(), Group::new());
    let wait = |(index, call): (usize, tools::Call)| (index, call.wait().map_err(Raised::from));
    for (index, call) in calls.into_iter().enumerate() {
        let mut reply = |it: Result<Value, Failure>| replies.push((index, it.map_err(Into::into)));
        match call {
            Call::Tool(name, arguments) => {
                if started.len() == MOST_TOOL_CALLS {
                    replies.extend(started.pop_front().map(wait));
                }
                started.push_back((index, tools::start(&name, &arguments)));
            }
            Call::Child(child) => agents.add(index, child),
            Call::Ask(question) => questions.add(index, question),
            Call::Compute(piece) => pieces.add(index, piece),
            Call::Select(value, pointer) => reply(selection::select(&value, &pointer)),
            Call::Items(value) => reply(selection::items(&value).map(Value::from)),
            Call::Reveal(value, schema) => reply(selection::reveal(&value, &schema)),
            Call::Unseal(value) => reply(unseal(value)),
            Call::ListFiles(folder, path) => reply(files::list(&folder, &path).map(Value::from)),
            Call::ReadFile(folder, path) => replies.push((index, read_file(&folder, &path))),
            Call::WriteFile(folder, path, text) => {
                reply(files::write(&folder, &path, text).map(Value::from));
            }
        }
    }
    replies.extend(agents.run(host, |it| {
        children::call_all(it).into_iter().map(|it| it.map_err(Raised::from)).collect()
    }));
    replies.extend(questions.run(host, |it| {
        let each = ask::ask(it).into_iter();
        each.map(|it| parsed(it.map_err(|it| Raised::of_host(&it.code, &it.message)))).collect()
    }));
    replies.extend(pieces.run(host, |it| {
        let each = compute::compute(it).into_iter();
        each.map(|it| parsed(it.map_err(|it| Raised::of_host(&it.code, &it.message)))).collect()
    }));
    replies.extend(started.into_iter().map(wait));
    replies.sort_by_key(|(index, _)| *index);
    replies.into_iter().map(|(_, reply)| reply).collect()
}

/// Opens a handle. Like the other functions on handles, it takes a plain value too.
fn unseal(value: Value) -> Result<Value, Failure> {
    match value.as_str().filter(|text| sealed::is_handle(text)) {
        Some(handle) => sealed::unseal(handle),
        None => Ok(value),
    }
}

fn read_file(folder: &str, path: &str) -> Reply {
    let text = String::from_utf8(files::read(folder, path)?);
    text.map(Value::from)
        .map_err(|_| Raised::new(ExcType::ValueError, "it is not UTF-8 text".into()))
}

fn parsed(json: Result<String, Raised>) -> Reply {
    serde_json::from_str(&json?)
        .map_err(|error| Raised::new(ExcType::ValueError, error.to_string()))
}

/// The code of the host's failure that an exception was raised for.
pub(crate) fn code_of(exception: &MontyException) -> Option<String> {
    let (code, _) = exception.message()?.split_once(": ")?;
    EXCEPTIONS.contains(&(code, exception.exc_type())).then(|| code.to_owned())
}

impl<T> Group<T> {
    fn new() -> Self {
        Self(Vec::new(), Vec::new())
    }

    fn add(&mut self, index: usize, call: T) {
        self.0.push(index);
        self.1.push(call);
    }

    /// Runs as many at a time as the limit on children allows.
    fn run(self, host: &Host, run: impl Fn(&[T]) -> Vec<Reply>) -> Vec<(usize, Reply)> {
        self.0.into_iter().zip(self.1.chunks(host.concurrent.max(1)).flat_map(run)).collect()
    }
}

impl Raised {
    fn new(kind: ExcType, text: String) -> Self {
        Self(MontyException::new(kind, Some(text)))
    }

    fn of_host(code: &str, message: &str) -> Self {
        let (code, message) =
            message.strip_prefix("not_found: ").map_or((code, message), |it| ("not_found", it));
        let kind = EXCEPTIONS.iter().find(|(known, _)| *known == code).map(|(_, kind)| *kind);
        Self::new(kind.unwrap_or(ExcType::RuntimeError), format!("{code}: {message}"))
    }
}

impl From<Failure> for Raised {
    fn from(failure: Failure) -> Self {
        Self::of_host(failure.code(), &failure.to_string())
    }
}
