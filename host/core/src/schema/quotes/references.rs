//! Tells whether a quotation would begin or end inside a reference, such as `INV-2026-0042`.

use crate::text::is_word_character;

/// The most characters that are looked at on each side of a cut.
const REACH: usize = 64;

/// These are written directly before or after an amount, and are no part of a reference.
const CURRENCIES: [&str; 33] = [
    "AED", "AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "Fr", "Ft", "GBP", "HKD", "HUF",
    "IDR", "INR", "JPY", "Kč", "MXN", "MYR", "NOK", "NZD", "PLN", "RM", "RON", "Rp", "Rs", "SEK",
    "SGD", "USD", "ZAR", "kr", "zł",
];
const UNITS: [&str; 20] = [
    "Euro", "Stk", "cm", "ea", "g", "h", "hrs", "kWh", "kg", "km", "l", "lb", "lbs", "m", "min",
    "ml", "mm", "oz", "pcs", "x",
];

/// Whether the cut between `before` and `after` is inside a word that has a digit, or inside a mail address.
pub(super) fn is_inside(before: &str, after: &str) -> bool {
    if is_at_an_apostrophe_in_a_number(before, after) {
        return true;
    }
    let sides = |marks: &str| {
        let is_part = |it: &char| is_word_character(*it) || marks.contains(*it);
        let mut left = Vec::from_iter(before.chars().rev().take(REACH).take_while(is_part));
        left.reverse();
        (String::from_iter(left), String::from_iter(after.chars().take(REACH).take_while(is_part)))
    };
    let (mut left, mut right) = sides("-_/@+.");
    let is_address = [&left, &right].iter().any(|side| side.contains('@'))
        && [&left, &right].iter().any(|side| side.contains(char::is_alphabetic));
    if !is_address {
        (left, right) = sides("-_/");
    }
    let is_mark = |it: char| !is_word_character(it);
    let (first, second) = (left.trim_end_matches(is_mark), right.trim_start_matches(is_mark));
    let marks = [left.split_at(first.len()).1, right.strip_suffix(second).unwrap_or_default()];
    let mark = marks.concat();
    // Several marks in a row are a dash, or a line that leads to an amount.
    if first.is_empty() || second.is_empty() || mark.len() > 1 {
        return false;
    }
    let has_digit = |word: &str| word.contains(char::is_numeric);
    is_address
        || (has_digit(first) || has_digit(second)) && !is_beside_a_number(first, &mark, second)
}

fn is_at_an_apostrophe_in_a_number(before: &str, after: &str) -> bool {
    let (left, right) =
        (before.trim_end_matches(['\'', '’']), after.trim_start_matches(['\'', '’']));
    (left.len(), right.len()) != (before.len(), after.len())
        && left.ends_with(char::is_numeric)
        && right.starts_with(char::is_numeric)
}

/// Whether one side is a number, and the other only says what it counts.
fn is_beside_a_number(first: &str, mark: &str, second: &str) -> bool {
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit());
    let is_plain = |word: &str| word.chars().all(|it| it.is_lowercase() || it == '/');
    let (first, second) = (first.trim_start_matches('-'), second.trim_end_matches('-'));
    let unit = second.split('/').next().unwrap_or_default();
    let is_suffix = CURRENCIES.contains(&unit)
        || UNITS.contains(&unit)
        || !mark.is_empty() && second.len() > 1 && is_plain(second);
    // A plain word before a slash is a step in a link.
    let is_prefix =
        CURRENCIES.contains(&first) && mark.is_empty() || mark == "/" && is_plain(first);
    is_number(first) && is_suffix || is_prefix && is_number(second)
}
