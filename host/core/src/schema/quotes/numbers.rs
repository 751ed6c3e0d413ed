//! Reads numbers as people write them: `1,250.75`, `1.250,75`, `1'250.75`, `1 250,75` and `(1,250.75)`.

use super::references;

/// These only ever separate groups of digits. A plain space can also separate two numbers.
const GROUP_MARKS: [char; 6] = [' ', '\'', '’', '\u{a0}', '\u{202f}', '\u{2009}'];

/// The most groups that plain spaces can join into one number.
const MAX_SPACED_GROUPS: usize = 6;

/// The form in which numbers are compared, if `words` are a number as JSON has it.
pub(super) fn canonical(words: &str) -> Option<String> {
    let (sign, size) = words.strip_prefix('-').map_or(("", words), |size| ("-", size));
    let (whole, fraction) = size.split_once('.').unwrap_or((size, "0"));
    Some(format!("{sign}{}", joined(whole, fraction)?))
}

/// Calls `found` with each value that the number at the start of `rest` can have, and its length.
pub(super) fn read(before: &str, rest: &str, found: &mut impl FnMut(String, usize)) {
    let mut previous = before.chars().rev();
    let continues = previous.next().is_some_and(is_inner_mark)
        && previous.next().is_some_and(|it| it.is_ascii_digit());
    // ".5" is not 5, but "No.5" and "....5" are.
    let is_fraction = before.strip_suffix('.').is_some_and(|it| it.is_empty() || it.ends_with(' '));
    if continues || is_fraction || references::is_inside(before, rest) {
        return;
    }
    let mut length = 0_usize;
    for _ in 0..MAX_SPACED_GROUPS {
        length = length.saturating_add(unspaced_length(rest.split_at(length).1));
        let (written, after) = rest.split_at(length);
        let values = values(written);
        if !values.is_empty() && !references::is_inside(written, after) {
            for value in values {
                if is_negative(before, after) {
                    found(format!("-{value}"), length);
                }
                found(value, length);
            }
        }
        if !after.strip_prefix(' ').is_some_and(starts_with_digit) {
            return;
        }
        length = length.saturating_add(1);
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_digit())
}

fn is_inner_mark(mark: char) -> bool {
    mark == '.' || mark == ',' || mark != ' ' && GROUP_MARKS.contains(&mark)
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

/// `1.250` has two values. `1,250` has one: prices with three decimals are too rare to allow 1.25.
fn values(written: &str) -> Vec<String> {
    let as_whole = ungrouped(written).and_then(|whole| joined(&whole, "0"));
    let with_fraction = ['.', ','].into_iter().filter_map(|point| {
        let (whole, fraction) = written.split_once(point)?;
        let looks_grouped = point == ',' && as_whole.is_some();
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
    const MINUS: [char; 3] = ['-', '−', '–'];
    let is_currency = |it: char| "$€£¥₹ \u{a0}".contains(it);
    let lead = before.trim_end_matches(is_currency);
    let lead = lead.trim_end_matches(|it: char| it.is_ascii_uppercase());
    let has_minus = lead.strip_suffix(MINUS).is_some_and(|rest| {
        // A dash with a space on each side separates two things.
        let is_dash = before.strip_prefix(lead) == Some(" ") && rest.ends_with(' ');
        !is_dash && !rest.ends_with(|it: char| it.is_alphanumeric() || MINUS.contains(&it))
    });
    let has_trailing_minus = after.strip_prefix(MINUS).is_some_and(|rest| {
        !rest.starts_with(|it: char| it.is_alphanumeric() || MINUS.contains(&it))
    });
    let is_in_brackets =
        lead.ends_with('(') && after.trim_start_matches(is_currency).starts_with(')');
    has_minus || has_trailing_minus || is_in_brackets
}
