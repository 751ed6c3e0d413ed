//! How much one input may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ledger::Budget;
use crate::units::{Count, Size, Timeout, Usd};

/// The limits on one input, reading included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Computation: about one unit for each WebAssembly instruction.
    pub fuel: Count,
    /// The memories and tables of one sandbox, added up.
    pub memory: Size,
    /// Wall-clock time, including time spent waiting for a model.
    pub timeout: Timeout,
    /// Money. A model that has a price cannot be used without a budget.
    pub cost: Option<Usd>,
    /// Requests sent to models, retries included.
    pub model_calls: Count,
    /// Calls to tools.
    pub tool_calls: Count,
    /// The documents and the JSON that go in.
    pub input_size: Size,
    /// The JSON that an agent returns.
    pub output_size: Size,
    /// The total size of a document's attachments and archive members, with their text.
    pub expanded_size: Size,
    /// The attachments and archive members of one document, at every depth.
    pub parts: Count,
    /// How deeply attachments and archive members may nest. More than 40 is taken as 40.
    pub nesting: Count,
    /// The pages of a PDF, or the slides of a presentation.
    pub pages: Count,
    /// The filled cells of a workbook.
    pub cells: Count,
    /// How many generations of children an agent may have.
    pub depth: Count,
    /// How many descendants an agent may have in total.
    pub descendants: Count,
    /// How many descendants may run at once.
    pub concurrent: Count,
}

/// The highest `nesting`. Each level adds two levels of JSON, which must stay within the parser's
/// depth limit.
pub const MAX_NESTING: u64 = 40;

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: Count(100_000_000_000),
            memory: Size::mib(256),
            timeout: Timeout(Duration::from_secs(60)),
            cost: None,
            model_calls: Count(16),
            tool_calls: Count(64),
            input_size: Size::mib(128),
            output_size: Size::mib(1),
            expanded_size: Size::mib(256),
            parts: Count(1_000),
            nesting: Count(32),
            pages: Count(2_000),
            cells: Count(5_000_000),
            depth: Count(1),
            descendants: Count(64),
            concurrent: Count(16),
        }
    }
}

/// A count with a ceiling that no operator can raise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Count")]
pub struct AtMost<const MOST: u64>(Count);

impl<const MOST: u64> TryFrom<Count> for AtMost<MOST> {
    type Error = String;

    fn try_from(count: Count) -> Result<Self, String> {
        if count.0 <= MOST {
            Ok(Self(count))
        } else {
            Err(format!("this limit can be {MOST} at most"))
        }
    }
}

impl<const MOST: u64> From<AtMost<MOST>> for Count {
    fn from(AtMost(count): AtMost<MOST>) -> Self {
        count
    }
}

/// A limit that is higher than the one that it has to fit within.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` is {asked}, above the {held}")]
pub struct Excess {
    key: &'static str,
    asked: String,
    held: String,
}

impl Excess {
    fn of<T: Ord + ToString>(key: &'static str, asked: T, held: T) -> Option<Self> {
        (asked > held).then(|| Self { key, asked: asked.to_string(), held: held.to_string() })
    }
}

/// One limit, in a form that can be shown and compared whatever its unit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level {
    rank: u128,
    /// The value with its unit, for display.
    pub shown: String,
}

