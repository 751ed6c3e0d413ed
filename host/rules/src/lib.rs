//! The operator's rules, quotas and checks, whose expressions are CEL.
//!
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![forbid(unsafe_code)]

mod arithmetic;
mod environment;
mod expression;
mod names;
mod quota;
mod rule;
#[cfg(test)]
mod tests;
mod values;

pub use self::quota::Quota;
pub use self::rule::{Check, Rule};
