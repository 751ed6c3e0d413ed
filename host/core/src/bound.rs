//! The operator's limits on one argument of a tool.
//!
//! A JSON Schema `maximum` accepts a string or a missing argument. A [`Bound`] rejects both.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;

/// A restriction on one argument of a tool. A call that omits the argument is denied. If the
/// argument is a list, each item is checked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[must_use]
pub struct Bound {
    minimum: Option<f64>,
    maximum: Option<f64>,
    total: Option<f64>,
    one_of: Option<Vec<Value>>,
    is: Option<Fact>,
}

/// Something that the host knows about the input, and no agent chooses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fact {
    Sender,
}

/// An amount in millionths, so that a sum of cents is exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amount(u128);

impl Bound {
    /// A number from `minimum` to `maximum`.
    pub fn between(minimum: f64, maximum: f64) -> Self {
        Self { minimum: Some(minimum), maximum: Some(maximum), ..Self::default() }
    }

    /// One of these values.
    pub fn one_of(values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self { one_of: Some(values.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// The `From` address that one of the run's emails claims.
    pub fn sender() -> Self {
        Self { is: Some(Fact::Sender), ..Self::default() }
    }

    /// Also limits the argument's sum over all the calls for one input.
    pub fn total(self, total: f64) -> Self {
        Self { total: Some(total), ..self }
    }

    /// Why the bound is invalid, if it is.
    #[doc(hidden)]
    pub fn fault(&self) -> Option<&'static str> {
        let numbers = [self.minimum, self.maximum, self.total];
        match self.range() {
            _ if *self == Self::default() => Some("it is empty"),
            _ if numbers.iter().flatten().any(|it| !it.is_finite()) => {
                Some("a number in it is not finite")
            }
            Some((low, _)) if low < 0.0 && self.total.is_some() => {
                Some("with a `total`, the `minimum` cannot be negative")
            }
            Some((low, high)) if low > high => {
                Some("no number is within it; `minimum` is 0 unless it is set")
            }
            Some(_) if self.names_sender() => Some("no address is a number"),
            _ if self.one_of.as_ref().is_some_and(Vec::is_empty) => Some("`one_of` is empty"),
            _ => None,
        }
    }

    /// Whether [`check`](Self::check) needs the senders' addresses.
    #[doc(hidden)]
    pub fn names_sender(&self) -> bool {
        self.is == Some(Fact::Sender)
    }

    /// Checks an argument, and returns the amount that it adds to the total. The error says what is
    /// allowed, and never quotes the value.
    #[doc(hidden)]
    pub fn check(&self, value: Option<&Value>, senders: &[String]) -> Result<Amount, String> {
        let items = match value {
            Some(Value::Array(items)) if !items.is_empty() => items.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => &[Value::Null],
        };
        items.iter().try_fold(Amount(0), |sum, item| {
            self.check_one(item, senders).map(|amount| sum.plus(amount))
        })
    }

    /// Adds `more` to `sum`. If that exceeds `total`, the error holds the limit.
    #[doc(hidden)]
    pub fn add(&self, sum: Amount, more: Amount) -> Result<Amount, f64> {
        let sum = sum.plus(more);
        self.total.filter(|total| sum > Amount::of(*total)).map_or(Ok(sum), Err)
    }

    /// The allowed range. The minimum defaults to 0, since a negative refund, for example, would be a charge.
    fn range(&self) -> Option<(f64, f64)> {
        let high = self.maximum.into_iter().chain(self.total).reduce(f64::min);
        (high.is_some() || self.minimum.is_some())
            .then(|| (self.minimum.unwrap_or(0.0), high.unwrap_or(f64::INFINITY)))
    }

    fn check_one(&self, value: &Value, senders: &[String]) -> Result<Amount, String> {
        let is_sender = |address: &str| senders.iter().any(|it| it.eq_ignore_ascii_case(address));
        if self.names_sender() && !value.as_str().is_some_and(is_sender) {
            return Err("the address of the mail's sender".to_owned());
        }
        if let Some(allowed) = &self.one_of
            && !allowed.iter().map(json::canonical).any(|it| it == json::canonical(value))
        {
            return Err(format!("one of {}", Value::from(allowed.as_slice())));
        }
        match (self.range(), value.as_f64()) {
            (None, _) => Ok(Amount(0)),
            (Some((low, high)), Some(number)) if (low..=high).contains(&number) => {
                Ok(Amount::of(number))
            }
            (Some((low, f64::INFINITY)), _) => Err(format!("a number of at least {low}")),
            (Some((low, high)), _) => Err(format!("a number from {low} to {high}")),
        }
    }
}

impl Amount {
    fn of(number: f64) -> Self {
        Self((number * 1e6).round() as u128)
    }

    /// The sum of the two.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Subtracts `other`, to undo a call that was counted but not made.
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(bound: &Bound, value: Value) -> bool {
        bound.check(Some(&value), &["Ana@example.com".to_owned()]).is_ok()
    }

    fn written(table: Value) -> Bound {
        serde_json::from_value(table).unwrap()
    }

    #[test]
    fn a_maximum_passes_only_numbers_from_zero_up_to_it() {
        let bound = written(json!({"maximum": 50}));
        assert!(
            [json!(0), json!(50), json!(49.99), json!([1, 2])].map(|it| passes(&bound, it))
                == [true; 4]
        );
        for value in [
            json!(50.01),
            json!(-1),
            json!("5"),
            json!(null),
            json!([]),
            json!([1, 51]),
            json!([[1]]),
        ] {
            assert!(!passes(&bound, value.clone()), "{value}");
        }
        assert_eq!(bound.check(None, &[]), Err("a number from 0 to 50".to_owned()));
    }

    #[test]
    fn the_sender_is_the_whole_address_in_any_case() {
        assert!(passes(&Bound::sender(), json!("ana@EXAMPLE.com")));
        for other in
            ["ana@example.com, eve@example.net", "Eve <ana@example.com>", "ana@example.com.net", ""]
        {
            assert!(!passes(&Bound::sender(), json!(other)), "{other}");
        }
        assert!(!passes(&Bound::sender(), json!(["ana@example.com", "eve@example.net"])));
    }

    #[test]
    fn listed_values_compare_as_json() {
        let bound = Bound::one_of([json!("EUR"), json!(1)]);
        assert!(passes(&bound, json!(1.0)) && passes(&bound, json!("EUR")));
        assert!(!passes(&bound, json!("1")) && !passes(&bound, json!("eur")));
    }

    #[test]
    fn a_total_of_cents_is_exact() {
        let bound = written(json!({"total": 0.3}));
        let add = |sum, more: f64| bound.add(sum, bound.check(Some(&json!(more)), &[]).unwrap());
        let full = add(add(Amount::default(), 0.1).unwrap(), 0.2).unwrap();
        assert_eq!(add(full, 0.01), Err(0.3));
    }

    #[test]
    fn a_bound_that_means_nothing_is_a_fault() {
        for table in [
            json!({}),
            json!({"maximum": -1}),
            json!({"minimum": -5, "total": 5}),
            json!({"one_of": []}),
            json!({"is": "sender", "maximum": 5}),
        ] {
            assert!(written(table.clone()).fault().is_some(), "{table}");
        }
        assert!(Bound::between(0.0, f64::NAN).fault().is_some());
        assert_eq!(Bound::between(-5.0, 5.0).fault(), None);
    }
}
