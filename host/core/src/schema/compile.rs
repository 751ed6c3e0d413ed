//! Compiles a schema into a validator, within size limits and without fetching remote references.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ReferencingError, ValidationError, Validator};
use referencing::{Draft, Registry, Resolver};
use serde_json::{Map, Value};

use super::marks::Marks;
use super::watched::Metered;
use super::{OrderedJson, QUOTE};
use crate::json::{BadJson, MAX_DEPTH};
use crate::text::excerpt;

const MAX_VALUES: usize = 50_000;
const MAX_OBJECTS: usize = 10_000;
const MAX_PATTERNS: usize = 256;

/// Limits the compiled size of an agent's regex. A match cannot be interrupted, and larger ones are slower.
const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_BYTES_OF_ALL_PATTERNS: usize = 8 << 20;

/// Applies to agents' schemas only. Compiling a chain of references takes memory quadratic in its length.
const MAX_REFERENCES: usize = 1_000;

/// Each `unevaluated*` keyword is compiled with its own copy of every subschema that it can reach.
const MAX_UNEVALUATED_TIMES_OBJECTS: usize = 100_000;

/// Stack needed to follow one reference in an unoptimised build. A chain of references can pass
/// through every object of the schema that is not a leaf.
const STACK_PER_OBJECT: usize = 4 << 10;
const STACK_BASE: usize = 128 << 10;

/// Why a schema was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadSchema(pub(super) String);

