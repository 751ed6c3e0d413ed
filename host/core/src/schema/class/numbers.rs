//! How many numbers a schema allows.

use super::bits::Bits;
use crate::json::EXACT_UP_TO;

#[derive(Debug, Clone, Copy)]
pub(super) struct Numbers {
    low: f64,
    high: f64,
    /// Every allowed number is a multiple of this. 0 means no such restriction.
    step: f64,
    at_most: Bits,
}

impl Numbers {
    pub(super) const ALL: Self =
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY, step: 0.0, at_most: Bits::UNBOUNDED };
    pub(super) const NONE: Self = Self { at_most: Bits::NONE, ..Self::ALL };
    pub(super) const ONE: Self = Self { at_most: Bits::ONE, ..Self::ALL };

    pub(super) fn from(bound: f64, is_exclusive: bool) -> Self {
        let low = match bound.abs() >= EXACT_UP_TO {
            true => bound.next_down(),
            false if is_exclusive => bound.next_up(),
            false => bound,
        };
        Self { low, ..Self::ALL }
    }

    pub(super) fn up_to(bound: f64, is_exclusive: bool) -> Self {
        Self { high: -Self::from(-bound, is_exclusive).low, ..Self::ALL }
    }

    pub(super) fn multiples_of(step: f64) -> Self {
        Self { step, ..Self::ALL }
    }

    pub(super) fn both(self, other: Self) -> Self {
        Self {
            low: self.low.max(other.low),
            high: self.high.min(other.high),
            step: self.step.max(other.step),
            at_most: self.at_most.min(other.at_most),
        }
    }

    pub(super) fn either(self, other: Self) -> Self {
        match (self.count(), other.count()) {
            (Bits::NONE, _) => other,
            (_, Bits::NONE) => self,
            (these, those) => Self {
                low: self.low.min(other.low),
                high: self.high.max(other.high),
                step: if self.step == other.step { self.step } else { 0.0 },
                at_most: these.or(those),
            },
        }
    }

    pub(super) fn count(self) -> Bits {
        let Self { low, high, step, at_most } = self;
        at_most.min(match step {
            _ if low > high => Bits::NONE,
            _ if low.is_infinite() || high.is_infinite() => Bits::UNBOUNDED,
            0.0 => doubles(low, high),
            _ if step.fract() == 0.0 => Bits::of((high / step).floor() - (low / step).ceil() + 1.0),
            // Allow for rounding error: in floating point, 0.07 / 0.01 is not exactly 7.
            _ => {
                let widened = |multiples: f64| (multiples + multiples.abs() * 1e-12).floor();
                Bits::of(widened(high / step) + widened(-low / step) + 1.0)
            }
        })
    }
}

/// Counts the doubles and 64-bit integers in a range. Output is parsed into those, so the count is finite.
fn doubles(low: f64, high: f64) -> Bits {
    let rank = |number: f64| {
        let magnitude = number.abs().to_bits().cast_signed();
        if number < 0.0 { magnitude.wrapping_neg() } else { magnitude }
    };
    let integers = if low.abs().max(high.abs()) > EXACT_UP_TO { high - low } else { 0.0 };
    Bits::of(rank(high).abs_diff(rank(low)) as f64 + 1.0).or(Bits::of(integers).min(Bits(65.0)))
}
