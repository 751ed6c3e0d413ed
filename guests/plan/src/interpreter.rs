//! Drives the interpreter, which pauses whenever the plan needs something from outside.

use std::borrow::Cow;
use std::collections::BTreeMap;

use monty::{FunctionCall, MontyRun, OsCall, RunProgress};
use monty_types::{
    CompileOptions, ExcType, ExtFunctionResult, MontyException, MontyObject, NameLookupResult,
    OsFunctionCall, PrintWriter, PrintWriterCallback, ResourceLimits, ResourceTracker,
};
use serde_json::Value;

use crate::calls::{self, Call, Raised};
use crate::fault::Fault;
use crate::rewrite::{DEFERRED, Program};
use crate::values::{Json, to_python};
use crate::{Host, clock, prelude};

/// The interpreter refuses to make a larger value. Asking for one could overflow an address.
const LARGEST_VALUE: usize = 1 << 30;

pub(crate) struct Interpreter<'a> {
    host: &'a Host,
    program: Program,
    /// The calls that the plan has a coroutine for. Its ticket for one is the index.
    deferred: Vec<Deferred>,
    /// The ticket that each of the interpreter's futures waits for.
    futures: BTreeMap<u32, usize>,
    printer: Printer,
    /// The line of the latest call, if the program has said it.
    line: Option<u32>,
    /// The message of each exception that a call raised, and its line if that is known.
    raised: BTreeMap<String, u32>,
    /// The latest name that nothing defined.
    unknown: Option<String>,
}

/// Like a coroutine, such a call starts only when it is awaited.
struct Deferred {
    name: String,
    line: u32,
    is_awaited: bool,
    call: Option<Call>,
    reply: Option<Result<Value, Raised>>,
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
    pub(crate) fn new(host: &'a Host, program: Program) -> Self {
        let printer = Printer { has_log: host.imports("log"), line: String::new() };
        let (deferred, futures, line, raised, unknown) = Default::default();
        Self { host, program, deferred, futures, printer, line, raised, unknown }
    }

    /// Runs the program, and returns its last expression as JSON.
    pub(crate) fn run(mut self, variables: Vec<(String, MontyObject)>) -> Result<String, Fault> {
        let source = std::mem::take(&mut self.program.source);
        let last_line = (source.trim_end().lines().count() as u32)
            .saturating_sub(self.program.lines_of_prelude);
        // Functions are passed in, and not looked up, so that a tool can have the name of a built-in.
        let named = self.host.functions.keys().filter(|name| source.contains(*name));
        let functions = named.map(|name| {
            (name.clone(), MontyObject::Function { name: name.clone(), docstring: None })
        });
        let (names, values) =
            variables.into_iter().chain(functions).chain(prelude::variables()).unzip();

        let limits =
            ResourceLimits { max_memory: Some(LARGEST_VALUE), ..ResourceLimits::default() };
        let mut step = MontyRun::new(source, "plan", names, CompileOptions::default())
            .and_then(|it| it.start(values, ResourceTracker::new(limits), self.print()));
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
        let value = ended?;
        if let Some(Deferred { name, line, .. }) = self.deferred.iter().find(|it| !it.is_awaited) {
            let text = format!("the call to `{name}` was never awaited, so it was not made");
            return Err(Fault::new(ExcType::RuntimeError, *line, text));
        }
        serde_json::to_string(&Json(&value)).map_err(|error| {
            Fault::new(ExcType::TypeError, last_line, format!("in the result, {error}"))
        })
    }

    fn print(&mut self) -> PrintWriter<'_> {
        PrintWriter::Callback(&mut self.printer)
    }

    fn call(&mut self, mut paused: FunctionCall) -> Step {
        let number = paused.args.first().and_then(|it| i64::try_from(it).ok()).unwrap_or(-1);
        let result = match paused.function_name.as_str() {
            "_plan_at" => {
                self.line = number.try_into().ok();
                MontyObject::None.into()
            }
            "_plan_index" => {
                let step = paused.args.first().and_then(|it| String::try_from(it).ok());
                let index = step.and_then(|step| step.parse::<u32>().ok());
                MontyObject::Int(index.unwrap_or(u32::MAX).into()).into()
            }
            "_plan_wait" if let Some(deferred) = self.deferred.get_mut(number as usize) => {
                deferred.is_awaited = true;
                self.futures.insert(paused.call_id, number as usize);
                return paused.resume_pending(self.print());
            }
            "_plan_result"
                if let Some(deferred) = self.deferred.get_mut(number as usize)
                    && let Some(reply) = deferred.reply.take() =>
            {
                let line = Some(deferred.line);
                self.returned(reply, line)
            }
            name => {
                let arguments =
                    (std::mem::take(&mut paused.args), std::mem::take(&mut paused.kwargs));
                self.call_host(if name == "_plan_select" { "select" } else { name }, arguments)
            }
        };
        paused.resume(result, self.print())
    }

    fn call_host(&mut self, name: &str, arguments: calls::Arguments) -> ExtFunctionResult {
        let deferred = name.strip_prefix(DEFERRED).and_then(|it| it.split_once('_'));
        let (line, name) =
            deferred.map_or((self.line, name), |(line, name)| (line.parse().ok(), name));
        let Some(function) = self.host.functions.get(name) else {
            return ExtFunctionResult::NotFound(self.unknown.insert(name.to_owned()).clone());
        };
        let reply = match Call::new(name, function, arguments, self.host, &self.program.pieces) {
            Ok(call) if deferred.is_some() => {
                let (name, line) = (name.to_owned(), line.unwrap_or_default());
                self.deferred.push(Deferred {
                    name,
                    line,
                    is_awaited: false,
                    call: Some(call),
                    reply: None,
                });
                Ok((self.deferred.len() - 1).into())
            }
            Ok(call) => calls::make(vec![call], self.host).remove(0),
            Err(raised) => Err(raised),
        };
        self.returned(reply, line)
    }

    fn returned(&mut self, reply: Result<Value, Raised>, line: Option<u32>) -> ExtFunctionResult {
        match reply {
            Ok(value) => to_python(&value).into(),
            Err(Raised(exception)) => {
                self.raised.extend(exception.message().map(str::to_owned).zip(line));
                exception.into()
            }
        }
    }

    /// Makes the calls that these futures wait for, in the order in which the plan wrote them.
    fn resolve(&mut self, futures: &[u32]) -> Vec<(u32, ExtFunctionResult)> {
        let mut tickets = Vec::from_iter(futures.iter().filter_map(|id| self.futures.remove(id)));
        tickets.sort_unstable();
        let take = |ticket: usize| Some((ticket, self.deferred[ticket].call.take()?));
        let (tickets, calls): (Vec<_>, _) = tickets.into_iter().filter_map(take).unzip();
        for (ticket, reply) in tickets.into_iter().zip(calls::make(calls, self.host)) {
            self.deferred[ticket].reply = Some(reply);
        }
        let mut futures = futures.to_vec();
        futures.sort_unstable();
        futures.into_iter().map(|id| (id, MontyObject::None.into())).collect()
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
        let line_of_call = exception.message().and_then(|it| self.raised.get(it)).copied();
        let mut fault = Fault { code: calls::code_of(&exception), name, ..exception.into() };
        let in_plan =
            |line: &u32| line.checked_sub(self.program.lines_of_prelude).filter(|it| *it > 0);
        fault.lines = fault.lines.iter().filter_map(in_plan).collect();
        if let Some(line) = line_of_call {
            fault.lines.pop();
            fault.lines.push(line);
            fault.lines.dedup();
        }
        fault
    }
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
