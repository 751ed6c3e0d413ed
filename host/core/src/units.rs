//! Amounts as people write them: `64MiB`, `2s`, `0.05`. All are held as integers.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer};

use crate::text::{excerpt, with_commas};

/// Text that is not an amount of the kind wanted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {wanted}")]
pub struct BadAmount {
    text: String,
    wanted: &'static str,
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A length of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timeout(pub Duration);

/// US dollars, held in millionths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usd(pub u64);

/// A number of things, such as units of fuel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(pub u64);

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const MILLION: u64 = 1_000_000;
const WEEK_IN_MILLISECONDS: u64 = 7 * 24 * 3_600_000;

impl Size {
    /// A size in kibibytes (1,024 bytes).
    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(KIB))
    }

    /// A size in mebibytes (1,024 KiB).
    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(MIB))
    }

    /// The number of bytes, saturating at `usize::MAX`.
    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let unit = |unit: &str| match unit {
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(MILLION),
            "gb" => Some(1_000_000_000),
            "k" | "kib" => Some(KIB),
            "m" | "mib" => Some(MIB),
            "g" | "gib" => Some(GIB),
            _ => None,
        };
        scaled(text, unit)
            .map(Self)
            .ok_or_else(|| bad(text, "a size; write one like 64MiB or 500kB"))
    }
}

impl FromStr for Timeout {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let unit = |unit: &str| match unit {
            "ms" => Some(1),
            "" | "s" | "sec" | "second" | "seconds" => Some(1_000),
            "m" | "min" | "minute" | "minutes" => Some(60_000),
            "h" | "hour" | "hours" => Some(3_600_000),
            _ => None,
        };
        let milliseconds =
            scaled(text, unit).filter(|count| (1..=WEEK_IN_MILLISECONDS).contains(count));
        let wanted = "a time from 1ms to 168h; write one like 500ms, 2s or 5m";
        milliseconds
            .map(|count| Self(Duration::from_millis(count)))
            .ok_or_else(|| bad(text, wanted))
    }
}

impl FromStr for Usd {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let number = text.trim().trim_start_matches('$');
        let micros = scaled(number, |unit| matches!(unit, "" | "usd").then_some(MILLION));
        micros.map(Self).ok_or_else(|| {
            bad(text, "an amount of dollars; write one like 0.05, to six decimals at most")
        })
    }
}

impl FromStr for Count {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let unit = |unit: &str| match unit {
            "" => Some(1),
            "k" => Some(1_000),
            "m" => Some(MILLION),
            "g" => Some(1_000_000_000),
            exponent => 10_u64.checked_pow(exponent.strip_prefix('e')?.parse().ok()?),
        };
        scaled(text, unit)
            .map(Self)
            .ok_or_else(|| bad(text, "a whole number; write one like 5000000 or 5M"))
    }
}

fn bad(text: &str, wanted: &'static str) -> BadAmount {
    BadAmount { text: excerpt(text), wanted }
}

/// A decimal number times its unit, if that is a whole number. No float is involved, so nothing is
/// rounded.
fn scaled(text: &str, unit_size: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().replace('_', "").to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(unit_size(unit)?.into())?;
    (product.checked_rem(divisor)? == 0).then_some(product.checked_div(divisor)?)?.try_into().ok()
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (unit, name) in [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")] {
            if let Some(count @ 1..) = self.0.checked_div(unit)
                && self.0.is_multiple_of(unit)
            {
                return write!(f, "{count} {name}");
            }
        }
        write!(f, "{} bytes", Count(self.0))
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % MILLION);
        write!(f, "${}.{:0<2}", self.0 / MILLION, fraction.trim_end_matches('0'))
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_commas(self.0))
    }
}

/// Reads a TOML or JSON number or string as text, so that it is parsed just like a command-line flag.
struct AsText;

impl de::Visitor<'_> for AsText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, or a string with its unit")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! deserialize_as_text {
    ($($amount:ty),*) => {$(
        impl<'de> Deserialize<'de> for $amount {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(AsText)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
deserialize_as_text!(Size, Timeout, Usd, Count);

/// Serializes each amount in a form that deserializing accepts.
macro_rules! serialize_as {
    ($($amount:ty: $it:ident => $written:expr),*) => {$(
        impl serde::Serialize for $amount {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $it = self;
                $written.serialize(serializer)
            }
        }
    )*};
}
serialize_as!(
    Size: it => it.0,
    Count: it => it.0,
    Usd: it => it.to_string(),
    Timeout: it => format!("{}ms", it.0.as_millis().max(1))
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_amounts_as_people_type_them() {
        for (text, bytes) in
            [("64MiB", 64 << 20), (" 64 mib", 64 << 20), ("1.5G", 3 << 29), ("500kB", 500_000)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for (text, milliseconds) in [("2s", 2_000), ("0.25", 250), ("500 ms", 500), ("5m", 300_000)]
        {
            assert_eq!(text.parse(), Ok(Timeout(Duration::from_millis(milliseconds))), "{text}");
        }
        for (text, micros) in
            [("0.05", 50_000), ("$1", MILLION), (".000001", 1), ("0", 0), ("1.10 USD", 1_100_000)]
        {
            assert_eq!(text.parse(), Ok(Usd(micros)), "{text}");
        }
        for text in ["5000000", "5_000_000", "5M", "5e6", "0.005G"] {
            assert_eq!(text.parse(), Ok(Count(5_000_000)), "{text}");
        }
    }

    #[test]
    fn refuses_rather_than_guesses() {
        for text in [
            "",
            "-1",
            "0,05",
            "1,000",
            "0.0000001",
            "NaN",
            "inf",
            "1.2.3",
            "5 euro",
            &"9".repeat(60),
        ] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
        for text in ["0", "0s", "200h", "2 fortnights"] {
            assert!(text.parse::<Timeout>().is_err(), "{text}");
        }
        assert!("1.5".parse::<Count>().is_err());
    }

    #[test]
    fn a_float_in_a_file_keeps_its_decimal_value() {
        assert_eq!(serde_json::from_str::<Usd>("0.29").unwrap(), Usd(290_000));
        assert_eq!(serde_json::from_str::<Usd>("1e-6").unwrap(), Usd(1));
    }

    #[test]
    fn shows_amounts_exactly() {
        assert_eq!(
            [Usd(0), Usd(50_000), Usd(1_000_123)].map(|usd| usd.to_string()),
            ["$0.00", "$0.05", "$1.000123"]
        );
        assert_eq!(
            [Size::mib(64), Size(1_500)].map(|size| size.to_string()),
            ["64 MiB", "1,500 bytes"]
        );
        assert_eq!(Count(12_003_004).to_string(), "12,003,004");
    }
}
