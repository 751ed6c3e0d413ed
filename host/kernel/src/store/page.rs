//! A page: a set of changes to one tree's part of the journal, written atomically.

use std::sync::Arc;
use std::time::SystemTime;

use lazaret_core::json_line;
use lazaret_engine::{Agent, Sha};
use serde::Serialize;

use super::{Event, QuotaClaim, Row, StartedEvent, SummaryRow, UNFINISHED};
use crate::policy::{BatchLimit, Grant, Policy};
use crate::report::{CallId, Report, RunId, unix_ms};

#[must_use]
pub struct Page {
    /// `None` for changes that concern the whole journal.
    pub tree: Option<RunId>,
    keeps_content: bool,
    pub changes: Vec<PageChange>,
}

pub enum PageChange {
    Entry(String, ListChange),
    Content {
        kind: &'static str,
        run: RunId,
        number: u64,
        /// The row as JSON, with its documents left empty.
        value: String,
        documents: Vec<Vec<u8>>,
    },
    Spent {
        batch: RunId,
        micros: i64,
    },
    /// If a charge does not fit, none is made and the rest of the page is left out.
    TakeQuotas(Arc<QuotaClaim>),
    /// Makes what a call took final, or gives it back.
    SettleQuotas {
        call: CallId,
        gives_back: bool,
    },
    Summary(Box<SummaryRow>),
    Document(Sha),
    Component(Agent),
    Unwritable(serde_json::Error),
}

/// How an audit entry updates the tables that are derived from the audit log.
pub enum ListChange {
    Root {
        agent: String,
        caller: Option<String>,
    },
    Child(RunId),
    /// The root's new status. `cost_micros` is `None` for a resume.
    Status {
        status: &'static str,
        code: Option<String>,
        cost_micros: Option<u64>,
    },
    Nothing,
}

#[derive(Serialize)]
struct EntryBody<'a> {
    unix_ms: u64,
    run: Option<RunId>,
    /// Omitted from the root run's own entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<RunId>,
    #[serde(flatten)]
    event: &'a Event<'a>,
}

impl Page {
    pub fn new(tree: Option<RunId>, keeps_content: bool) -> Self {
        Self { tree, keeps_content, changes: Vec::new() }
    }

    pub fn audit(self, run: impl Into<Option<RunId>>, event: &Event<'_>) -> Self {
        let run = run.into();
        let child = run.filter(|_| run != self.tree);
        let listing = match (event, child) {
            (Event::Started(_), Some(child)) => ListChange::Child(child),
            (Event::Started(start), None) => ListChange::Root {
                agent: start.agent.to_owned(),
                caller: start.caller.map(str::to_owned),
            },
            (Event::Resumed { .. }, None) => {
                ListChange::Status { status: UNFINISHED, code: None, cost_micros: None }
            }
            (Event::Ended { status, code, spend, .. }, None) => ListChange::Status {
                status: status.as_str(),
                code: code.map(|code| code.as_str().to_owned()),
                cost_micros: Some(spend.cost_micros),
            },
            _ => ListChange::Nothing,
        };
        let body = EntryBody {
            unix_ms: unix_ms(SystemTime::now()),
            run,
            tree: child.and(self.tree),
            event,
        };
        // `json_line` escapes the text here: entries are exported verbatim, and can hold a guest's labels.
        self.with(json_line::to_string(&body).map(|body| PageChange::Entry(body, listing)))
    }

    /// Adds a row, replacing any with the same kind, run and number. Does nothing unless the tree is
    /// recorded.
    pub fn put_row<T: Row>(self, run: RunId, number: u64, value: impl FnOnce() -> T) -> Self {
        if !self.keeps_content {
            return self;
        }
        let (kind, mut row) = (T::KIND, value());
        let documents = row.documents().into_iter().map(|it| std::mem::take(&mut it.0)).collect();
        let value = serde_json::to_string(&row);
        self.with(value.map(|value| PageChange::Content { kind, run, number, value, documents }))
    }

    /// Adjusts the batch's total spend by `now - before`.
    pub(crate) fn spending(self, batch: Option<BatchLimit>, before: u64, now: u64) -> Self {
        let micros = now.checked_signed_diff(before).unwrap_or(i64::MAX);
        batch
            .into_iter()
            .fold(self, |page, batch| page.with(Ok(PageChange::Spent { batch: batch.id, micros })))
    }

    pub fn taking_quotas(self, claim: Arc<QuotaClaim>) -> Self {
        self.with(Ok(PageChange::TakeQuotas(claim)))
    }

    pub fn settling_quotas(self, call: CallId, gives_back: bool) -> Self {
        self.with(Ok(PageChange::SettleQuotas { call, gives_back }))
    }

    pub(crate) fn with_document(self, digest: Sha) -> Self {
        self.with(Ok(PageChange::Document(digest)))
    }

    pub(crate) fn with_summary(self, summary: Option<SummaryRow>) -> Self {
        summary.into_iter().fold(self, |page, it| page.with(Ok(PageChange::Summary(it.into()))))
    }

    /// Lists a result that this process did not run: a worker's, or that of a mail that could not be fetched.
    pub fn listing(
        policy: &Policy,
        grant: &Grant,
        caller: &str,
        report: &Report,
        on_worker: bool,
        keeps_source: bool,
    ) -> Self {
        let start = StartedEvent::of(policy, grant, Sha::default(), false);
        let start = StartedEvent { caller: Some(caller), on_worker, ..start };
        Self::new(Some(report.run), false)
            .audit(report.run, &Event::Started(start))
            .ending_with(report, keeps_source)
    }

    /// Ends a tree with a result that this process did not run.
    pub fn ending_with(self, report: &Report, keeps_source: bool) -> Self {
        let error = report.outcome.as_ref().err().map(|failure| failure.message.clone());
        let summary = || SummaryRow {
            source: report.source.clone(),
            error,
            has_ended: true,
            ..SummaryRow::default()
        };
        self.audit(report.run, &Event::ended(&report.outcome, false, report.spend))
            .with_summary(keeps_source.then(summary))
    }

    pub(crate) fn with_component(self, agent: &Agent) -> Self {
        if self.keeps_content { self.with(Ok(PageChange::Component(agent.clone()))) } else { self }
    }

    fn with(mut self, change: serde_json::Result<PageChange>) -> Self {
        self.changes.push(change.unwrap_or_else(PageChange::Unwritable));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The page's approximate size in memory.
    pub fn bytes(&self) -> usize {
        let text = self.changes.iter().map(|change| match change {
            PageChange::Entry(text, _) => text.capacity(),
            PageChange::Content { value, documents, .. } => {
                value.capacity() + documents.iter().map(Vec::capacity).sum::<usize>()
            }
            PageChange::Summary(summary) => size_of::<SummaryRow>() + summary.source.capacity(),
            _ => 0,
        });
        size_of::<Self>() + self.changes.capacity() * size_of::<PageChange>() + text.sum::<usize>()
    }
}
