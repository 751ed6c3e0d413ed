//! Works out where each argument of a waiting call came from, and what to mark in the mail.

use std::time::{Duration, Instant};

use lazaret::Quote;
use lazaret::front::{Evidence, ShownDocument};
use lazaret_core::schema::locate;
use lazaret_core::{Taint, json};
use serde::Serialize;
use serde_json::{Value, json};

/// Longer text is not looked for.
const MAX_VALUE: usize = 500;
const MAX_VALUES: usize = 100;
const MAX_TIME: Duration = Duration::from_millis(500);

/// One place that a value is known to be from, or to be found in.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Origin {
    /// The host put text from this source in the argument, in place of a handle.
    Handle { source: Taint },
    /// The same value is in this document.
    Document { document: usize },
    /// The same value is at this JSON pointer in the result of one of the evidence's `calls`.
    Result { call: usize, tool: String, pointer: String },
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Origins {
    /// Each argument's name, with its origins. One with none is the agent's own choice.
    pub(crate) arguments: Vec<(String, Vec<Origin>)>,
    /// Where the documents have an argument's value, or words that an agent quoted.
    pub(crate) marks: Vec<Quote>,
}

impl Origins {
    /// This can block for half a second.
    pub(crate) fn of(arguments: &Value, evidence: &Evidence) -> Self {
        let arguments = Vec::from_iter(arguments.as_object().into_iter().flatten());
        let words = |(name, value): &(&String, &Value)| {
            Vec::from_iter(leaves(value).into_iter().map(|(_, words)| ((*name).clone(), words)))
        };
        let values = Vec::from_iter(arguments.iter().flat_map(words).take(MAX_VALUES));
        let (documents, started) =
            (Vec::from_iter(evidence.documents.iter().map(as_read)), Instant::now());
        let find = |values| locate(&documents, values, &|| started.elapsed() > MAX_TIME);
        let mut marks = find(&values);
        let results = Vec::from_iter(
            evidence.calls.iter().map(|call| call.result.as_ref().map(leaves).unwrap_or_default()),
        );

        let origins_of = |name: &String| {
            let sealed = evidence.sealed_arguments.iter().filter(|(argument, _)| argument == name);
            let mut origins = Vec::from_iter(
                sealed
                    .flat_map(|(_, sources)| sources)
                    .map(|it| Origin::Handle { source: it.clone() }),
            );
            origins.extend(
                marks
                    .iter()
                    .filter(|it| it.field == *name)
                    .map(|it| Origin::Document { document: it.document }),
            );
            origins.dedup();
            for (call, (summary, leaves)) in evidence.calls.iter().zip(&results).enumerate() {
                let found = leaves.iter().find(|(_, words)| {
                    values.iter().any(|(own, value)| own == name && value == words)
                });
                origins.extend(found.map(|(pointer, _)| Origin::Result {
                    call,
                    tool: summary.tool.clone(),
                    pointer: pointer.clone(),
                }));
            }
            origins
        };
        let arguments =
            arguments.iter().map(|(name, _)| ((*name).clone(), origins_of(name))).collect();
        marks.extend(find(&evidence.quotations));
        Self { arguments, marks }
    }
}

/// The shape in which quotations are looked for, so that a mark's `part` is as a result's `quotes` have it.
fn as_read(document: &ShownDocument) -> Value {
    let attachments =
        Vec::from_iter(document.attachments.iter().map(|it| json!({"text": it.text})));
    json!({"text": document.body.text, "subject": document.subject, "from": {"address": document.from}, "attachments": attachments})
}

/// The short strings and the numbers in a value, each with its JSON pointer.
fn leaves(value: &Value) -> Vec<(String, String)> {
    let below = |key: String, inner| {
        let key = key.replace('~', "~0").replace('/', "~1");
        leaves(inner).into_iter().map(move |(pointer, words)| (format!("/{key}{pointer}"), words))
    };
    match value {
        Value::String(text) if !text.trim().is_empty() && text.len() <= MAX_VALUE => {
            vec![(String::new(), text.clone())]
        }
        Value::Number(_) => vec![(String::new(), json::canonical(value))],
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| below(index.to_string(), item))
            .collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| below(key.clone(), member)).collect()
        }
        _ => Vec::new(),
    }
}
