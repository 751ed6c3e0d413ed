//! A plan's syntax tree, and the names in it.

use std::collections::{BTreeMap, BTreeSet};

use monty_types::ExcType;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Alias, ExceptHandler, Expr, ExprCall, Parameter, Stmt, Suite};
use ruff_source_file::LineIndex;
use ruff_text_size::{Ranged, TextRange};

use crate::fault::Fault;

pub(crate) struct Syntax<'a> {
    pub(crate) source: &'a str,
    pub(crate) body: Suite,
    lines: LineIndex,
}

/// What some code defines and uses. Scopes are not told apart.
#[derive(Default)]
pub(crate) struct Outline<'a> {
    pub(crate) bound: BTreeSet<&'a str>,
    /// Each name that is read, with the place of its first use.
    pub(crate) used: BTreeMap<&'a str, TextRange>,
    pub(crate) statements: Vec<&'a Stmt>,
    pub(crate) calls: Vec<&'a ExprCall>,
    pub(crate) awaited: Vec<&'a Expr>,
}

impl<'a> Syntax<'a> {
    pub(crate) fn parse(source: &'a str) -> Result<Self, Fault> {
        let lines = LineIndex::from_source_text(source);
        match ruff_python_parser::parse_module(source) {
            Ok(parsed) => Ok(Self { source, body: parsed.into_suite(), lines }),
            Err(it) => {
                let line = lines.line_index(it.location.start()).get() as u32;
                Err(Fault::new(ExcType::SyntaxError, line, it.error.to_string()))
            }
        }
    }

    pub(crate) fn line(&self, node: impl Ranged) -> u32 {
        self.lines.line_index(node.start()).get() as u32
    }

    pub(crate) fn outline(&self) -> Outline<'_> {
        let mut outline = Outline::default();
        outline.visit_body(&self.body);
        outline
    }
}

/// The name of the function that is called, if it is a bare name.
pub(crate) fn callee(call: &ExprCall) -> Option<&str> {
    Some(call.func.as_name_expr()?.id.as_str())
}

/// The name that `import a.b` or `import a as c` defines.
pub(crate) fn imported_name(alias: &Alias) -> &str {
    alias.asname.as_ref().unwrap_or(&alias.name).as_str().split('.').next().unwrap_or_default()
}

impl<'a> Outline<'a> {
    /// The names that are read and never defined.
    pub(crate) fn free(&self) -> impl Iterator<Item = (&'a str, TextRange)> {
        self.used.iter().map(|(name, at)| (*name, *at)).filter(|it| !self.bound.contains(it.0))
    }
}

impl<'a> Visitor<'a> for Outline<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.statements.push(statement);
        match statement {
            Stmt::FunctionDef(it) => _ = self.bound.insert(it.name.as_str()),
            Stmt::ClassDef(it) => _ = self.bound.insert(it.name.as_str()),
            _ => {}
        }
        visitor::walk_stmt(self, statement);
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match expression {
            Expr::Name(it) if it.ctx.is_load() => {
                let first = self.used.entry(it.id.as_str()).or_insert(it.range);
                *first = std::cmp::min_by_key(*first, it.range, Ranged::start);
            }
            Expr::Name(it) => _ = self.bound.insert(it.id.as_str()),
            Expr::Call(call) => self.calls.push(call),
            Expr::Await(it) => self.awaited.push(&it.value),
            _ => {}
        }
        visitor::walk_expr(self, expression);
    }

    /// The interpreter does not evaluate annotations.
    fn visit_annotation(&mut self, _: &'a Expr) {}

    fn visit_parameter(&mut self, parameter: &'a Parameter) {
        self.bound.insert(parameter.name.as_str());
    }

    fn visit_alias(&mut self, alias: &'a Alias) {
        self.bound.insert(imported_name(alias));
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        let ExceptHandler::ExceptHandler(it) = handler;
        self.bound.extend(it.name.as_ref().map(|name| name.as_str()));
        visitor::walk_except_handler(self, handler);
    }
}
