//! Counts of values, kept as logarithms because they overflow any integer.

/// The base-2 logarithm of how many values there can be.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Bits(pub(super) f64);

impl Bits {
    pub(super) const NONE: Self = Self(f64::NEG_INFINITY);
    pub(super) const ONE: Self = Self(0.0);
    pub(super) const UNBOUNDED: Self = Self(f64::INFINITY);

    pub(super) fn of(count: f64) -> Self {
        if count.is_nan() { Self::UNBOUNDED } else { Self(count.max(0.0).log2()) }
    }

    pub(super) fn one_if(is_possible: bool) -> Self {
        if is_possible { Self::ONE } else { Self::NONE }
    }

    /// A choice between two sets of values: the counts add.
    pub(super) fn or(self, other: Self) -> Self {
        let (less, more) = (self.0.min(other.0), self.0.max(other.0));
        Self(if more.is_finite() { more + (1.0 + (less - more).exp2()).log2() } else { more })
    }

    /// A pair with one value from each set: the counts multiply.
    pub(super) fn and(self, other: Self) -> Self {
        if self == Self::NONE || other == Self::NONE { Self::NONE } else { Self(self.0 + other.0) }
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    /// Counts the sequences of `least` to `most` values from this set.
    pub(super) fn repeated(self, least: f64, most: f64) -> Self {
        let lengths = most - least + 1.0;
        match self.0 {
            _ if lengths <= 0.0 => Self::NONE,
            _ if self == Self::NONE || most == 0.0 => Self::one_if(least == 0.0),
            0.0 => Self::of(lengths),
            // A geometric series, summed from its largest term.
            bits => {
                let below_one = |bits: f64| 1.0 - (-bits).exp2();
                Self(bits * most).and(Self::of(below_one(bits * lengths) / below_one(bits)))
            }
        }
    }

    /// Compares with a small tolerance, so that rounding cannot put exactly 2^48 values over a limit of 48.
    pub(super) fn is_within(self, limit: u32) -> bool {
        self.0 <= f64::from(limit) + 1e-9
    }
}
