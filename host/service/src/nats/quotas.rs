//! Quota counts in NATS, which all workers share. Each count is one key, changed by compare-and-swap.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use async_nats::jetstream::kv::Store;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use lazaret::front::{QuotaCharge, QuotaClaim, QuotaFilter, QuotaRow, QuotaUsage, SharedQuotas};
use lazaret::journal::Journal;
use lazaret::{Error, Runtime, Sha, lock};
use serde::{Deserialize, Serialize};

use super::store::{change, latest};
use super::{NatsClient, REQUEST_TIMEOUT, bucket, with_retries};

/// A count expires this long after its last change, which is after the end of any period.
const LONGER_THAN_A_MONTH: Duration = Duration::from_secs(33 * 86_400);

/// The prefix of the keys that describe each quota.
const ABOUT: &str = "about.";

/// The quotas of one namespace.
pub struct NatsQuotas {
    /// The secret, the descriptions, and the counts that are kept for ever.
    lasting: Store,
    periodic: Store,
    secret: [u8; 32],
    /// The descriptions that this process has stored, by id.
    described: Mutex<HashMap<String, QuotaRow>>,
    /// Serializes this process's updates, which would otherwise conflict and be retried.
    turn: tokio::sync::Mutex<()>,
}

/// The stored format of one count. Amounts are in millionths.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Count {
    used: u64,
    /// What each unconfirmed call has added. This makes a repeated update harmless.
    holds: BTreeMap<String, u64>,
}

impl NatsClient {
    /// Makes `runtime` count its quotas here. If it has none, no bucket is made for them.
    pub async fn share_quotas_of(&self, runtime: &Runtime) -> anyhow::Result<()> {
        if runtime.has_quotas() {
            runtime.share_quotas(Arc::new(self.quotas().await?));
        }
        Ok(())
    }

    /// Opens the buckets of the quotas, and makes them if they are missing.
    pub async fn quotas(&self) -> anyhow::Result<NatsQuotas> {
        let replicas = self.0.runs.stream.cached_info().config.num_replicas;
        let open = async |name: &str, max_age| {
            let name = format!("{}_{name}", self.0.namespace);
            let opened = bucket(&self.0.jetstream, &name, max_age, replicas).await;
            opened.with_context(|| format!("cannot set up the bucket {name}"))
        };
        let lasting = open("quotas", Duration::ZERO).await?;
        let mut fresh = [0; 32];
        getrandom::fill(&mut fresh)?;
        let secret = change(&lasting, "secret", |old| match old {
            Some(old) => Ok((None, old.try_into().context("the quotas' secret is damaged")?)),
            None => Ok((Some(fresh.to_vec()), fresh)),
        });
        Ok(NatsQuotas {
            secret: secret.await?,
            periodic: open("quota_periods", LONGER_THAN_A_MONTH).await?,
            lasting,
            described: Mutex::default(),
            turn: Default::default(),
        })
    }
}

impl Count {
    fn parse(stored: Option<&[u8]>) -> anyhow::Result<Self> {
        let count = stored.map(serde_json::from_slice).transpose();
        Ok(count.context("a quota's count is damaged")?.unwrap_or_default())
    }
}

impl NatsQuotas {
    /// How much of each quota is used in its current period.
    pub async fn usage(&self, filter: &QuotaFilter) -> anyhow::Result<Vec<QuotaUsage>> {
        let mut all = Vec::new();
        for quota in self.matching(filter).await? {
            all.push(self.counts(quota, filter).await?.0);
        }
        Ok(all)
    }

    /// Sets counts back to zero, after auditing that in `journal`. Returns what had been used.
    pub async fn reset(
        &self,
        filter: &QuotaFilter,
        journal: &Journal,
    ) -> anyhow::Result<Vec<QuotaUsage>> {
        let mut all = Vec::new();
        for quota in self.matching(filter).await? {
            let (store, key) = (self.store_of(&quota), self.digest(&quota, filter));
            let (usage, keys) = self.counts(quota, filter).await?;
            journal.audit_shared_reset(&usage, key)?;
            for key in keys {
                with_retries(REQUEST_TIMEOUT, || async { Ok(store.delete(&key).await?) }).await?;
            }
            all.push(usage);
        }
        Ok(all)
    }

    fn store_of(&self, quota: &QuotaRow) -> &Store {
        if quota.every.is_some() { &self.periodic } else { &self.lasting }
    }

    fn digest(&self, quota: &QuotaRow, filter: &QuotaFilter) -> Option<Sha> {
        filter.key.as_ref().map(|key| quota.digest_of(key, &self.secret))
    }

    async fn matching(&self, filter: &QuotaFilter) -> anyhow::Result<Vec<QuotaRow>> {
        let mut quotas = Vec::new();
        for key in keys_under(&self.lasting, ABOUT).await? {
            let (stored, _) = latest(&self.lasting, &key).await?;
            let quota = stored.as_deref().map(serde_json::from_slice::<QuotaRow>).transpose()?;
            quotas.extend(quota.filter(|quota| filter.matches(quota)));
        }
        quotas.sort_by(|one, other| one.tool.cmp(&other.tool));
        Ok(quotas)
    }

