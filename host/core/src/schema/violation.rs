//! Explains why a value fails its schema.
//!
//! The validator's own messages quote the value, so a rejected output could use them to pass text
//! to the parent agent. `rule` is therefore built from the schema alone.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::Rejection;
use super::meter::{Meter, metered};
use super::watched::{Metered, watch};
use crate::text::excerpt;

pub(super) fn explain(validator: &Validator<Metered>, value: &Value, meter: &Meter) -> Rejection {
    meter.limit_to_explaining();
    match metered(|| validator.validate(watch(value, meter))) {
        Ok(Err(error)) => Rejection::Unfit { rule: rule(&error), detail: detail(&error) },
        _ => Rejection::plain("it does not fit its schema"),
    }
}

fn rule(error: &ValidationError) -> String {
    let place = format!("#{}", excerpt(error.schema_path().as_str()));
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!(
                "it lacks the key {}, which the schema requires at {place}",
                excerpt(&property.to_string())
            )
        }
        ValidationErrorKind::AdditionalProperties { .. }
        | ValidationErrorKind::UnevaluatedProperties { .. } => {
            format!("it has a key that the schema does not allow at {place}")
        }
        ValidationErrorKind::FalseSchema => format!("the schema allows nothing at {place}"),
        broken => format!("it breaks the schema's `{}` rule at {place}", excerpt(broken.keyword())),
    }
}

fn detail(error: &ValidationError) -> String {
    let cause = excerpt(&error.masked_with("the value").to_string());
    match error.instance_path().as_str() {
        "" => cause,
        place => format!("at {}, {cause}", excerpt(place)),
    }
}
