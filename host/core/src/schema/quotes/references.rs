//! Tells whether a quotation would begin or end inside a reference, such as `INV-2026-0042`.

use crate::text::{HYPHENS, is_word_character};

/// The most characters that are looked at on each side of a cut.
const REACH: usize = 64;

/// These are written directly before or after an amount, and are no part of a reference.
pub(super) const CURRENCIES: [&str; 33] = [
    "AED", "AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "Fr", "Ft", "GBP", "HKD", "HUF",
    "IDR", "INR", "JPY", "Kč", "MXN", "MYR", "NOK", "NZD", "PLN", "RM", "RON", "Rp", "Rs", "SEK",
    "SGD", "USD", "ZAR", "kr", "zł",
];
const UNITS: [&str; 21] = [
    "Euro", "St", "Stk", "cm", "ea", "g", "h", "hrs", "kWh", "kg", "km", "l", "lb", "lbs", "m",
    "min", "ml", "mm", "oz", "pcs", "x",
];

/// Whether the cut between `before` and `after` is inside a word that has a digit, or inside a mail address.
pub(super) fn is_inside(before: &str, after: &str) -> bool {
    if is_at_a_mark_between_digits(before, after)
        || is_bare_fraction(before) && after.starts_with(char::is_numeric)
    {
        return true;
    }
    let sides = |marks: &str| {
        let is_part = |it: &char| is_word_character(*it) || marks.contains(*it);
        let plain = |it| if HYPHENS.contains(&it) { '-' } else { it };
        let mut left =
            Vec::from_iter(before.chars().rev().take(REACH).map(plain).take_while(is_part));
        left.reverse();
        (
            String::from_iter(left),
            String::from_iter(after.chars().take(REACH).map(plain).take_while(is_part)),
        )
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

/// Whether digits after `before` would be the decimals of a number such as `$.50`. In `No.5` and `....5` they are not.
pub(super) fn is_bare_fraction(before: &str) -> bool {
    before
        .strip_suffix('.')
        .is_some_and(|it| !it.ends_with(|it: char| it.is_alphanumeric() || it == '.'))
}

fn is_at_a_mark_between_digits(before: &str, after: &str) -> bool {
    const MARKS: [char; 3] = ['\'', '’', ':'];
    let (left, right) = (before.trim_end_matches(MARKS), after.trim_start_matches(MARKS));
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
        CURRENCIES.contains(&first) && matches!(mark, "" | "-") || mark == "/" && is_plain(first);
    is_number(first) && is_suffix || is_prefix && is_number(second)
}
