//! Lets a plan run calls at once with `await asyncio.gather(a(), b())`.
//!
//! A call to a tool or a child gives its result at once, unless the plan awaits it. Those calls are found
//! here and rewritten to give a coroutine. Where one is missed, its result is awaited in its place, which
//! gives the same answer one call at a time.

use std::collections::BTreeSet;

use ruff_python_ast::{Expr, ExprCall, ExprName, Stmt};
use ruff_text_size::{Ranged, TextRange};

use crate::syntax::{Outline, callee};

pub(crate) fn is_gather(call: &ExprCall, plan: &Outline<'_>) -> bool {
    let is_its_own =
        |it: &&Stmt| it.as_function_def_stmt().is_some_and(|it| it.name.as_str() == "gather");
    match &*call.func {
        Expr::Attribute(it) => it.attr.as_str() == "gather" && is_name(&it.value, "asyncio"),
        other => is_name(other, "gather") && !plan.statements.iter().any(is_its_own),
    }
}

/// The calls whose results the plan awaits.
pub(crate) fn awaited_calls<'a>(plan: &Outline<'a>) -> Vec<&'a ExprCall> {
    let (mut pending, mut followed, mut calls) = (plan.awaited.clone(), BTreeSet::new(), vec![]);
    let gathered = plan.calls.iter().filter(|call| is_gather(call, plan));
    pending.extend(gathered.flat_map(|call| call.arguments.args.iter()));
    while let Some(awaited) = pending.pop() {
        match awaited {
            Expr::Call(call) if callee(call).is_some() => calls.push(call),
            Expr::Starred(it) => pending.push(&it.value),
            Expr::List(it) => pending.extend(&it.elts),
            Expr::Tuple(it) => pending.extend(&it.elts),
            Expr::ListComp(it) => pending.push(&it.elt),
            Expr::Generator(it) => pending.push(&it.elt),
            Expr::If(it) => pending.extend([&*it.body, &*it.orelse]),
            Expr::BinOp(it) if it.op.is_add() => pending.extend([&*it.left, &*it.right]),
            Expr::Name(it) if followed.insert(it.start()) => pending.extend(stored_in(it, plan)),
            _ => {}
        }
    }
    calls.sort_by_key(Ranged::start);
    calls.dedup_by_key(|call| call.start());
    calls
}

fn is_name(expression: &Expr, name: &str) -> bool {
    expression.as_name_expr().is_some_and(|it| it.id == name)
}

/// What a variable was last assigned before this use, in the same function, and what was added to it since.
fn stored_in<'a>(used: &ExprName, plan: &Outline<'a>) -> Vec<&'a Expr> {
    let function_around = |place: TextRange| {
        let functions = plan.statements.iter().filter(|it| it.is_function_def_stmt());
        functions.map(Ranged::range).rfind(|it| it.contains_range(place))
    };
    let counts = |target: &Expr, whole: TextRange| {
        is_name(target, &used.id)
            && whole.end() <= used.start()
            && function_around(whole) == function_around(used.range)
    };
    let assigned = plan.statements.iter().rev().find_map(|statement| match statement {
        Stmt::Assign(it) if it.targets.iter().any(|to| counts(to, it.range)) => Some(&*it.value),
        Stmt::AnnAssign(it) if counts(&it.target, it.range) => it.value.as_deref(),
        _ => None,
    });
    let added = plan.statements.iter().filter_map(|statement| match statement {
        Stmt::AugAssign(it) if counts(&it.target, it.range) => Some(&*it.value),
        _ => None,
    });
    let appended = plan.calls.iter().filter_map(|call| {
        let method = call.func.as_attribute_expr()?;
        let adds = ["append", "extend"].contains(&method.attr.as_str());
        call.arguments.args.first().filter(|_| adds && counts(&method.value, call.range()))
    });
    let is_later = |it: &&Expr| assigned.is_some_and(|assigned| assigned.end() <= it.start());
    added.chain(appended).filter(is_later).chain(assigned).collect()
}
