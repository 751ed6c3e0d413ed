//! Key-value entries that several processes share. Each update is a compare-and-swap, retried on conflict.

use anyhow::Context;
use async_nats::jetstream::kv::{Operation, Store};
use bytes::Bytes;
use lazaret::RunId;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{NatsClient, REQUEST_TIMEOUT, Record, with_retries};
use crate::budget::{Budget, BudgetRecord, BudgetStore};

/// A budget record in NATS, shared by all workers.
pub(crate) struct SharedBudget<'a> {
    link: &'a NatsClient,
    name: &'a str,
}

/// The run that an idempotency key stands for.
#[derive(Serialize, Deserialize)]
struct Binding {
    run: RunId,
    request_sha256: String,
}

/// A key's value, and the revision that an update must name. The default is a key that does not exist.
pub(super) type Entry = (Option<Bytes>, u64);

pub(super) async fn latest(store: &Store, key: &str) -> anyhow::Result<Entry> {
    let entry = store.entry(key).await?;
    let revision = entry.as_ref().map_or(0, |entry| entry.revision);
    Ok((entry.filter(|entry| entry.operation == Operation::Put).map(|entry| entry.value), revision))
}

/// Updates a key. `change` returns the new value, or `None` to keep the old. Its errors are not retried.
pub(super) async fn change<T>(
    store: &Store,
    key: &str,
    change: impl Fn(Option<&[u8]>) -> anyhow::Result<(Option<Vec<u8>>, T)>,
) -> anyhow::Result<T> {
    Ok(change_from(store, key, None, change).await?.0)
}

/// Like `change`, but also returns the new entry. If `expected` is right, the key need not be read first.
async fn change_from<T>(
    store: &Store,
    key: &str,
    expected: Option<Entry>,
    change: impl Fn(Option<&[u8]>) -> anyhow::Result<(Option<Vec<u8>>, T)>,
) -> anyhow::Result<(T, Entry)> {
    let changed = |old: &Option<Bytes>| {
        let (new, answer) = change(old.as_deref())?;
        anyhow::Ok((new.map(Bytes::from).filter(|new| Some(new) != old.as_ref()), answer))
    };
    // Only an update shows that `expected` was right, so an answer that changes nothing is not trusted.
    if let Some((old, revision)) = expected
        && let Ok((Some(new), answer)) = changed(&old)
        && let Ok(Ok(revision)) =
            timeout(REQUEST_TIMEOUT, store.update(key, new.clone(), revision)).await
    {
        return Ok((answer, (Some(new), revision)));
    }
    with_retries(REQUEST_TIMEOUT, || async {
        let (old, revision) = latest(store, key).await?;
        Ok(match changed(&old) {
            Ok((Some(new), answer)) => {
                Ok((answer, (Some(new.clone()), store.update(key, new, revision).await?)))
            }
            unchanged => unchanged.map(|(_, answer)| (answer, (old, revision))),
        })
    })
    .await?
}

impl NatsClient {
    pub(crate) async fn record(&self, run: RunId) -> anyhow::Result<Option<Record>> {
        let key = run.to_string();
        let (value, _) = with_retries(REQUEST_TIMEOUT, || latest(&self.0.runs, &key)).await?;
        value.as_deref().map(Record::parse).transpose()
    }

    /// `edit` is given `None` where there is no record, and may be tried more than once.
    pub(super) async fn edit_record<T>(
        &self,
        run: RunId,
        edit: impl Fn(&mut Option<Record>) -> T,
    ) -> anyhow::Result<T> {
        Ok(self.edit_record_from(run, None, edit).await?.0)
    }

    /// Like `edit_record`, for a caller that can guess the entry or needs it afterwards.
    pub(super) async fn edit_record_from<T>(
        &self,
        run: RunId,
        expected: Option<Entry>,
        edit: impl Fn(&mut Option<Record>) -> T,
    ) -> anyhow::Result<(T, Entry)> {
        change_from(&self.0.runs, &run.to_string(), expected, |old| {
            let mut record = old.map(Record::parse).transpose()?;
            let answer = edit(&mut record);
            Ok((record.as_ref().map(serde_json::to_vec).transpose()?, answer))
        })
        .await
    }

    /// Binds an idempotency key to `run` if it is free. Returns the key's run, and whether its request was
    /// the same. A run that ended with a retryable failure frees its key.
    pub(crate) async fn bind_key(
        &self,
        key: [u8; 32],
        request: [u8; 32],
        run: RunId,
    ) -> anyhow::Result<(RunId, bool)> {
        let (name, ours) = (
            format!("key.{}", lazaret::hex(&key)),
            Binding { run, request_sha256: lazaret::hex(&request) },
        );
        let bind = |replacing: Option<RunId>| {
            let ours = &ours;
            change(&self.0.runs, &name, move |old| {
                let old = old.map(serde_json::from_slice::<Binding>).transpose();
                match old
                    .context("the record of a key is damaged")?
                    .filter(|it| Some(it.run) != replacing)
                {
                    None => Ok((Some(serde_json::to_vec(ours)?), (run, true))),
                    Some(old) => Ok((None, (old.run, old.request_sha256 == ours.request_sha256))),
                }
            })
        };
        let (holder, is_same) = bind(None).await?;
        if holder != run
            && let Some(record) = self.record(holder).await?
            && self.outcome(&record).await?.is_some_and(|it| it.report.is_retryable())
        {
            return bind(Some(holder)).await;
        }
        Ok((holder, is_same))
    }

    pub(crate) fn budget_record<'a>(&'a self, budget: &'a Budget) -> SharedBudget<'a> {
        SharedBudget { link: self, name: &budget.record_name }
    }

    /// Counts the reservations of a run's lost attempts as spent. If this fails, they stay reserved.
    pub(crate) async fn write_off(&self, budget: &Budget, run: RunId) {
        let prefix = format!("{run}.");
        if let Err(error) = self
            .budget_record(budget)
            .change(|budget_record| budget_record.write_off(|it| it.starts_with(&prefix)))
            .await
        {
            tracing::warn!(%run, cause = format!("{error:#}"), "what it held could not be written off");
        }
    }
}

impl BudgetStore for SharedBudget<'_> {
    async fn change<T: Send>(
        &self,
        edit: impl Fn(&mut BudgetRecord) -> T + Send + Sync,
    ) -> anyhow::Result<T> {
        let _turn = self.link.0.budget_lock.lock().await;
        change(&self.link.0.budgets, self.name, |old| {
            let mut budget_record = old.map(BudgetRecord::parse).transpose()?.unwrap_or_default();
            let answer = edit(&mut budget_record);
            Ok((Some(serde_json::to_vec(&budget_record)?), answer))
        })
        .await
    }
}
