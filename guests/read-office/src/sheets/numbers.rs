//! Numbers in cells. A format may add zeros or a sign to one, and never takes a digit away.

/// The parts of a format code that change what a number means.
#[derive(Default)]
pub(crate) struct NumberFormat {
    least_whole_digits: usize,
    least_decimals: usize,
    is_percent: bool,
    currency: String,
}

impl NumberFormat {
    pub(crate) fn of(code: &str) -> Self {
        let positive = code.split(';').next().unwrap_or_default();
        // As in `[$€-407]`. A bare `[$-407]` only names a locale.
        let named = positive
            .split_once("[$")
            .map(|(_, rest)| rest.split(['-', ']']).next().unwrap_or_default());
        let currency = named.map_or_else(
            || positive.matches(['$', '€', '£', '¥']).take(1).collect(),
            |name| name.chars().take(8).collect(),
        );
        let unquoted = positive.split(['"', '[', ']']).step_by(2).collect::<String>();
        let (whole, decimals) = unquoted.split_once('.').unwrap_or((&unquoted, ""));
        let zeros = |digits: &str| {
            if unquoted.contains(['E', '/']) { 0 } else { digits.matches('0').count().min(30) }
        };
        Self {
            least_whole_digits: zeros(whole),
            least_decimals: zeros(decimals),
            is_percent: unquoted.contains('%'),
            currency,
        }
    }

    pub(crate) fn show(&self, number: f64) -> String {
        let number = if self.is_percent { number * 100.0 } else { number };
        let mut digits = number.abs().to_string();
        // A spreadsheet shows fifteen digits. Any beyond them are the noise of binary fractions.
        if number.fract() != 0.0 && digits.len() > 16 {
            digits = format!("{:.14e}", number.abs())
                .parse()
                .map_or(digits, |rounded: f64| rounded.to_string());
        }
        let is_plain = self.least_whole_digits <= 1
            && self.least_decimals == 0
            && !self.is_percent
            && self.currency.is_empty();
        if is_plain && number >= 0.0 {
            return digits;
        }
        let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
        let sign = if number < 0.0 { "-" } else { "" };
        let point = if decimals.is_empty() && self.least_decimals == 0 { "" } else { "." };
        let percent = if self.is_percent { "%" } else { "" };
        let Self { least_whole_digits, least_decimals, currency, .. } = self;
        format!(
            "{currency}{sign}{whole:0>least_whole_digits$}{point}{decimals:0<least_decimals$}{percent}"
        )
    }
}
