//! Reads numbers as people write them: `1,250.75`, `1.250,75`, `1'250.75`, `1 250,75` and `(1,250.75)`.

use super::references::{self, CURRENCIES};
use crate::text::{HYPHENS, NO_BREAK_SPACES};

/// The most groups that plain spaces can join into one number.
const MAX_SPACED_GROUPS: usize = 6;

/// The form in which numbers are compared, if `words` are a number as JSON has it.
pub(super) fn canonical(words: &str) -> Option<String> {
    let (sign, size) = words.strip_prefix('-').map_or(("", words), |size| ("-", size));
    let (whole, fraction) = size.split_once('.').unwrap_or((size, "0"));
    Some(format!("{sign}{}", joined(whole, fraction)?))
}

/// Whether `text` has amounts such as `19,99`, and none such as `19.99`.
pub(super) fn has_decimal_commas(text: &str) -> bool {
    let has = |point: char| {
        text.match_indices(point).any(|(at, _)| {
            let (before, rest) = text.split_at(at);
            let decimals = rest.split_at(1).1;
            before.ends_with(|it: char| it.is_ascii_digit())
                && decimals.bytes().take(3).take_while(u8::is_ascii_digit).count() == 2
                && !decimals.split_at(2).1.strip_prefix(point).is_some_and(starts_with_digit)
        })
    };
    has(',') && !has('.')
}

/// Calls `found` with each value that the number at the start of `rest` can have, and its length.
pub(super) fn read(
    before: &str,
    rest: &str,
    has_decimal_commas: bool,
    found: &mut impl FnMut(String, usize),
) {
    let mut previous = before.chars().rev();
    if previous.next().is_some_and(is_inner_mark)
        && previous.next().is_some_and(|it| it.is_ascii_digit())
    {
        return;
    }
    let mut length = 0_usize;
    for _ in 0..MAX_SPACED_GROUPS {
        length = length.saturating_add(unspaced_length(rest.split_at(length).1));
        let (written, after) = rest.split_at(length);
        let values = match references::is_bare_fraction(before) {
            true => Vec::from_iter(joined("0", written)),
            false if is_in_a_reference(before, written, after) => Vec::new(),
            false => values(written, has_decimal_commas),
        };
        for value in values {
            if is_negative(before, after) {
                found(format!("-{value}"), length);
            }
            found(value, length);
        }
        if !after.strip_prefix(' ').is_some_and(starts_with_digit) {
            return;
        }
        length = length.saturating_add(1);
    }
}

/// Letters that touch an amount with cents are a currency or a remark, as in `R1,250.75` or `1,250.75CR`.
fn is_in_a_reference(before: &str, written: &str, after: &str) -> bool {
    let has_cents = matches!(written.as_bytes(), [.., b'.' | b',', _, _]);
    !(has_cents && before.ends_with(char::is_alphabetic)) && references::is_inside(before, written)
        || !(has_cents && after.starts_with(char::is_alphabetic))
            && references::is_inside(written, after)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_digit())
}

fn is_inner_mark(mark: char) -> bool {
    matches!(mark, '.' | ',' | '\'' | '’') || NO_BREAK_SPACES.contains(&mark)
}

/// The length of the digits at the start of `text`, with any single marks between them.
fn unspaced_length(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        match rest.strip_prefix(is_inner_mark).filter(|next| starts_with_digit(next)) {
            Some(next) => rest = next,
            None => return text.len().saturating_sub(rest.len()),
        }
    }
}

/// `1.250` has two values. So has `1,250`, but only in a text whose other amounts have a decimal comma.
fn values(written: &str, has_decimal_commas: bool) -> Vec<String> {
    let as_whole = ungrouped(written).and_then(|whole| joined(&whole, "0"));
    let with_fraction = ['.', ','].into_iter().filter_map(|point| {
        let (whole, fraction) = written.split_once(point)?;
        let looks_grouped = point == ',' && as_whole.is_some() && !has_decimal_commas;
        joined(&ungrouped(whole)?, fraction).filter(|_| !looks_grouped)
    });
    with_fraction.chain(as_whole.clone()).collect()
}

/// The digits of a whole number that has no marks, or groups of three, or Indian groups of two and three.
fn ungrouped(written: &str) -> Option<String> {
    let Some(mark) = written.chars().find(|it| !it.is_ascii_digit()) else {
        return Some(written.to_owned());
    };
    let groups = Vec::from_iter(written.split(mark));
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    let are_all = |length| middle.iter().all(|group| group.len() == length);
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (are_all(3) || mark == ',' && are_all(2));
    is_grouped.then(|| groups.concat())
}

/// Digits with a leading zero are a code, and not a number.
fn joined(whole: &str, fraction: &str) -> Option<String> {
    let are_digits = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit());
    let is_number =
        are_digits(whole) && are_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    is_number.then(|| match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    })
}

/// Accounts write a negative amount with a minus before or after it, or in brackets.
fn is_negative(before: &str, after: &str) -> bool {
    let is_symbol = |it: char| "$€£¥₹ \u{a0}".contains(it);
    let is_attached = |it: char| it.is_alphanumeric() || HYPHENS.contains(&it);
    let lead =
        before.trim_end_matches(is_symbol).trim_end_matches(|it: char| it.is_ascii_uppercase());
    let has_minus = lead.strip_suffix(HYPHENS).is_some_and(|rest| {
        // With a space after it, it is a dash or a bullet.
        let is_dash = before.split_at(lead.len()).1.starts_with(' ');
        !is_dash && (!rest.ends_with(is_attached) || CURRENCIES.iter().any(|it| rest.ends_with(it)))
    });
    let has_trailing_minus =
        after.strip_prefix(HYPHENS).is_some_and(|rest| !rest.starts_with(is_attached));
    let tail =
        after.trim_start_matches(is_symbol).trim_start_matches(|it: char| it.is_ascii_uppercase());
    has_minus || has_trailing_minus || lead.ends_with('(') && tail.starts_with(')')
}