/// Each key of `[limits]`, with its level if it has one.
pub type Levels = Vec<(&'static str, Option<Level>)>;

macro_rules! levels {
    ($($unit:ty: $amount:ident => $rank:expr),*) => {$(
        impl From<$unit> for Level {
            fn from($amount: $unit) -> Self {
                Self { rank: $rank, shown: $amount.to_string() }
            }
        }
    )*};
}
levels!(Count: it => it.0.into(), Size: it => it.0.into(), Usd: it => it.0.into(), Timeout: it => it.0.as_nanos());

impl<const MOST: u64> From<AtMost<MOST>> for Level {
    fn from(count: AtMost<MOST>) -> Self {
        count.0.into()
    }
}

impl Level {
    /// Whether `new` allows more than `old`. No limit at all is the highest.
    pub fn is_raised(old: Option<&Self>, new: Option<&Self>) -> bool {
        old.is_some_and(|old| new.is_none_or(|new| new > old))
    }
}

macro_rules! stated_limits {
    ($($name:ident: $written:ty),*) => {
        /// The limits that a config file, a manifest or a parent states.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct StatedLimits {
            $(#[doc = concat!("See [`Limits::", stringify!($name), "`].")]
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $name: Option<$written>,)*
            /// See [`Limits::cost`].
            #[serde(skip_serializing_if = "Option::is_none")]
            pub cost_usd: Option<Usd>,
        }

        impl Limits {
            /// These limits as [`StatedLimits`], omitting any count that is above its fixed maximum.
            #[doc(hidden)]
            pub fn stated(&self) -> StatedLimits {
                StatedLimits { $($name: <$written>::try_from(self.$name).ok(),)* cost_usd: self.cost }
            }

            /// Every limit, in the order of [`StatedLimits::levels`].
            #[doc(hidden)]
            pub fn levels(&self) -> Levels {
                vec![$((stringify!($name), Some(self.$name.into())),)* ("cost_usd", self.cost.map(Into::into))]
            }
        }

        impl StatedLimits {
            /// Every limit, with `None` for those that are not stated.
            #[doc(hidden)]
            pub fn levels(&self) -> Levels {
                vec![$((stringify!($name), self.$name.map(Into::into)),)* ("cost_usd", self.cost_usd.map(Into::into))]
            }

            /// Applies an operator's limits: each stated limit replaces the one in `base`.
            #[doc(hidden)]
            pub fn replacing(&self, base: Limits) -> Limits {
                Limits { $($name: self.$name.map_or(base.$name, Into::into),)* cost: self.cost_usd.or(base.cost) }
            }

            /// The first stated limit that is higher than in `ceiling`, with both amounts.
            #[doc(hidden)]
            pub fn above(&self, ceiling: &Limits) -> Option<Excess> {
                let asked = self.replacing(*ceiling);
                None$(.or_else(|| Excess::of(stringify!($name), asked.$name, ceiling.$name)))*
                    .or_else(|| Excess::of("cost_usd", asked.cost?, ceiling.cost?))
            }

            /// Applies an agent's limits, which can lower those in `ceiling` but never raise them.
            #[doc(hidden)]
            pub fn within(&self, ceiling: Limits) -> Limits {
                let asked = self.replacing(ceiling);
                Limits { $($name: asked.$name.min(ceiling.$name),)* cost: asked.cost.into_iter().chain(ceiling.cost).min() }
            }
        }
    };
}

stated_limits! {
    fuel: Count, memory: Size, timeout: Timeout, model_calls: Count, tool_calls: Count,
    input_size: Size, output_size: Size, expanded_size: Size,
    parts: Count, nesting: AtMost<MAX_NESTING>, pages: Count, cells: Count,
    depth: AtMost<32>, descendants: AtMost<1_023>, concurrent: Count
}

impl From<&Limits> for Budget {
    fn from(limits: &Limits) -> Self {
        Self {
            fuel: limits.fuel.0,
            cost_micros: limits.cost.map(|usd| usd.0),
            model_calls: limits.model_calls.0,
            tool_calls: limits.tool_calls.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_back_as_they_were_written() {
        let timeout = Timeout(Duration::from_millis(1_501));
        let limits = Limits {
            cost: Some(Usd(1_000_001)),
            timeout,
            memory: Size(65_537),
            ..Limits::default()
        };
        let written = serde_json::to_string(&limits.stated()).unwrap();
        let read: StatedLimits = serde_json::from_str(&written).unwrap();
        assert_eq!(read.replacing(Limits::default()), limits);
    }

    #[test]
    fn an_agent_lowers_limits_and_an_operator_sets_them() {
        let stated: StatedLimits =
            serde_json::from_str(r#"{"fuel": 5, "memory": "1GiB", "cost_usd": 2}"#).unwrap();
        let base = Limits { cost: Some(Usd(7)), ..Limits::default() };

        assert_eq!(stated.within(base), Limits { fuel: Count(5), ..base });
        let set =
            Limits { fuel: Count(5), memory: Size::mib(1024), cost: Some(Usd(2_000_000)), ..base };
        assert_eq!(stated.replacing(base), set);
        assert_eq!(stated.above(&set), None);
        let excess = stated.above(&base).unwrap().to_string();
        assert_eq!(excess, "`memory` is 1 GiB, above the 256 MiB");
    }
}
