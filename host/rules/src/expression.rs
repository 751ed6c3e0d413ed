//! One CEL expression: parsing it, and evaluating it within limits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cel::{Context, Deadline, IdedExpr};
use lazaret_core::excerpt;
use lazaret_core::rule::{Expression, Facts, Uses};
use serde::Deserialize;
use serde_json::Value;

use crate::names::{ARGS, INPUT, OUTPUT, RESULTS, VERIFIED_SENDER};
use crate::{environment, names, values};

const MAX_LENGTH: usize = 4_096;
const MAX_TIME: Duration = Duration::from_secs(1);

/// The parser and the evaluator recurse, and their frames are large in a debug build.
const STACK_TO_PARSE: usize = 64 << 20;
const STACK_FOR_EACH_LEVEL: usize = 128 << 10;

/// An expression on a tool's call. In the config it is a string.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct OnCall(pub(crate) Arc<dyn Expression>);

struct Cel {
    source: String,
    tree: IdedExpr,
    /// The name of the value that it is about.
    subject: &'static str,
    uses: Uses,
    depth: usize,
}

impl TryFrom<String> for OnCall {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        parse(source, &[ARGS, RESULTS, INPUT, VERIFIED_SENDER], ARGS).map(Self)
    }
}

/// Parses an expression on an agent's output.
pub(crate) fn on_output(source: String) -> Result<Arc<dyn Expression>, String> {
    parse(source, &[OUTPUT], OUTPUT)
}

fn parse(
    source: String,
    variables: &[&str],
    subject: &'static str,
) -> Result<Arc<dyn Expression>, String> {
    if source.len() > MAX_LENGTH {
        return Err(format!("the expression is longer than {MAX_LENGTH} bytes; split it"));
    }
    if source.trim().is_empty() {
        return Err("the expression is empty".to_owned());
    }
    let env = environment::shared()?;
    let parsing = || {
        let program = env.compile(&source).map_err(|errors| not_parsed(&source, &errors))?;
        let mut tree = program.expression().clone();
        let uses = names::resolve(&mut tree, variables, &env);
        Ok::<_, String>((uses.map_err(|why| format!("the expression is refused: {why}"))?, tree))
    };
    let ((uses, depth), tree) = stacker::grow(STACK_TO_PARSE, parsing)?;
    Ok(Arc::new(Cel { source, tree, subject, uses, depth }))
}

/// The parser's own messages list every token that it expected, so this gives the place instead.
fn not_parsed(source: &str, errors: &cel::ParseErrors) -> String {
    let (line, column) = errors.errors.first().map(|error| error.pos).unwrap_or_default();
    let index = |number: isize| usize::try_from(number - 1).unwrap_or_default();
    let rest = source.lines().nth(index(line)).unwrap_or_default().chars().skip(index(column));
    let rest = String::from_iter(rest.take(24));
    let advice = match rest.chars().next() {
        None => return "the expression does not parse: it ends too early".to_owned(),
        Some('=') => "; compare with `==`",
        Some('“' | '”' | '‘' | '’' | '„') => {
            "; replace the curly quotes with straight ones"
        }
        Some('\u{a0}' | '\u{200b}' | '\u{feff}') => "; there is an invisible character there",
        _ if rest.starts_with("and ") || rest.starts_with("or ") => "; write `&&` or `||`",
        _ => "",
    };
    format!("the expression does not parse at `{}`{advice}", excerpt(&rest))
}

impl Expression for Cel {
    fn source(&self) -> &str {
        &self.source
    }

    fn uses(&self) -> &Uses {
        &self.uses
    }

    fn evaluate(&self, subject: &Value, facts: &Facts) -> Result<Value, String> {
        let deadline = Deadline::after(MAX_TIME);
        let mut context = Context::with_env(environment::shared()?);
        context.set_interrupt(&deadline);
        context.add_variable_as_val(self.subject, values::from_json(subject));
        // What the host does not know stays undefined, so that using it is an error.
        if let Some(input) = facts.input.as_ref().filter(|_| self.uses.input) {
            context.add_variable_as_val(INPUT, values::from_json(input));
        }
        if let Some(sender) = &facts.verified_sender {
            context.add_variable_as_val(VERIFIED_SENDER, values::string(sender));
        }
        let results = self.uses.results.iter().filter_map(|tool| {
            Some((tool.as_str(), values::list(facts.results.get(tool)?.iter().map(|it| &**it))))
        });
        context.add_variable_as_val(RESULTS, values::map(results));
        let stack = STACK_FOR_EACH_LEVEL * (self.depth + 2);
        let value = stacker::maybe_grow(stack, stack, || context.resolve(&self.tree));
        value.map(values::to_scalar).map_err(|error| excerpt(&error.to_string()))
    }
}

impl fmt::Debug for Cel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
