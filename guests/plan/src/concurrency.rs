//! Lets a plan run calls at once with `await asyncio.gather(a(), b())`.
//!
//! A call to a tool or a child gives its result at once, unless the plan awaits it. Those calls are found
//! here and renamed, so that they give a future.

use std::collections::BTreeSet;

use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange};

use crate::Functions;
use crate::syntax::{Edit, Outline, callee};

/// Goes before the name of a function, for the form of it that gives a future.
pub(crate) const DEFERRED: &str = "__deferred_";

pub(crate) fn deferred_calls(outline: &Outline<'_>, functions: &Functions) -> Vec<Edit> {
    let (mut pending, mut followed, mut edits) = (outline.awaited.clone(), BTreeSet::new(), vec![]);
    let gathered = outline.calls.iter().filter(|call| is_named(call, "gather"));
    pending.extend(gathered.flat_map(|call| call.arguments.args.iter()));
    while let Some(awaited) = pending.pop() {
        match awaited {
            Expr::Call(call) => {
                let is_the_hosts =
                    |name: &&str| functions.contains_key(*name) && !outline.bound.contains(name);
                let place = TextRange::empty(call.func.start());
                edits.extend(callee(call).filter(is_the_hosts).map(|_| (place, DEFERRED.into())));
            }
            Expr::Starred(it) => pending.push(&it.value),
            Expr::List(it) => pending.extend(&it.elts),
            Expr::Tuple(it) => pending.extend(&it.elts),
            Expr::ListComp(it) => pending.push(&it.elt),
            Expr::Generator(it) => pending.push(&it.elt),
            Expr::If(it) => pending.extend([&*it.body, &*it.orelse]),
            Expr::Name(it) if followed.insert(it.id.as_str()) => {
                pending.extend(stored_in(it.id.as_str(), outline));
            }
            _ => {}
        }
    }
    edits
}

/// Whether it calls `name` or `something.name`.
fn is_named(call: &ExprCall, name: &str) -> bool {
    callee(call).or_else(|| Some(call.func.as_attribute_expr()?.attr.as_str())) == Some(name)
}

/// What is assigned or appended to a variable.
fn stored_in<'a>(variable: &str, outline: &Outline<'a>) -> Vec<&'a Expr> {
    let is_it = |target: &Expr| target.as_name_expr().is_some_and(|it| it.id == variable);
    let assigned = outline.statements.iter().filter_map(|statement| match statement {
        Stmt::Assign(it) if it.targets.iter().any(is_it) => Some(&*it.value),
        Stmt::AugAssign(it) if is_it(&it.target) => Some(&*it.value),
        Stmt::AnnAssign(it) if is_it(&it.target) => it.value.as_deref(),
        _ => None,
    });
    let appended = outline.calls.iter().filter(|call| {
        (is_named(call, "append") || is_named(call, "extend"))
            && call.func.as_attribute_expr().is_some_and(|method| is_it(&method.value))
    });
    assigned.chain(appended.flat_map(|call| call.arguments.args.iter())).collect()
}
