//! Drives the interpreter, which pauses whenever the plan needs something from outside.

use std::borrow::Cow;
use std::collections::BTreeMap;

use monty::{FunctionCall, MontyRun, OsCall, RunProgress};
use monty_types::{
    CompileOptions, ExcType, ExtFunctionResult, MontyException, MontyObject, NameLookupResult,
    OsFunctionCall, PrintWriter, PrintWriterCallback, ResourceTracker,
};
use serde_json::Value;

use crate::calls::{self, Call, Raised};
use crate::compute::Piece;
use crate::concurrency::DEFERRED;
use crate::fault::Fault;
use crate::values::{Json, to_python};
use crate::{Host, clock};

pub(crate) struct Interpreter<'a> {
    host: &'a Host,
    pieces: Vec<Piece>,
    /// Calls that the plan has a future for. Like coroutines, they start only when they are awaited.
    deferred: BTreeMap<u32, Call>,
    printer: Printer,
    /// The latest name that nothing defined.
    unknown: Option<String>,
}

/// Sends what `print` writes to the log, a line at a time.
struct Printer {
    has_log: bool,
    line: String,
}

type Step = Result<RunProgress, MontyException>;

impl Host {
    fn imports(&self, interface: &str) -> bool {
        self.imports.iter().any(|it| it == interface)
    }
}

impl<'a> Interpreter<'a> {
    pub(crate) fn new(host: &'a Host, pieces: Vec<Piece>) -> Self {
        let printer = Printer { has_log: host.imports("log"), line: String::new() };
        Self { host, pieces, deferred: BTreeMap::new(), printer, unknown: None }
    }

    /// Runs a program, and returns its last expression as JSON.
    pub(crate) fn run<'v>(
        mut self,
        source: String,
        variables: impl Iterator<Item = (&'v str, &'v Value)>,
    ) -> Result<String, Fault> {
        let last_line = source.trim_end().lines().count() as u32;
        // Functions are passed in, and not looked up, so that a tool can have the name of a built-in.
        let named = self.host.functions.keys().filter(|name| source.contains(*name));
        let functions = named.map(|name| {
            (name.clone(), MontyObject::Function { name: name.clone(), docstring: None })
        });
        let variables = variables.map(|(name, value)| (name.to_owned(), to_python(value)));
        let (names, values) = variables.chain(functions).unzip();

        let program = MontyRun::new(source, "plan", names, CompileOptions::default())?;
        let mut step = program.start(values, ResourceTracker::default(), self.print());
        let ended = loop {
            step = match step {
                Err(exception) => break Err(self.fault(exception)),
                Ok(RunProgress::Complete(value)) => break Ok(value),
                Ok(RunProgress::FunctionCall(call)) => self.call(call),
                Ok(RunProgress::OsCall(call)) => self.call_system(call),
                Ok(RunProgress::NameLookup(lookup)) => {
                    self.unknown = Some(lookup.name.clone());
                    lookup.resume(NameLookupResult::Undefined, self.print())
                }
                Ok(RunProgress::ResolveFutures(waiting)) => {
                    let results = self.resolve(waiting.pending_call_ids());
                    waiting.resume(results, self.print())
                }
            }
        };
        self.printer.finish();
        serde_json::to_string(&Json(&ended?)).map_err(|error| {
            Fault::new(ExcType::TypeError, last_line, format!("in the result, {error}"))
        })
    }

    fn print(&mut self) -> PrintWriter<'_> {
        PrintWriter::Callback(&mut self.printer)
    }

    fn call(&mut self, mut paused: FunctionCall) -> Step {
        let deferred = paused.function_name.strip_prefix(DEFERRED);
        let (name, is_deferred) = (deferred.unwrap_or(&paused.function_name), deferred.is_some());
        let Some(function) = self.host.functions.get(name) else {
            let name = self.unknown.insert(name.to_owned()).clone();
            return paused.resume(ExtFunctionResult::NotFound(name), self.print());
        };
        let arguments = (std::mem::take(&mut paused.args), std::mem::take(&mut paused.kwargs));
        let result = match Call::new(name, function, arguments, self.host, &self.pieces) {
            Ok(call) if is_deferred => {
                self.deferred.insert(paused.call_id, call);
                return paused.resume_pending(self.print());
            }
            Ok(call) => calls::make(vec![call], self.host).remove(0),
            Err(raised) => Err(raised),
        };
        paused.resume(as_result(result), self.print())
    }

    fn resolve(&mut self, awaited: &[u32]) -> Vec<(u32, ExtFunctionResult)> {
        let mut awaited = awaited.to_vec();
        awaited.sort_unstable();
        let (ids, calls): (Vec<_>, _) =
            awaited.iter().filter_map(|id| self.deferred.remove_entry(id)).unzip();
        ids.into_iter().zip(calls::make(calls, self.host).into_iter().map(as_result)).collect()
    }

    fn call_system(&mut self, paused: OsCall) -> Step {
        let has_clock = self.host.imports("clock");
        let refuse = |text: &str| MontyException::new(ExcType::PermissionError, Some(text.into()));
        paused.resume_with(self.print(), |call| match call {
            OsFunctionCall::DateToday if has_clock => clock::today().into(),
            OsFunctionCall::DateTimeNow(zone) if has_clock => clock::now(zone).into(),
            OsFunctionCall::DateToday | OsFunctionCall::DateTimeNow(_) => {
                refuse("reading the time needs the capability `clock`").into()
            }
            _ => refuse("a plan has no file system and no environment").into(),
        })
    }

    fn fault(&mut self, exception: MontyException) -> Fault {
        let name = self.unknown.take().filter(|_| exception.exc_type() == ExcType::NameError);
        Fault { code: calls::code_of(&exception), name, ..exception.into() }
    }
}

fn as_result(result: Result<Value, Raised>) -> ExtFunctionResult {
    result.map_or_else(|Raised(exception)| exception.into(), |value| to_python(&value).into())
}

impl Printer {
    fn finish(&mut self) {
        if !self.line.is_empty() {
            lazaret_guest::log(&std::mem::take(&mut self.line));
        }
    }
}

impl PrintWriterCallback for Printer {
    fn stdout_write(&mut self, text: Cow<'_, str>) -> Result<(), MontyException> {
        text.chars().try_for_each(|character| self.stdout_push(character))
    }

    fn stdout_push(&mut self, character: char) -> Result<(), MontyException> {
        match character {
            '\n' => self.finish(),
            _ if self.has_log => self.line.push(character),
            _ => {}
        }
        Ok(())
    }
}