impl BadSchema {
    pub(super) fn not_json(error: BadJson) -> Self {
        Self(format!("not valid JSON: {error}"))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Author {
    Operator,
    Agent,
}

pub(super) struct Compiled {
    pub(super) source: Value,
    pub(super) ordered: OrderedJson,
    pub(super) validator: Validator<Metered>,
    pub(super) marks: Marks,
    /// The `format` names that the validator enforces.
    pub(super) formats: Vec<String>,
    pub(super) stack_for_one_value: usize,
    pub(super) counts: Counts,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    values: usize,
    pub(super) objects: usize,
    /// The objects that are not leaves.
    inner_objects: usize,
    pub(super) patterns: usize,
    unevaluated: usize,
    references: usize,
}

impl Counts {
    fn bytes_per_pattern(self) -> usize {
        MAX_BYTES_OF_ALL_PATTERNS
            .checked_div(self.patterns)
            .unwrap_or(usize::MAX)
            .min(MAX_PATTERN_BYTES)
    }

    /// An upper bound on the memory that an agent's compiled patterns take.
    pub(super) fn bytes_of_patterns(self) -> usize {
        self.bytes_per_pattern().saturating_mul(self.patterns)
    }
}

pub(super) fn compile(ordered: OrderedJson, author: Author) -> Result<Compiled, BadSchema> {
    let source = ordered.to_value();
    let counts = count(&source, author)?;
    let stack_for_one_value =
        counts.inner_objects.saturating_mul(STACK_PER_OBJECT).saturating_add(STACK_BASE);
    let options = jsonschema::options_for::<Metered>()
        .offline()
        .should_validate_formats(true)
        .should_ignore_unknown_formats(true);
    let linear = PatternOptions::regex()
        .size_limit(counts.bytes_per_pattern())
        .dfa_size_limit(counts.bytes_per_pattern());
    let options = match author {
        Author::Operator => options,
        Author::Agent => options.with_pattern_options(linear),
    };
    let stack = stack_for_one_value.saturating_mul(4);
    let validator = stacker::maybe_grow(stack, stack.saturating_mul(2), || options.build(&source));
    let validator = validator.map_err(|error| explain(&error, author))?;
    let (known_formats, mut warnings) = (options.known_formats(validator.draft()), Vec::new());
    let marks = Marks::of(&source, validator.draft(), &mut |schema| {
        warnings.extend(
            mistyped_format(schema, &known_formats).or_else(|| mistyped_quote_keyword(schema)),
        )
    })?;
    let formats = known_formats.into_iter().map(str::to_owned).collect();
    Ok(Compiled {
        source,
        ordered,
        validator,
        marks,
        formats,
        stack_for_one_value,
        counts,
        warnings,
    })
}

/// Calls `work` with a resolver that follows the schema's references the way the validator does.
pub(super) fn with_resolver<T>(
    schema: &Value,
    draft: Draft,
    work: impl FnOnce(&Resolver<'_>) -> Result<T, BadSchema>,
) -> Result<T, BadSchema> {
    const BASE: &str = "json-schema:///";
    let registry = Registry::new().draft(draft).retriever(referencing::DefaultRetriever);
    let registry = registry.add(BASE, draft.create_resource_ref(schema))?.prepare()?;
    work(&registry.resolver(referencing::uri::from_str(BASE)?))
}

impl From<referencing::Error> for BadSchema {
    fn from(error: referencing::Error) -> Self {
        Self(excerpt(&error.to_string()))
    }
}

/// Counts the parts of a schema, and refuses one that is too large to compile.
fn count(schema: &Value, author: Author) -> Result<Counts, BadSchema> {
    let max_references = match author {
        Author::Operator => usize::MAX,
        Author::Agent => MAX_REFERENCES,
    };
    let mut counts = Counts::default();
    let mut pending = vec![(schema, 0_usize)];
    while let Some((value, depth)) = pending.pop() {
        let Counts { values, objects, inner_objects, patterns, unevaluated, references } =
            &mut counts;
        *values = values.saturating_add(1);
        let below = |child| (child, depth.saturating_add(1));
        match value {
            Value::Array(items) => pending.extend(items.iter().map(below)),
            Value::Object(members) => {
                let for_values = usize::from(members.get("pattern").is_some_and(Value::is_string));
                let for_keys = members
                    .get("patternProperties")
                    .and_then(Value::as_object)
                    .map_or(0, |all| all.len());
                *patterns = patterns.saturating_add(for_values).saturating_add(for_keys);
                *unevaluated = unevaluated.saturating_add(
                    members.keys().filter(|key| key.starts_with("unevaluated")).count(),
                );
                let refers = ["$ref", "$dynamicRef"].iter().any(|key| members.contains_key(*key));
                *references = references.saturating_add(refers.into());
                *objects = objects.saturating_add(1);
                *inner_objects = inner_objects.saturating_add((!is_leaf(members)).into());
                pending.extend(members.values().map(below));
            }
            _ => {}
        }
        let limits = [
            (*values, MAX_VALUES, "values"),
            (*objects, MAX_OBJECTS, "objects"),
            (*patterns, MAX_PATTERNS, "patterns"),
            (*references, max_references, "references"),
            (
                unevaluated.saturating_mul(*objects),
                MAX_UNEVALUATED_TIMES_OBJECTS,
                "pairs of an `unevaluated*` keyword and an object",
            ),
            (depth, MAX_DEPTH, "levels of nesting"),
        ];
        if let Some((_, limit, things)) = limits.into_iter().find(|(count, limit, _)| count > limit)
        {
            return Err(BadSchema(format!(
                "it has more than {limit} {things}, the most that a schema may have"
            )));
        }
    }
    Ok(counts)
}

/// Whether validation cannot go on from this object to another. Every kind of reference starts with `$`.
fn is_leaf(members: &Map<String, Value>) -> bool {
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    members.iter().all(|(key, value)| {
        !key.starts_with('$')
            && value
                .as_array()
                .map_or_else(|| is_scalar(value), |items| items.iter().all(is_scalar))
    })
}

/// Warns of a misspelt `format`. JSON Schema ignores unknown formats, so it would silently check nothing.
fn mistyped_format(schema: &Value, known: &[&str]) -> Option<String> {
    let format = schema
        .get("format")?
        .as_str()
        .filter(|format| format.len() <= 32 && !known.contains(format))?;
    let meant = known
        .iter()
        .find(|known| strsim::damerau_levenshtein(&format.to_lowercase(), known) <= 1)?;
    Some(format!(
        "`{}` is not a format, so it checks nothing; did you mean `{meant}`?",
        excerpt(format)
    ))
}

/// Warns of a misspelt `x-quote`, which would also be silently ignored.
fn mistyped_quote_keyword(schema: &Value) -> Option<String> {
    let is_misspelling = |key: &&String| {
        *key != QUOTE
            && key.len() <= 16
            && strsim::damerau_levenshtein(&key.to_lowercase(), QUOTE) <= 2
    };
    let key = excerpt(schema.as_object()?.keys().find(is_misspelling)?);
    Some(format!("`{key}` is not a keyword, so it checks nothing; did you mean `{QUOTE}`?"))
}

fn explain(error: &ValidationError, author: Author) -> BadSchema {
    let cause = match error.kind() {
        ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
            format!(
                "it refers to `{}`, and nothing is ever fetched; copy that schema into `$defs`",
                excerpt(uri)
            )
        }
        ValidationErrorKind::Format { format }
            if format == "regex" && matches!(author, Author::Agent) =>
        {
            "the pattern is malformed, too large, or uses look-around or a back-reference"
                .to_owned()
        }
        _ if error.instance_path().as_str().ends_with("/type") => format!(
            "{} is not a type; the types are object, array, string, number, integer, boolean and null",
            excerpt(&error.instance().to_string())
        ),
        _ => excerpt(&error.to_string()),
    };
    match error.instance_path().as_str() {
        "" => BadSchema(cause),
        place => BadSchema(format!("at {}: {cause}", excerpt(place))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_objects_that_lead_to_others_reserve_stack() {
        let reserved = |field: Value| {
            let fields = Map::from_iter((0..500).map(|it| (it.to_string(), field.clone())));
            let schema = OrderedJson(json!({"properties": fields, "$defs": {"any": true}}));
            compile(schema, Author::Operator).unwrap().stack_for_one_value - STACK_BASE
        };
        assert_eq!(reserved(json!({"enum": ["a", 1]})), 2 * STACK_PER_OBJECT);
        for field in [json!({"$ref": "#/$defs/any"}), json!({"not": {}}), json!({"anyOf": [{}]})] {
            assert_eq!(reserved(field), 502 * STACK_PER_OBJECT);
        }
    }
}
