//! Checks an agent's output: validates it, lists its text fields and verifies its quotations.

use std::sync::Arc;

use serde_json::Value;

use super::class::{Classes, ClosedUpTo};
use super::marks::{self, Marked};
use super::meter::{Meter, metered};
use super::quotes::Sources;
use super::{BadSchema, QUOTE, Rejection, Schema, validate};
use crate::outcome::{Answer, Quote};
use crate::text::excerpt;

/// Limited because each quotation can cost a search of every document.
const MAX_QUOTATIONS: usize = 1_000;

/// The schemas that an output must fit, and the class (closed or text) of each field.
pub struct Contract {
    schemas: Arc<[Schema]>,
    classes: Classes,
}

impl Contract {
    /// Classifies the fields once, for all the values that are checked later.
    pub fn new(schemas: Arc<[Schema]>, limits: ClosedUpTo) -> Result<Self, BadSchema> {
        Ok(Self { classes: Classes::new(&schemas, limits)?, schemas })
    }

    /// The schemas.
    pub fn schemas(&self) -> &Arc<[Schema]> {
        &self.schemas
    }

    /// The class of each field.
    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    /// Whether a schema marks quotations, so that [`accept`](Self::accept) may need the documents.
    pub fn has_quotations(&self) -> bool {
        self.schemas.iter().any(Schema::has_quotations)
    }

    /// Checks a value that was parsed from `length` bytes. `documents` returns the reader's JSON
    /// for each of the agent's documents, and is called only if there is a quotation to look for.
    pub fn accept(
        &self,
        output: Value,
        length: usize,
        documents: impl FnOnce() -> Vec<Value>,
        out_of_time: &dyn Fn() -> bool,
    ) -> Result<Answer, Rejection> {
        validate(&output, length, &self.schemas, out_of_time)?;
        let meter = Meter::new(length, out_of_time);
        let untrusted = metered(|| self.classes.text_in(&output, &meter))?;
        let mut quotes = Vec::new();
        if self.has_quotations() {
            let marks = self.schemas.iter().map(|schema| &schema.0.marks);
            let marked = metered(|| marks::quotations(&output, marks, &meter))?;
            quotes = metered(|| located(&marked, documents, &meter))??;
        }
        Ok(Answer { output, untrusted, quotes })
    }
}

fn located(
    marked: &[Marked],
    documents: impl FnOnce() -> Vec<Value>,
    meter: &Meter,
) -> Result<Vec<Quote>, Rejection> {
    if marked.len() > MAX_QUOTATIONS {
        return Err(Rejection::plain(format!("it has more than {MAX_QUOTATIONS} quotations")));
    }
    let documents = if marked.is_empty() { Vec::new() } else { documents() };
    let sources = Sources::new(&documents, marked.iter().map(|it| it.words.as_str()));
    let locate = |Marked { pointer, words, has_agent_keys }: &Marked| {
        sources.find(pointer, words, meter).ok_or_else(|| {
            let missing =
                |field: &str| format!("{field} is marked `{QUOTE}`, and is not in the document");
            let detail = missing(&format!("`{}`", excerpt(pointer)));
            Rejection::Unfit {
                rule: if *has_agent_keys { missing("a field") } else { detail.clone() },
                detail,
            }
        })
    };
    marked.iter().map(locate).collect()
}
