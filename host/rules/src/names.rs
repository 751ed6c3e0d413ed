//! Checks the names in a parsed expression, and notes which arguments and results it reads.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Env, IdedExpr};
use lazaret_core::rule::Uses;
use lazaret_core::{excerpt, listed, suggestion};

use crate::arithmetic;

pub(crate) const ARGS: &str = "args";
pub(crate) const INPUT: &str = "input";
pub(crate) const OUTPUT: &str = "output";
pub(crate) const RESULTS: &str = "results";
pub(crate) const VERIFIED_SENDER: &str = "verified_sender";

const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// Evaluation recurses, so this bounds its stack.
const MAX_DEPTH: usize = 64;

/// Checks that `tree` names only `variables` and known functions. Also replaces its arithmetic operators.
/// Returns what it reads, and its depth.
pub(crate) fn resolve(
    tree: &mut IdedExpr,
    variables: &[&str],
    env: &Env,
) -> Result<(Uses, usize), String> {
    let mut walk = Walk { variables, env, locals: Vec::new(), uses: Uses::default(), deepest: 0 };
    walk.visit(tree, 0).map(|()| (walk.uses, walk.deepest))
}

struct Walk<'a> {
    variables: &'a [&'a str],
    env: &'a Env,
    /// The variables of the enclosing loops.
    locals: Vec<String>,
    uses: Uses,
    deepest: usize,
}

impl Walk<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        if let Some((variable, key)) = member(&node.expr).filter(|(name, _)| self.is_given(name)) {
            match variable {
                ARGS => _ = self.uses.arguments.insert(key.to_owned()),
                RESULTS => _ = self.uses.results.insert(key.to_owned()),
                other => self.variable(other)?,
            }
            return Ok(());
        }
        let depth = depth + 1;
        self.deepest = self.deepest.max(depth);
        match &mut node.expr {
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.visit(&mut select.operand, depth),
            Expr::Call(call) => self.call(call, depth),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|it| self.visit(it, depth)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&mut entry.key, depth).and(self.visit(&mut entry.value, depth))
                }
                EntryExpr::StructField(field) => self.visit(&mut field.value, depth),
            }),
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth)?;
                self.visit(&mut each.accu_init, depth)?;
                let outer = self.locals.len();
                let own = [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2);
                self.locals.extend(own.cloned());
                for part in [&mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.visit(part, depth)?;
                }
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Literal(_) => Ok(()),
            Expr::Struct(_) | Expr::Unspecified => {
                Err("it builds a message, and there are none".to_owned())
            }
        }
    }

    fn is_given(&self, name: &str) -> bool {
        self.variables.contains(&name) && !self.locals.iter().any(|local| local == name)
    }

    fn variable(&mut self, name: &str) -> Result<(), String> {
        match name {
            _ if self.locals.iter().any(|local| local == name) || TYPES.contains(&name) => {}
            _ if !self.variables.contains(&name) => {
                let known = self.variables.iter().copied();
                let near = suggestion(name, known.clone());
                return Err(format!(
                    "there is no `{}`, only {}{near}",
                    excerpt(name),
                    listed(known)
                ));
            }
            // The host keeps only the results of the tools that are named.
            RESULTS => {
                return Err("`results` needs a tool's name, as in `results.find_order`".to_owned());
            }
            INPUT => self.uses.input = true,
            VERIFIED_SENDER => self.uses.verified_sender = true,
            _ => {}
        }
        Ok(())
    }

    fn call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), String> {
        let name = &call.func_name;
        // In `math.round(x)`, `math` is not a variable.
        let is_qualified = matches!(call.target.as_deref().map(|it| &it.expr),
            Some(Expr::Ident(prefix)) if self.env.function(&format!("{prefix}.{name}")).is_some());
        let is_operator = !name.starts_with(char::is_alphabetic);
        if !is_qualified && !is_operator && self.env.function(name).is_none() {
            return Err(format!("there is no function `{}`", excerpt(name)));
        }
        // The result of these can be as long as the product of their inputs' lengths, and both could be a stranger's.
        let repeated = match name.as_str() {
            "replace" => call.args.get(1),
            "join" => call.args.first(),
            _ => None,
        };
        if repeated.is_some_and(|it| !matches!(it.expr, Expr::Literal(_))) {
            return Err(format!(
                "`{name}` can insert only a string that is written in the expression"
            ));
        }
        // The library appends to a loop's own list in place, and only if it sees its usual operator.
        let is_loop_step = matches!(call.args.first().map(|it| &it.expr),
            Some(Expr::Ident(first)) if first.starts_with('@'));
        if let Some(function) = arithmetic::replacement(name).filter(|_| !is_loop_step) {
            function.clone_into(&mut call.func_name);
        }
        let target = call.target.as_deref_mut().filter(|_| !is_qualified);
        target.into_iter().chain(&mut call.args).try_for_each(|it| self.visit(it, depth))
    }
}

/// The variable and the key in `args.order`, `args.?order` or `args["order"]`.
fn member(expression: &Expr) -> Option<(&str, &str)> {
    const LOOKUPS: [&str; 3] = [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT];
    let (operand, key) = match expression {
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if LOOKUPS.contains(&call.func_name.as_str()) => match &call.args[..] {
            [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] => {
                (operand, key.inner())
            }
            _ => return None,
        },
        _ => return None,
    };
    if let Expr::Ident(variable) = &operand.expr { Some((variable, key)) } else { None }
}
