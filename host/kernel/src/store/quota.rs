//! What the kernel asks of a store of quota counts, and what an operator can ask of one.

use std::fmt;
use std::sync::Mutex;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use lazaret_core::quota::{ONE, Period, Quota, millionths, normalize_key};
use lazaret_core::text::counted;
use lazaret_core::{Error, excerpt, lock};
use lazaret_engine::{Sha, hex};
use serde::{Deserialize, Serialize};

use crate::report::{CallId, unix_ms};

/// One quota of one tool. This is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuotaRow {
    pub tool: String,
    pub per: Option<String>,
    pub sum: Option<String>,
    pub every: Option<Period>,
    /// In millionths.
    pub maximum: u64,
}

/// What one call adds to one quota.
#[derive(Clone)]
pub struct QuotaCharge {
    pub quota: QuotaRow,
    /// This is a customer's data. A store keeps only its [digest](QuotaRow::digest_of).
    pub key: String,
    /// In millionths.
    pub amount: u64,
}

/// All the charges of one write. Either all of them are made, or none.
pub struct QuotaClaim {
    pub call: CallId,
    pub charges: Vec<QuotaCharge>,
    pub unix_ms: u64,
    refused: Mutex<Option<usize>>,
}

/// Quota counts that several machines share. Without one, the counts are in the journal.
pub trait SharedQuotas: Send + Sync {
    /// Makes the charges, or [refuses](QuotaClaim::set_refused) one. Repeating this charges nothing more.
    fn take<'a>(&'a self, claim: &'a QuotaClaim) -> BoxFuture<'a, Result<(), Error>>;

    /// Makes whatever was taken for a claim final, or gives it back.
    fn settle<'a>(
        &'a self,
        claim: &'a QuotaClaim,
        gives_back: bool,
    ) -> BoxFuture<'a, Result<(), Error>>;
}

/// The counts that an operator wants to see or reset. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct QuotaFilter {
    pub tool: Option<String>,
    /// A quota's [id](QuotaRow::id).
    pub quota: Option<String>,
    /// A value of `per`. Quotas that have no `per` then do not match.
    pub key: Option<String>,
    /// When showing the journal's counts, stop at this many keys of each quota.
    pub most_keys: Option<u32>,
}

/// How much of a quota is used in its current period. It serialises as a line of `lazaret quotas --json`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct QuotaUsage {
    pub quota: String,
    pub tool: String,
    pub per: Option<String>,
    /// `None` for a quota on the number of calls.
    pub sum: Option<String>,
    pub every: Option<Period>,
    /// As it was at the latest call.
    pub maximum: f64,
    /// Over all keys.
    pub used: f64,
    pub keys: u64,
    pub resets_unix_ms: Option<u64>,
}

impl QuotaRow {
    pub fn new(tool: &str, quota: &Quota) -> Self {
        Self {
            tool: tool.to_owned(),
            per: quota.per.as_ref().map(|it| it.source().to_owned()),
            sum: quota.sum.as_ref().map(|it| it.source().to_owned()),
            every: quota.every,
            maximum: millionths(quota.maximum),
        }
    }

    /// Names what is counted. Neither the maximum nor white space is part of it, so changing those
    /// resets no count.
    pub fn id(&self) -> String {
        let compact =
            |it: &Option<String>| it.as_ref().map(|it| String::from_iter(it.split_whitespace()));
        let Sha(digest) =
            Sha::of_json(&(&self.tool, compact(&self.per), compact(&self.sum), self.every));
        hex(&digest[..8])
    }

    /// When the period that has `unix_ms` in it ends, or 0 if the quota has no periods.
    pub fn period_end(&self, unix_ms: u64) -> u64 {
        self.every.map_or(0, |period| period.end(unix_ms))
    }

    pub fn current_period_end(&self) -> u64 {
        self.period_end(unix_ms(SystemTime::now()))
    }

    /// Without `secret`, a digest cannot be tested against a guess, or matched with another store's.
    pub fn digest_of(&self, key: &str, secret: &[u8; 32]) -> Sha {
        Sha::of(&[secret, self.id().as_bytes(), normalize_key(key).as_bytes()])
    }

    /// `used` is in millionths.
    pub fn usage(self, keys: u64, used: f64) -> QuotaUsage {
        let (quota, resets_unix_ms) = (self.id(), self.every.map(|_| self.current_period_end()));
        let Self { tool, per, sum, every, maximum } = self;
        let (maximum, used) = (maximum as f64 / ONE as f64, used / ONE as f64);
        QuotaUsage { quota, tool, per, sum, every, maximum, used, keys, resets_unix_ms }
    }
}

/// As in "1 call per `args.order`, ever".
impl fmt::Display for QuotaRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.sum {
            Some(sum) => {
                write!(f, "a sum of {} in `{}`", self.maximum as f64 / ONE as f64, excerpt(sum))?
            }
            None => f.write_str(&counted(self.maximum / ONE, "call"))?,
        }
        self.per.iter().try_for_each(|per| write!(f, " per `{}`", excerpt(per)))?;
        match self.every {
            Some(period) => write!(f, ", each {}", period.as_str()),
            None => f.write_str(", ever"),
        }
    }
}

impl QuotaCharge {
    /// Whether it can be added to a count that stands at `used`.
    pub fn fits(&self, used: u64) -> bool {
        used.saturating_add(self.amount) <= self.quota.maximum
    }
}

impl QuotaClaim {
    pub fn new(call: CallId, charges: Vec<QuotaCharge>) -> Self {
        Self { call, charges, unix_ms: unix_ms(SystemTime::now()), refused: Mutex::default() }
    }

    /// The store says here which charge did not fit, if one did not.
    pub fn set_refused(&self, index: Option<usize>) {
        *lock(&self.refused) = index;
    }

    pub fn refused(&self) -> Option<usize> {
        *lock(&self.refused)
    }
}

impl QuotaFilter {
    pub fn matches(&self, quota: &QuotaRow) -> bool {
        self.tool.as_ref().is_none_or(|tool| *tool == quota.tool)
            && self.quota.as_ref().is_none_or(|id| *id == quota.id())
            && (self.key.is_none() || quota.per.is_some())
    }
}