    /// The sum of a quota's matching counts, and their keys.
    async fn counts(
        &self,
        quota: QuotaRow,
        filter: &QuotaFilter,
    ) -> anyhow::Result<(QuotaUsage, Vec<String>)> {
        let (store, prefix) = (self.store_of(&quota), prefix(&quota, quota.current_period_end()));
        let keys = match self.digest(&quota, filter) {
            Some(digest) => vec![format!("{prefix}{digest}")],
            None => keys_under(store, &prefix).await?,
        };
        let read = async |key: &String| Count::parse(latest(store, key).await?.0.as_deref());
        let counts = futures_util::stream::iter(&keys).map(read).buffer_unordered(64);
        let add = async |(keys, used): (u64, f64), count: Count| {
            Ok((keys + u64::from(count.used > 0), used + count.used as f64))
        };
        let (counted, used) = counts.try_fold((0, 0.0), add).await?;
        Ok((quota.usage(counted, used), keys))
    }

    async fn describe(&self, quota: &QuotaRow) -> anyhow::Result<()> {
        if lock(&self.described).get(&quota.id()) != Some(quota) {
            let key = format!("{ABOUT}{}", quota.id());
            change(&self.lasting, &key, |_| Ok((Some(serde_json::to_vec(quota)?), ()))).await?;
            lock(&self.described).insert(quota.id(), quota.clone());
        }
        Ok(())
    }

    /// `edit` returns whether to store the count. That is this function's result too.
    async fn edit(
        &self,
        claim: &QuotaClaim,
        QuotaCharge { quota, key, .. }: &QuotaCharge,
        edit: impl Fn(&mut Count, String) -> bool,
    ) -> anyhow::Result<bool> {
        let prefix = prefix(quota, quota.period_end(claim.unix_ms));
        let key = format!("{prefix}{}", quota.digest_of(key, &self.secret));
        change(self.store_of(quota), &key, |old| {
            let mut count = Count::parse(old)?;
            let is_stored = edit(&mut count, claim.call.to_string());
            Ok((is_stored.then(|| serde_json::to_vec(&count)).transpose()?, is_stored))
        })
        .await
    }

    /// If a later charge is refused, the kernel has the earlier ones given back.
    async fn take_each(&self, claim: &QuotaClaim) -> anyhow::Result<()> {
        let _turn = self.turn.lock().await;
        for (index, charge) in claim.charges.iter().enumerate() {
            self.describe(&charge.quota).await?;
            let take = |count: &mut Count, call: String| {
                if !count.holds.contains_key(&call) && charge.fits(count.used) {
                    count.used += charge.amount;
                    count.holds.insert(call.clone(), charge.amount);
                }
                count.holds.contains_key(&call)
            };
            if !self.edit(claim, charge, take).await? {
                claim.set_refused(Some(index));
                break;
            }
        }
        Ok(())
    }

    async fn settle_each(&self, claim: &QuotaClaim, gives_back: bool) -> anyhow::Result<()> {
        let _turn = self.turn.lock().await;
        for charge in &claim.charges {
            let settle = |count: &mut Count, call: String| {
                let held = count.holds.remove(&call);
                count.used = count.used.saturating_sub(held.filter(|_| gives_back).unwrap_or(0));
                held.is_some()
            };
            self.edit(claim, charge, settle).await?;
        }
        Ok(())
    }
}

impl SharedQuotas for NatsQuotas {
    fn take<'a>(&'a self, claim: &'a QuotaClaim) -> BoxFuture<'a, Result<(), Error>> {
        self.take_each(claim).map(|taken| taken.map_err(not_stored)).boxed()
    }

    fn settle<'a>(
        &'a self,
        claim: &'a QuotaClaim,
        gives_back: bool,
    ) -> BoxFuture<'a, Result<(), Error>> {
        self.settle_each(claim, gives_back).map(|settled| settled.map_err(not_stored)).boxed()
    }
}

fn not_stored(error: anyhow::Error) -> Error {
    Error::new(format_args!("its quota cannot be stored in NATS: {error:#}"))
}

fn prefix(quota: &QuotaRow, period_end: u64) -> String {
    format!("count.{}.{period_end}.", quota.id())
}

/// The server lists the matching subjects, so the bucket's other keys are not read.
async fn keys_under(store: &Store, prefix: &str) -> anyhow::Result<Vec<String>> {
    let subjects = store.stream.info_with_subjects(format!("{}{prefix}*", store.prefix)).await?;
    let key = |(subject, _): (String, usize)| subject.trim_start_matches(&store.prefix).to_owned();
    Ok(subjects.map_ok(key).try_collect().await?)
}
