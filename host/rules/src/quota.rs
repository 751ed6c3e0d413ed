//! A tool's `quotas`, as the config and the library state them.

use lazaret_core::Error;
use lazaret_core::quota::{self, MAX_MAXIMUM, Period};
use serde::Deserialize;

use crate::expression::OnCall;

/// A limit on a tool's writes, which holds across runs and processes. Its counts are kept in the journal.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "QuotaTable")]
#[must_use]
pub struct Quota(#[doc(hidden)] pub quota::Quota);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { per = \"args.order\", calls = 1 }")]
struct QuotaTable {
    per: Option<OnCall>,
    calls: Option<u32>,
    sum: Option<OnCall>,
    maximum: Option<f64>,
    every: Option<Period>,
}

impl Quota {
    /// Allows this many calls.
    pub fn calls(calls: u32) -> Self {
        Self(quota::Quota { per: None, sum: None, maximum: calls.into(), every: None })
    }

    /// Allows calls while the sum of a CEL expression, such as `args.amount`, is at most `maximum`.
    pub fn sum(amount: &str, maximum: f64) -> Result<Self, Error> {
        let (sum, maximum) = (Some(parsed(amount)?), Some(maximum));
        QuotaTable { sum, maximum, ..QuotaTable::default() }.try_into().map_err(Error::new)
    }

    /// Keeps a separate count for each value of a CEL expression, such as `args.order`.
    pub fn per(self, key: &str) -> Result<Self, Error> {
        Ok(Self(quota::Quota { per: Some(parsed(key)?.0), ..self.0 }))
    }

    /// Starts the counts again in each period. Otherwise they are kept for ever.
    pub fn every(self, period: Period) -> Self {
        Self(quota::Quota { every: Some(period), ..self.0 })
    }
}

fn parsed(source: &str) -> Result<OnCall, Error> {
    source.to_owned().try_into().map_err(Error::new)
}

impl TryFrom<QuotaTable> for Quota {
    type Error = String;

    fn try_from(
        QuotaTable { per, calls, sum, maximum, every }: QuotaTable,
    ) -> Result<Self, String> {
        let maximum = match (calls, &sum, maximum) {
            (Some(calls), None, None) => calls.into(),
            (None, Some(_), Some(maximum)) if (0.0..=MAX_MAXIMUM).contains(&maximum) => maximum,
            (None, Some(_), Some(_)) => {
                return Err(format!("a quota's `maximum` is from 0 to {MAX_MAXIMUM}"));
            }
            _ => return Err("a quota has either `calls`, or a `sum` and its `maximum`".to_owned()),
        };
        Ok(Self(quota::Quota { per: per.map(|it| it.0), sum: sum.map(|it| it.0), maximum, every }))
    }
}
