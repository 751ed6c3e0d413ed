//! The operator's limits on one argument of a tool.
//!
//! A JSON Schema `maximum` accepts a string or a missing argument. A [`Bound`] rejects both.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::origin::{self, Origin};
use crate::rule::{Facts, Otherwise, Uses};
use crate::{Error, json};

/// A restriction on one argument of a tool. If the argument is a list, each item is checked. A call
/// that omits the argument is denied, unless the bound only says where it comes from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[must_use]
pub struct Bound {
    minimum: Option<f64>,
    maximum: Option<f64>,
    total: Option<f64>,
    one_of: Option<Vec<Value>>,
    is: Option<Fact>,
    from: Option<Vec<Origin>>,
    otherwise: Option<Otherwise>,
}

/// Something that the host knows about the input, and no agent chooses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fact {
    Sender,
    VerifiedSender,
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

    /// The address of the input's mail, if the operator's own server found that it passed DMARC.
    pub fn verified_sender() -> Self {
        Self { is: Some(Fact::VerifiedSender), ..Self::default() }
    }

    /// A value from one of these origins: `input`, or a place such as `tool:contacts#/*/email`.
    pub fn from_origins(origins: &[&str]) -> Result<Self, Error> {
        let parsed = origins.iter().map(|origin| origin.parse().map_err(Error::new));
        Ok(Self { from: Some(parsed.collect::<Result<_, _>>()?), ..Self::default() })
    }

    /// Asks a person about a call that is outside the bound, instead of denying it.
    pub fn or_ask(self) -> Self {
        Self { otherwise: Some(Otherwise::Ask), ..self }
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
            _ if self.from.is_none() && self.has_only_origins() => Some("it is empty"),
            _ if numbers.iter().flatten().any(|it| !it.is_finite()) => {
                Some("a number in it is not finite")
            }
            Some((low, _)) if low < 0.0 && self.total.is_some() => {
                Some("with a `total`, the `minimum` cannot be negative")
            }
            Some((low, high)) if low > high => {
                Some("no number is within it; `minimum` is 0 unless it is set")
            }
            Some(_) if self.is.is_some() => Some("no address is a number"),
            _ if self.one_of.as_ref().is_some_and(Vec::is_empty) => Some("`one_of` is empty"),
            _ if self.from.as_ref().is_some_and(Vec::is_empty) => Some("`from` is empty"),
            _ => None,
        }
    }

    /// What [`check`](Self::check) needs to know.
    #[doc(hidden)]
    pub fn uses(&self) -> Uses {
        let origins = self.from.as_deref().unwrap_or_default();
        let tools = origins.iter().filter_map(|origin| match origin {
            Origin::Tool { name, .. } => Some(name.clone()),
            Origin::Input => None,
        });
        Uses {
            results: tools.collect(),
            input: origins.contains(&Origin::Input),
            sender: self.is == Some(Fact::Sender),
            verified_sender: self.is == Some(Fact::VerifiedSender),
            ..Uses::default()
        }
    }

    /// Whether the argument can be a handle: the bound then checks the text that it stands for.
    #[doc(hidden)]
    pub fn takes_handles(&self) -> bool {
        self.from.is_some() || self.is == Some(Fact::VerifiedSender)
    }

    /// What happens to a call that is outside the bound.
    #[doc(hidden)]
    pub fn otherwise(&self) -> Otherwise {
        self.otherwise.unwrap_or_default()
    }

    /// Checks an argument. The error says what is allowed, and never quotes the value.
    #[doc(hidden)]
    pub fn check(&self, value: Option<&Value>, facts: &Facts) -> Result<(), String> {
        let items = items(value);
        items.iter().try_for_each(|item| self.check_one(item, facts))?;
        let Some(origins) = &self.from else { return Ok(()) };
        let is_left_out = value.is_none_or(|it| it.is_null() || *it == Value::Array(Vec::new()));
        if is_left_out || origin::all_come_from(&Vec::from_iter(items), origins, facts) {
            return Ok(());
        }
        let origins = Vec::from_iter(origins.iter().map(|origin| format!("`{origin}`")));
        Err(format!("a value from {}", origins.join(" or ")))
    }

    /// What an argument adds to its total.
    #[doc(hidden)]
    pub fn amount(&self, value: Option<&Value>) -> Amount {
        let numbers = items(value).iter().filter_map(|item| self.range().and(item.as_f64()));
        numbers.map(Amount::of).fold(Amount(0), Amount::plus)
    }

    /// The bound's `total`, if `sum` is above it.
    #[doc(hidden)]
    pub fn total_passed_by(&self, sum: Amount) -> Option<f64> {
        self.total.filter(|total| sum > Amount::of(*total))
    }

    fn has_only_origins(&self) -> bool {
        self.range().is_none() && self.one_of.is_none() && self.is.is_none()
    }

    /// The allowed range. The minimum defaults to 0, since a negative refund, for example, would be a charge.
    fn range(&self) -> Option<(f64, f64)> {
        let high = self.maximum.into_iter().chain(self.total).reduce(f64::min);
        (high.is_some() || self.minimum.is_some())
            .then(|| (self.minimum.unwrap_or(0.0), high.unwrap_or(f64::INFINITY)))
    }

    fn check_one(&self, value: &Value, facts: &Facts) -> Result<(), String> {
        let is_it =
            |address: &String| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(address));
        match self.is {
            Some(Fact::Sender) if !facts.senders.iter().any(is_it) => {
                return Err("the address of the mail's sender".to_owned());
            }
            Some(Fact::VerifiedSender) if !facts.verified_sender.iter().any(is_it) => {
                return Err("the address of the mail's verified sender".to_owned());
            }
            _ => {}
        }
        if let Some(allowed) = &self.one_of
            && !allowed.iter().map(json::canonical).any(|it| it == json::canonical(value))
        {
            return Err(format!("one of {}", Value::from(allowed.as_slice())));
        }
        match (self.range(), value.as_f64()) {
            (None, _) => Ok(()),
            (Some((low, high)), Some(number)) if (low..=high).contains(&number) => Ok(()),
            (Some((low, f64::INFINITY)), _) => Err(format!("a number of at least {low}")),
            (Some((low, high)), _) => Err(format!("a number from {low} to {high}")),
        }
    }
}

