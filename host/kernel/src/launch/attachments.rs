//! Gives each attachment of a mail a result of its own.
//!
//! The attachments run in turn in the mail's one tree, so they share its budget, its time and its totals.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use lazaret_core::{Answer, Failure, Outcome, lock};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reading::{has_pictures, is_logo};
use crate::children::start_on_attachment;
use crate::policy::Grant;
use crate::report::Report;
use crate::run::{Run, SharedDocument, Tree};

const MAX_NAME: usize = 120;

/// The attachments of one input, and the results of those that have ended.
#[derive(Default)]
pub(super) struct Attachments {
    /// Each one's name and the reader's JSON for it.
    entries: Vec<(String, Value)>,
    results: Mutex<Vec<Report>>,
}

impl Attachments {
    /// Only a mail or an archive is split. What a PDF has inside it belongs to that PDF.
    pub(super) fn of(mut document: Value) -> Self {
        let is_split = document["kind"] == "mail" || document["kind"] == "archive";
        let entries = match document.get_mut("attachments").map(Value::take) {
            Some(Value::Array(entries)) if is_split => entries,
            _ => Vec::new(),
        };
        let mut taken = HashSet::new();
        let named = |(entry, number): (Value, usize)| {
            // A batch finds the mail's own source by the last `#`, and a number there is a message of an mbox.
            let own = entry["name"].as_str().unwrap_or_default().replace('#', "_");
            let mut name = String::from_iter(own.trim().chars().take(MAX_NAME));
            while name.chars().all(|it| it.is_ascii_digit()) || !taken.insert(name.to_lowercase()) {
                name = format!("{name} ({number})").trim_start().to_owned();
            }
            (name, entry)
        };
        let entries = entries.into_iter().filter(|it| !is_logo(it)).zip(1..).map(named).collect();
        Self { entries, ..Self::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.entries.len()
    }

    /// Runs the agent, which has `grant`, on each attachment of the one document that `root` holds.
    pub(super) async fn run(
        &self,
        root: &Arc<Run>,
        grant: &Grant,
        mail: &SharedDocument,
    ) -> Outcome {
        mail.mark_read();
        for ((name, entry), number) in self.entries.iter().zip(1..) {
            let (tree, attachment) = (root.tree(), mail.attachment(name, readable(entry)));
            let withheld_before = lock(&tree.withheld_calls).len();
            let child = start_on_attachment(root, grant.clone(), number, attachment)?;
            let outcome = child.join().await;
            root.check_running()?;
            child
                .unread_documents()
                .filter(|_| outcome.is_ok())
                .into_iter()
                .for_each(|it| tree.add_caveat(it));
            let (record, result) =
                (child.record(), Report::new(name, tree.id, grant.name(), outcome));
            let result = Report { spend: record.spend, children: record.children, ..result };
            let result = result.with_withheld_calls(
                lock(&tree.withheld_calls).get(withheld_before..).unwrap_or_default(),
            );
            lock(&self.results).push(result);
        }
        self.outcome()
    }

    /// For `read`, whose answer for an attachment is that attachment's part of its answer for the mail.
    pub(super) fn as_read(&self, tree: &Tree) -> Outcome {
        for (name, entry) in &self.entries {
            let answer =
                readable(entry).map(|it| Answer::from_stored(it.clone(), vec![String::new()]));
            lock(&self.results).push(Report::new(
                name,
                tree.id,
                &tree.job.spec.definition.name,
                answer,
            ));
        }
        self.outcome()
    }

    /// The mail has answered only if every attachment has. A failure that may pass comes first, so that a
    /// resume runs the mail again.
    fn outcome(&self) -> Outcome {
        let results = lock(&self.results);
        let failures = results.iter().filter_map(|it| it.outcome.as_ref().err());
        let answer = || Answer::from_stored(json!({"attachments": self.count()}), Vec::new());
        failures.min_by_key(|it| !it.retryable).cloned().map_or_else(|| Ok(answer()), Err)
    }

    /// Adds the results to the mail's. An attachment that has none gets the failure that stopped the mail.
    pub(super) fn add_to(&self, report: Report) -> Report {
        let mut results = std::mem::take(&mut *lock(&self.results));
        let stopped = |(name, _): &(String, Value)| {
            Report::new(name, report.run, &report.agent, report.outcome.clone())
        };
        results.extend(self.entries.iter().skip(results.len()).map(stopped));
        report.with_attachments(&results)
    }
}

/// An attachment that could not be read is still of use if a model can be shown its pictures.
fn readable(entry: &Value) -> Result<&Value, Failure> {
    Failure::deserialize(&entry["error"])
        .ok()
        .filter(|_| !has_pictures(entry))
        .map_or(Ok(entry), Err)
}
