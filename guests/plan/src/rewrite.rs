//! Turns a plan into the program that the interpreter runs. Each line of the plan stays one line.

use ruff_python_ast::ExprCall;
use ruff_text_size::{Ranged, TextRange, TextSize};

use crate::calls::{Builtin, Function};
use crate::compute::{self, Piece};
use crate::fault::Fault;
use crate::syntax::{Outline, Syntax, callee};
use crate::{Functions, concurrency, prelude};

/// `f` on line 7 becomes `_plan_deferred_7_f`, which registers the call and does not yet make it.
pub(crate) const DEFERRED: &str = "_plan_deferred_";

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) source: String,
    /// How many of its lines come before the plan's.
    pub(crate) lines_of_prelude: u32,
    pub(crate) pieces: Vec<Piece>,
}

/// Text that takes the place of a range of the source, and has as many lines.
pub(crate) type Edit = (TextRange, String);

impl Program {
    pub(crate) fn of(plan: &str, functions: &Functions) -> Result<Self, Fault> {
        let has = |words: &[&str]| words.iter().any(|word| plan.contains(word));
        let mut source = String::new();
        source.extend(has(&["await", "gather"]).then_some(prelude::AWAITING));
        // This prelude changes no result and takes time to compile. It pays where a plan builds pointers.
        let selects = has(&["/{", "/\"", "/'"])
            && matches!(functions.get("select"), Some(Function::Builtin(_)));
        source.extend(selects.then_some(prelude::SELECTING));
        let lines_of_prelude = source.lines().count() as u32;
        // Many plans need no edit, and so are parsed only by the interpreter.
        if !has(&["await", "gather", "try", compute::NAME]) {
            return Ok(Self { source: source + plan, lines_of_prelude, pieces: Vec::new() });
        }

        let syntax = Syntax::parse(plan)?;
        let outline = syntax.outline();
        let (computed, pieces) = compute::cut_out(&syntax, &outline, functions)?;
        let mut edits = calls(&syntax, &outline, functions);
        edits.extend(computed);
        // Of the edits at one place, insertions go first, in the order in which they were made.
        edits.sort_by_key(|(range, _)| (range.start(), range.end()));
        let mut copied = 0;
        for (range, new) in edits {
            // An edit inside another is dropped with the text that it was for.
            if let Some(before) = plan.get(copied..range.start().into()) {
                source.extend([before, &new]);
                copied = range.end().into();
            }
        }
        Ok(Self { source: source + &plan[copied..], lines_of_prelude, pieces })
    }
}

/// The edits to what is awaited, to `gather`, and to calls of the host's functions.
fn calls(syntax: &Syntax<'_>, plan: &Outline<'_>, functions: &Functions) -> Vec<Edit> {
    let insert = |place: TextSize, text: &str| (TextRange::empty(place), text.to_owned());
    // A lambda that `compute` runs is cut out whole, so nothing may be added at its end.
    let computed = compute::functions_in(plan);
    let is_kept =
        |it: &dyn Ranged| !computed.iter().any(|(_, cut)| cut.range().contains_range(it.range()));
    let mut edits = Vec::new();
    for awaited in plan.awaited.iter().filter(|it| is_kept(it)) {
        edits.extend([insert(awaited.start(), " _plan_settled("), insert(awaited.end(), ")")]);
    }
    let deferred = concurrency::awaited_calls(plan);
    let has_try = plan.statements.iter().any(|it| it.is_try_stmt());
    for call in plan.calls.iter().copied().filter(|it: &&ExprCall| is_kept(it)) {
        let name = callee(call).filter(|name| !plan.bound.contains(name));
        let (function, line) = (name.and_then(|name| functions.get(name)), syntax.line(call));
        let (place, name) = (call.func.range(), name.unwrap_or_default());
        if concurrency::is_gather(call, plan) && !syntax.source[place].contains('\n') {
            edits.push((place, "_plan_gather".to_owned()));
        } else if function.is_some_and(can_wait)
            && deferred.iter().any(|it| std::ptr::eq(*it, call))
        {
            edits.extend([
                insert(call.start(), "_plan_finish("),
                (place, format!("{DEFERRED}{line}_{name}")),
                insert(call.end(), ")"),
            ]);
        } else if function.is_some() && has_try {
            // The interpreter forgets an exception's line once that has passed an `except` or a `finally`.
            edits.push((place, format!("(_plan_at({line}) or {name})")));
        }
    }
    edits
}

fn can_wait(function: &Function) -> bool {
    use Builtin::{Ask, Compute, FollowUp};
    matches!(
        function,
        Function::Tool(_) | Function::Agent(_) | Function::Builtin(Ask | Compute | FollowUp)
    )
}