/// An empty list counts as one item, so that a bound on numbers or addresses refuses it.
fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) if !items.is_empty() => items,
        Some(value) => std::slice::from_ref(value),
        None => &[Value::Null],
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
        let facts = Facts {
            senders: vec!["Ana@example.com".to_owned()],
            input: Some(json!("Write to Ana and Bo")),
            ..Facts::default()
        };
        bound.check(Some(&value), &facts).is_ok()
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
        assert_eq!(bound.check(None, &Facts::default()), Err("a number from 0 to 50".to_owned()));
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
        let passed = |amounts| bound.total_passed_by(bound.amount(Some(&amounts)));
        assert_eq!([json!([0.1, 0.2]), json!([0.1, 0.2, 0.01])].map(passed), [None, Some(0.3)]);
    }

    #[test]
    fn each_item_needs_an_origin_and_the_argument_may_be_left_out() {
        let bound = Bound::from_origins(&["input"]).unwrap();
        for value in [json!("Ana"), json!(["Bo", "Ana", "Bo"]), json!(null), json!([])] {
            assert!(passes(&bound, value.clone()), "{value}");
        }
        for value in [json!(["Ana", "Eve"]), json!([["Ana"]]), json!([null]), json!({"to": "Ana"})]
        {
            assert!(!passes(&bound, value.clone()), "{value}");
        }
        assert_eq!(bound.check(None, &Facts::default()), Ok(()));
    }

    #[test]
    fn a_claimed_sender_is_not_a_verified_one() {
        assert!(!passes(&Bound::verified_sender(), json!("ana@example.com")));
    }

    #[test]
    fn a_bound_that_means_nothing_is_a_fault() {
        for table in [
            json!({}),
            json!({"maximum": -1}),
            json!({"minimum": -5, "total": 5}),
            json!({"one_of": []}),
            json!({"from": []}),
            json!({"otherwise": "ask"}),
            json!({"is": "sender", "maximum": 5}),
        ] {
            assert!(written(table.clone()).fault().is_some(), "{table}");
        }
        assert!(Bound::between(0.0, f64::NAN).fault().is_some());
        assert_eq!(Bound::between(-5.0, 5.0).fault(), None);
    }
}
