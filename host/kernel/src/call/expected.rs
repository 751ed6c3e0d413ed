//! Validates a model's answer against the requested JSON schema.
//!
//! Providers enforce only part of a schema, and some none of it, so this check is the one that counts.

use std::sync::Arc;

use lazaret_core::{Code, Failure, Rejection, Schema, json, schema};

use super::ModelRequest;
use crate::run::Run;

/// The JSON that a request asks for.
#[derive(Debug, Clone)]
pub enum Expected {
    /// The run's output schemas, the operator's first.
    Output(Arc<[Schema]>),
    /// A schema that the agent wrote while it ran.
    Agents(Schema),
}

/// A model answer that failed schema validation.
pub(crate) struct SchemaMismatch {
    /// Feedback for the model. It may quote the answer and the schema.
    pub(crate) for_the_model: String,
    pub(crate) failure: Failure,
}

impl Expected {
    pub fn schemas(&self) -> &[Schema] {
        match self {
            Self::Output(schemas) => schemas,
            Self::Agents(schema) => std::slice::from_ref(schema),
        }
    }

    /// States the schemas in the prompt, since some providers do not show them to the model or enforce them.
    pub(super) fn instruction(&self) -> String {
        let schemas: Vec<_> =
            self.schemas().iter().map(|schema| schema.as_ordered().to_string()).collect();
        format!(
            "Answer with JSON alone. It must fit this JSON Schema:\n{}",
            schemas.join("\nIt must also fit:\n")
        )
    }

    /// Replaces `text` with the valid JSON that it contains, or returns the mismatch.
    pub(super) fn fit(
        &self,
        text: &mut String,
        request: &dyn ModelRequest,
        run: &Run,
    ) -> Result<Option<SchemaMismatch>, Failure> {
        let out_of_time = || run.is_out_of_time();
        let check = |text: &str| match self {
            // The answer goes back to the guest, so return it with its handles unopened.
            Self::Output(_) => {
                run.validate_output(text, &out_of_time).and_then(|_| Ok(json::parse(text)?))
            }
            Self::Agents(_) => schema::check(text, self.schemas(), &out_of_time),
        };
        let written = unfenced(text);
        let restored = request.restore(written);
        let checked = match restored {
            Some(restored) => {
                check(&restored).or_else(|rejection| check(written).map_err(|_| rejection))
            }
            None => check(written),
        };
        const SUBJECT: &str = "the model's answer";
        match checked {
            Ok(answer) => {
                *text = answer.to_string();
                Ok(None)
            }
            Err(Rejection::Unfit { rule, detail }) => {
                let rule = match self {
                    Self::Output(_) => rule,
                    Self::Agents(_) => {
                        "it does not fit the schema that the agent asked for".to_owned()
                    }
                };
                let failure =
                    Failure::new(Code::InvalidOutput, format!("{SUBJECT} was refused: {rule}"));
                Ok(Some(SchemaMismatch { for_the_model: detail, failure }))
            }
            Err(rejection) => Err(rejection.into_failure(Code::InvalidOutput, SUBJECT)),
        }
    }
}

/// Strips a Markdown code fence, which models often put around JSON even when asked not to.
fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside))
}
