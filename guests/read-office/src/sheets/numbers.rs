//! Numbers in cells. A format may add zeros or words to one, and never takes a digit away.

/// The parts of a format code that change what a number means.
#[derive(Default)]
pub(crate) struct NumberFormat {
    least_whole_digits: usize,
    least_decimals: usize,
    is_percent: bool,
    /// Literal text around the digits, such as a currency.
    before: String,
    after: String,
    /// The format `;;;`, which shows nothing.
    pub(crate) hides: bool,
}

impl NumberFormat {
    /// Reads the first section of a code, which is the one for positive numbers.
    pub(crate) fn of(code: &str) -> Self {
        let mut format = Self { hides: code == ";;;", ..Self::default() };
        let mut characters = code.trim_start_matches("General").chars().take(255);
        let (mut past_digits, mut past_point) = (code.starts_with("General"), false);
        let mut is_in_thousands = false;
        while let Some(character) = characters.next() {
            let mut until =
                |end: char| characters.by_ref().take_while(|next| *next != end).collect::<String>();
            let literal = match character {
                ';' => break,
                // Exponents and fractions are written out in full instead.
                'E' | 'e' | '/' | '@' => return Self::default(),
                '"' => until('"'),
                // `[$€-407]` names a currency. Other brackets hold a colour or a condition.
                '[' => until(']')
                    .strip_prefix('$')
                    .and_then(|name| name.split('-').next())
                    .unwrap_or_default()
                    .to_owned(),
                '\\' => characters.next().into_iter().collect(),
                '_' | '*' => characters.next().map(|_padding| String::new()).unwrap_or_default(),
                '0' | '#' | '?' | '.' | ',' => {
                    (past_digits, past_point) = (true, past_point || character == '.');
                    *(if past_point {
                        &mut format.least_decimals
                    } else {
                        &mut format.least_whole_digits
                    }) += usize::from(character == '0');
                    // What stood between two groups of digits, as in a telephone number, is dropped.
                    format.after.clear();
                    is_in_thousands = character == ',';
                    continue;
                }
                other => {
                    format.is_percent |= other == '%';
                    other.to_string()
                }
            };
            if past_digits { &mut format.after } else { &mut format.before }.push_str(&literal);
        }
        // `0,"K"` shows thousands. The number is given whole, so the word would be wrong.
        if is_in_thousands { Self::default() } else { format }
    }

    /// One of the formats that a binary workbook refers to by number alone.
    pub(crate) fn built_in(id: u16) -> Self {
        Self::of(match id {
            2 | 4 | 7 | 8 | 39 | 40 | 43 | 44 => "0.00",
            9 => "0%",
            10 => "0.00%",
            _ => "",
        })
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
            && self.before.is_empty()
            && self.after.is_empty();
        if is_plain && number >= 0.0 {
            return digits;
        }
        let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
        let sign = if number < 0.0 { "-" } else { "" };
        let point = if decimals.is_empty() && self.least_decimals == 0 { "" } else { "." };
        let Self { least_whole_digits, least_decimals, before, after, .. } = self;
        format!(
            "{before}{sign}{whole:0>least_whole_digits$}{point}{decimals:0<least_decimals$}{after}"
        )
        .trim()
        .to_owned()
    }
}
