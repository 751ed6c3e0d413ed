//! Limits on a tool's writes that hold across runs.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::rule::{Expression, Facts};

/// Counts are kept in millionths, so that a sum of cents is exact.
pub const ONE: u64 = 1_000_000;

/// The largest maximum. Twice as many millionths still fit in a signed 64-bit column.
pub const MAX_MAXIMUM: f64 = 4e12;

/// A limit on the number of a tool's calls, or on a sum over them.
#[derive(Debug, Clone)]
pub struct Quota {
    /// Each value of this has a count of its own. Without it, there is one count.
    pub per: Option<Arc<dyn Expression>>,
    /// What each call adds. Without it, each adds one.
    pub sum: Option<Arc<dyn Expression>>,
    /// The most that a count may reach.
    pub maximum: f64,
    /// How often the counts start again. Without it, they never do.
    pub every: Option<Period>,
}

/// A calendar period in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Period {
    /// From one full hour to the next.
    Hour,
    /// From midnight to midnight.
    Day,
    /// From the first of one month to the first of the next.
    Month,
}

impl Quota {
    /// Its `per` and its `sum`.
    pub fn expressions(&self) -> impl Iterator<Item = &dyn Expression> {
        self.per.iter().chain(&self.sum).map(|it| &**it)
    }

    /// The key that a call is counted under. A list is refused, since its order could be changed
    /// to get a new count.
    pub fn key(&self, arguments: &Value, facts: &Facts) -> Result<String, String> {
        let Some(per) = &self.per else { return Ok(String::new()) };
        let key = match per.evaluate(arguments, facts)? {
            Value::String(text) => normalize_key(&text),
            plain @ (Value::Number(_) | Value::Bool(_)) => json::canonical(&plain),
            _ => return Err("`per` is not a string, a number or a boolean".to_owned()),
        };
        if key.is_empty() { Err("`per` is empty".to_owned()) } else { Ok(key) }
    }

    /// What a call adds to its count, in millionths. A negative amount adds nothing.
    pub fn amount(&self, arguments: &Value, facts: &Facts) -> Result<u64, String> {
        let Some(sum) = &self.sum else { return Ok(ONE) };
        let amount = sum.evaluate(arguments, facts)?.as_f64();
        amount.map(millionths).ok_or_else(|| "`sum` is not a number".to_owned())
    }
}

/// Keys that differ only in case, or in the white space around them, share one count.
pub fn normalize_key(key: &str) -> String {
    key.trim().to_lowercase()
}

/// A number in millionths. A negative one gives 0, and one that is too large gives `u64::MAX`.
pub fn millionths(number: f64) -> u64 {
    (number * ONE as f64).round() as u64
}

impl Period {
    /// Its name in the config.
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// The end of the period that has `unix_ms` in it.
    #[doc(hidden)]
    pub fn end(self, unix_ms: u64) -> u64 {
        const HOUR: u64 = 3_600_000;
        const DAY: u64 = 24 * HOUR;
        let next = |length| unix_ms.saturating_add(1).next_multiple_of(length);
        match self {
            Self::Hour => next(HOUR),
            Self::Day => next(DAY),
            Self::Month => {
                let time = Timestamp::from_millisecond(unix_ms.cast_signed());
                let date = Offset::UTC.to_datetime(time.unwrap_or(Timestamp::MAX)).date();
                let days_left = u64::from(date.days_in_month().abs_diff(date.day()));
                next(DAY).saturating_add(days_left.saturating_mul(DAY))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_ends_on_the_calendar_in_utc() {
        let ms = |time: &str| time.parse::<Timestamp>().unwrap().as_millisecond().cast_unsigned();
        for (period, now, end) in [
            (Period::Hour, "2026-03-03T08:00:00Z", "2026-03-03T09:00:00Z"),
            (Period::Hour, "2026-03-03T08:59:59.999Z", "2026-03-03T09:00:00Z"),
            (Period::Day, "2026-03-03T00:00:00Z", "2026-03-04T00:00:00Z"),
            (Period::Month, "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
            (Period::Month, "2026-12-31T23:59:59Z", "2027-01-01T00:00:00Z"),
        ] {
            assert_eq!(period.end(ms(now)), ms(end), "{period:?} {now}");
        }
    }

    #[test]
    fn cents_add_up_exactly_and_a_negative_amount_is_nothing() {
        assert_eq!([0.1, 0.2, 0.3].map(millionths), [100_000, 200_000, 300_000]);
        assert_eq!([-5.0, 1e300].map(millionths), [0, u64::MAX]);
    }
}
