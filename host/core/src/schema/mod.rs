//! Schema validation for agents' inputs and outputs.
//!
//! The dialect is JSON Schema 2020-12, except that `format` is enforced and remote `$ref`s are never fetched.

mod class;
mod compile;
mod contract;
mod example;
mod marks;
mod meter;
pub mod ordered;
mod quotes;
mod shape;
mod violation;
mod watched;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use self::compile::{Author, Compiled};
use self::meter::{Meter, metered};
use crate::json;
use crate::outcome::{Code, Failure};

pub use self::class::{Class, Classes, ClosedUpTo, Field, REST, Widening, widenings};
pub use self::compile::BadSchema;
pub use self::contract::Contract;
pub use self::ordered::OrderedJson;
pub use self::quotes::locate;
pub use self::shape::Shape;
pub use crate::outcome::Quote;

/// The keyword that marks a field as a quotation.
const QUOTE: &str = "x-quote";

/// A compiled JSON Schema. Cloning it is cheap.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

/// Why a value did not pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rejection {
    /// The value is not strict JSON, or breaks a rule of the schema.
    Unfit {
        /// The cause, with nothing from the value in it.
        rule: String,
        /// The cause and its location in the value. It may quote keys, so it is only for the value's author.
        detail: String,
    },
    /// Validation needs too much work for the size of the value.
    TooCostly,
    /// The caller's time ran out during the check.
    OutOfTime,
}

impl Schema {
    /// Compiles a trusted schema, written by the operator.
    pub fn new(schema: Value) -> Result<Self, BadSchema> {
        Self::from_ordered(OrderedJson(schema))
    }

    /// Like [`new`](Self::new), and keeps the order of its properties.
    #[doc(hidden)]
    pub fn from_ordered(schema: OrderedJson) -> Result<Self, BadSchema> {
        compile::compile(schema, Author::Operator).map(Arc::new).map(Self)
    }

    /// Compiles a schema that an agent supplied. Its patterns must match in linear time, so they
    /// cannot use look-around or back-references.
    #[doc(hidden)]
    pub fn from_manifest(schema: OrderedJson) -> Result<Self, BadSchema> {
        compile::compile(schema, Author::Agent).map(Arc::new).map(Self)
    }

    /// The schema as it was given.
    pub fn as_json(&self) -> &Value {
        &self.0.source
    }

    /// The schema with its properties in its author's order, as a model is shown it.
    #[doc(hidden)]
    pub fn as_ordered(&self) -> &OrderedJson {
        &self.0.ordered
    }

    /// Warnings about likely mistakes in the schema, such as a misspelt `format`.
    #[doc(hidden)]
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Whether it marks a field as a quotation.
    #[doc(hidden)]
    pub fn has_quotations(&self) -> bool {
        self.0.marks.has_any()
    }

    /// The most memory that its patterns take, if an agent wrote it.
    #[doc(hidden)]
    pub fn bytes_of_patterns(&self) -> usize {
        self.0.counts.bytes_of_patterns()
    }

    fn validate(&self, value: &Value, meter: &Meter) -> Result<(), Rejection> {
        // Validation recurses, and a schema decides how deeply.
        let stack = self.0.stack_for_one_value.saturating_add(meter::STACK_FOR_NESTING);
        stacker::maybe_grow(stack, stack.saturating_mul(2), || {
            meter.set_stack_floor(self.0.stack_for_one_value);
            let fits = metered(|| self.0.validator.is_valid(watched::watch(value, meter)))?;
            metered(|| meter.check_deadline())?;
            if fits { Ok(()) } else { Err(violation::explain(&self.0.validator, value, meter)) }
        })
    }
}

/// Parses and compiles a schema that an agent supplies at run time.
pub fn from_agent(text: &str) -> Result<Schema, BadSchema> {
    Schema::from_manifest(OrderedJson::parse(text).map_err(BadSchema::not_json)?)
}

impl std::str::FromStr for Schema {
    type Err = BadSchema;

    fn from_str(text: &str) -> Result<Self, BadSchema> {
        Self::from_ordered(OrderedJson::parse(text).map_err(BadSchema::not_json)?)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(self.as_json()).finish()
    }
}

/// Parses `text` strictly and validates it against every one of `schemas`.
pub fn check(
    text: &str,
    schemas: &[Schema],
    out_of_time: &dyn Fn() -> bool,
) -> Result<Value, Rejection> {
    let value = json::parse(text)?;
    validate(&value, text.len(), schemas, out_of_time).map(|()| value)
}

/// Validates a value that was parsed from `length` bytes.
///
/// The work allowed is proportional to `length`. `out_of_time` is polled during validation and can
/// stop it early, though not in the middle of a regex match.
pub fn validate(
    value: &Value,
    length: usize,
    schemas: &[Schema],
    out_of_time: &dyn Fn() -> bool,
) -> Result<(), Rejection> {
    let meter = Meter::new(length, out_of_time);
    schemas.iter().try_for_each(|schema| schema.validate(value, &meter))
}

/// Whether validating `length` bytes against these schemas is certain to be fast.
pub fn is_quick(length: usize, schemas: &[Schema]) -> bool {
    schemas.iter().all(|schema| {
        let counts = schema.0.counts;
        length.saturating_mul(counts.objects.max(64)) <= 4 << 20
            && length.saturating_mul(counts.patterns) <= 4 << 10
    })
}

/// Appends an escaped key to a JSON pointer.
fn push_key(pointer: &mut String, key: &str) {
    pointer.push('/');
    for character in key.chars() {
        match character {
            '~' => pointer.push_str("~0"),
            '/' => pointer.push_str("~1"),
            _ => pointer.push(character),
        }
    }
}

impl From<json::BadJson> for Rejection {
    fn from(error: json::BadJson) -> Self {
        Self::plain(format!("it is not strict JSON ({error})"))
    }
}

impl Rejection {
    /// A rejection whose message quotes nothing from the value.
    pub fn plain(rule: impl Into<String>) -> Self {
        let rule = rule.into();
        Self::Unfit { detail: rule.clone(), rule }
    }

    /// Converts this into a run's failure. `subject` names the value, such as "the output", and
    /// `unfit` is the code to use for [`Rejection::Unfit`].
    pub fn into_failure(self, unfit: Code, subject: &str) -> Failure {
        match self {
            Self::Unfit { rule, .. } => {
                Failure::new(unfit, format!("{subject} was refused: {rule}"))
            }
            Self::TooCostly => Failure::new(
                Code::LimitExceeded,
                format!("checking {subject} against its schema takes too much work for its size"),
            ),
            Self::OutOfTime => {
                Failure::new(Code::Deadline, format!("the time ran out while checking {subject}"))
            }
        }
    }
}
