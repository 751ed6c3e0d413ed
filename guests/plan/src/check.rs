//! Finds the mistakes in a plan that can be found without running it.

use monty::{MontyRun, RunProgress};
use monty_types::{CompileOptions, ExcType, MontyException, PrintWriter, ResourceTracker};
use ruff_python_ast::{Expr, Stmt};
use ruff_python_stdlib::builtins::is_python_builtin;
use ruff_text_size::Ranged;

use crate::Functions;
use crate::calls::Function;
use crate::fault::Fault;
use crate::rewrite::Program;
use crate::syntax::{Outline, Syntax, callee};

/// The minor version of Python 3 that the interpreter follows.
const PYTHON: u8 = 14;

pub(crate) fn check(source: &str, functions: &Functions) -> Result<(), Fault> {
    let syntax = Syntax::parse(source)?;
    compile(source)?;
    let outline = syntax.outline();
    let faults = imports(&syntax, &outline)
        .chain(names(&syntax, &outline, functions))
        .chain(positional_arguments(&syntax, &outline, functions))
        .chain(lost_output(&syntax));
    match faults.min_by_key(|fault| fault.lines.first().copied()) {
        Some(first) => Err(first),
        None => Program::of(source, functions).map(drop),
    }
}

fn compile(source: &str) -> Result<MontyRun, MontyException> {
    MontyRun::new(source.to_owned(), "plan", Vec::new(), CompileOptions::default())
}

/// Runs one import or one name, which is how the interpreter tells what it supports.
fn try_out(source: &str) -> Result<RunProgress, MontyException> {
    compile(source)?.start(Vec::new(), ResourceTracker::default(), PrintWriter::Disabled)
}

fn imports(syntax: &Syntax<'_>, outline: &Outline<'_>) -> impl Iterator<Item = Fault> {
    let imports = outline.statements.iter();
    imports.filter(|it| matches!(it, Stmt::Import(_) | Stmt::ImportFrom(_))).filter_map(|it| {
        let error = try_out(&syntax.source[it.range()]).err()?;
        let text = format!("a plan has only some of Python's library: {}", error.message()?);
        Some(Fault::new(error.exc_type(), syntax.line(it), text))
    })
}

fn names(
    syntax: &Syntax<'_>,
    outline: &Outline<'_>,
    functions: &Functions,
) -> impl Iterator<Item = Fault> {
    let is_given = |name| functions.contains_key(name) || ["input", "documents"].contains(&name);
    // The interpreter has `open`, but there are no files behind it.
    let is_built_in =
        |name| name != "open" && matches!(try_out(name), Ok(RunProgress::Complete(_)));
    let unknown = outline.free().filter(move |(name, _)| !is_given(*name) && !is_built_in(*name));
    unknown.map(|(name, at)| match is_python_builtin(name, PYTHON, false) {
        true => {
            let text = format!("a plan does not have Python's `{name}`");
            Fault::new(ExcType::NotImplementedError, syntax.line(at), text)
        }
        false => Fault {
            name: Some(name.to_owned()),
            ..Fault::new(ExcType::NameError, syntax.line(at), format!("`{name}` is not defined"))
        },
    })
}

/// A value at the end of a final `if` or `try` looks like the output, and is not.
fn lost_output(syntax: &Syntax<'_>) -> Option<Fault> {
    fn endings(statement: &Stmt) -> Vec<&Stmt> {
        let bodies = match statement {
            Stmt::If(it) => [&it.body]
                .into_iter()
                .chain(it.elif_else_clauses.iter().map(|it| &it.body))
                .collect(),
            Stmt::Try(it) => {
                let handlers =
                    it.handlers.iter().filter_map(|it| Some(&it.as_except_handler()?.body));
                [&it.body, &it.orelse].into_iter().chain(handlers).collect()
            }
            _ => Vec::new(),
        };
        let last = bodies.into_iter().filter_map(|body| body.last());
        last.flat_map(|it| endings(it).into_iter().chain([it])).collect()
    }
    let is_a_value = |it: &&Stmt| {
        it.as_expr_stmt().is_some_and(|it| {
            !matches!(*it.value, Expr::Call(_) | Expr::Await(_) | Expr::EllipsisLiteral(_))
        })
    };
    let lost = endings(syntax.body.last()?).into_iter().find(is_a_value)?;
    let text = "only an unindented last line is the output, so assign this value, and end with that variable";
    Some(Fault::new(ExcType::SyntaxError, syntax.line(lost), text.to_owned()))
}

fn positional_arguments(
    syntax: &Syntax<'_>,
    outline: &Outline<'_>,
    functions: &Functions,
) -> impl Iterator<Item = Fault> {
    outline.calls.iter().filter(|call| !call.arguments.args.is_empty()).filter_map(|call| {
        let name = callee(call).filter(|name| !outline.bound.contains(name))?;
        let text = || format!("`{name}` takes only keyword arguments");
        matches!(functions.get(name)?, Function::Tool(_) | Function::Agent(_))
            .then(|| Fault::new(ExcType::TypeError, syntax.line(call), text()))
    })
}
