//! `compute(function, ...)` runs a function in a child. This cuts that function out of the plan, and runs it.

use std::collections::{BTreeMap, BTreeSet};

use monty_types::{ExcType, MontyObject};
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange};
use serde::Deserialize;
use serde_json::Value;

use crate::fault::Fault;
use crate::interpreter::Interpreter;
use crate::rewrite::{Edit, Program};
use crate::syntax::{Outline, Syntax, callee, imported_name};
use crate::transfer::unpack;
use crate::{Functions, Host};

pub(crate) const NAME: &str = "compute";

/// A program that calls one of the plan's functions. It has the imports and definitions that this needs.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) source: String,
    /// For each of its lines, the line of the plan that it came from.
    pub(crate) lines: Vec<u32>,
}

/// What the child is given.
#[derive(Deserialize)]
pub(crate) struct Values {
    /// A packed dict.
    variables: Value,
    lines: Vec<u32>,
}

/// The variables in which a piece finds its function's arguments.
pub(crate) const ARGUMENTS: [&str; 2] = ["__args", "__kwargs"];

pub(crate) fn run(source: &str, Values { variables, lines }: Values) -> Result<String, Fault> {
    let MontyObject::Dict(variables) = unpack(&variables) else { return Err(Fault::default()) };
    let variables = variables.into_iter().map(|(name, value)| (name.to_string(), value));
    let program = Program { source: source.to_owned(), ..Program::default() };
    let ended = Interpreter::new(&Host::default(), program).run(variables.collect());
    ended.map_err(|fault| {
        let in_plan = |line: &u32| lines.get((*line as usize).checked_sub(1)?).copied();
        Fault { lines: fault.lines.iter().filter_map(in_plan).collect(), ..fault }
    })
}

/// Each call to `compute`, with its first argument.
pub(crate) fn functions_in<'a>(plan: &Outline<'a>) -> Vec<(&'a ExprCall, &'a Expr)> {
    let is_compute = |name| name == NAME && !plan.bound.contains(NAME);
    let calls = plan.calls.iter().filter(|call| callee(call).is_some_and(is_compute));
    calls.filter_map(|call| Some((*call, call.arguments.args.first()?))).collect()
}

/// Replaces the function in each `compute(function, ...)` with `(index of its piece, {its variables})`.
pub(crate) fn cut_out(
    syntax: &Syntax<'_>,
    plan: &Outline<'_>,
    functions: &Functions,
) -> Result<(Vec<Edit>, Vec<Piece>), Fault> {
    let (mut edits, mut pieces, definitions) = (Vec::new(), Vec::new(), definitions(plan));
    for (call, function) in functions_in(plan) {
        let is_function = match function {
            // A variable may hold source text.
            Expr::Name(it) => {
                definitions.contains_key(it.id.as_str()) || !plan.bound.contains(it.id.as_str())
            }
            other => other.is_lambda_expr(),
        };
        if !is_function {
            continue;
        }
        let (needed, others) = needs(function, &definitions).map_err(|name| {
            let text = format!("`{NAME}` needs `{name}`, which the plan defines more than once");
            Fault::new(ExcType::NameError, syntax.line(function), text)
        })?;
        let mut variables = String::new();
        for (name, line) in others.into_iter().map(|(name, at)| (name, syntax.line(at))) {
            if plan.bound.contains(name) || ["input", "documents"].contains(&name) {
                variables += &format!("'{name}': {name}, ");
            } else if functions.contains_key(name) {
                let text = format!("a function that `{NAME}` runs cannot call `{name}`");
                return Err(Fault::new(ExcType::NameError, line, text));
            }
        }
        let breaks = "\n".repeat(syntax.source[function.range()].matches('\n').count());
        edits.push((function.range(), format!("({}, {{{variables}}}{breaks})", pieces.len())));
        pieces.push(Piece::new(syntax, needed, function, !call.arguments.keywords.is_empty()));
    }
    Ok((edits, pieces))
}

/// The plan's imports, functions and classes, by the names that they define.
fn definitions<'a>(plan: &Outline<'a>) -> BTreeMap<&'a str, Vec<&'a Stmt>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let classes = plan.statements.iter().filter_map(|it| it.as_class_def_stmt());
    let methods = BTreeSet::from_iter(classes.flat_map(|it| it.body.iter().map(Ranged::start)));
    for statement in plan.statements.iter().copied().filter(|it| !methods.contains(&it.start())) {
        let names = match statement {
            Stmt::FunctionDef(it) => vec![it.name.as_str()],
            Stmt::ClassDef(it) => vec![it.name.as_str()],
            Stmt::Import(it) => it.names.iter().map(imported_name).collect(),
            Stmt::ImportFrom(it) => it.names.iter().map(imported_name).collect(),
            Stmt::Assign(it) if it.value.is_lambda_expr() => {
                it.targets.iter().filter_map(|it| Some(it.as_name_expr()?.id.as_str())).collect()
            }
            _ => continue,
        };
        names.into_iter().for_each(|name| found.entry(name).or_default().push(statement));
    }
    found
}

/// The definitions that a function depends on, in the plan's order, and the other names that they all read.
/// The error is a name that has several definitions, since only running the plan would tell which is meant.
fn needs<'a>(
    function: &'a Expr,
    definitions: &BTreeMap<&'a str, Vec<&'a Stmt>>,
) -> Result<(Vec<&'a Stmt>, BTreeMap<&'a str, TextRange>), &'a str> {
    let mut outline = Outline::default();
    outline.visit_expr(function);
    let mut pending = Vec::from_iter(outline.free());
    let (mut needed, mut others, mut seen) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    while let Some((name, at)) = pending.pop() {
        let Some(statements) = definitions.get(name) else {
            others.insert(name, at);
            continue;
        };
        let is_import = |it: &&Stmt| it.is_import_stmt() || it.is_import_from_stmt();
        if statements.len() > 1 && !statements.iter().all(is_import) {
            return Err(name);
        }
        if let Some(statement) = statements.first().filter(|_| seen.insert(name)) {
            let mut outline = Outline::default();
            outline.visit_stmt(statement);
            pending.extend(outline.free());
            needed.insert(statement.start(), *statement);
        }
    }
    Ok((needed.into_values().collect(), others))
}

impl Piece {
    fn new(syntax: &Syntax<'_>, needed: Vec<&Stmt>, function: &Expr, has_keywords: bool) -> Self {
        let mut piece = Self::default();
        for statement in needed {
            let before = &syntax.source[..statement.start().into()];
            let margin = before.rsplit('\n').next().filter(|it| it.trim().is_empty());
            let (margin, line) = (margin.unwrap_or_default(), syntax.line(statement));
            // An indented statement keeps its indentation, since it may hold a string of several lines.
            if !margin.is_empty() {
                piece.add("if True:", line);
            }
            piece.add(&format!("{margin}{}", &syntax.source[statement.range()]), line);
        }
        let [positional, named] = ARGUMENTS;
        // The interpreter's built-ins refuse `**`, even with nothing in it.
        let named = if has_keywords { format!(", **{named}") } else { String::new() };
        let call = format!("({})(*{positional}{named})", &syntax.source[function.range()]);
        piece.add(&call, syntax.line(function));
        piece
    }

    fn add(&mut self, text: &str, first_line: u32) {
        self.source.extend([text, "\n"]);
        self.lines.extend((first_line..).take(text.matches('\n').count() + 1));
    }
}
