//! Reads dates as people write them: `03.03.2026`, `3/3/26`, `3. März 2026` and `March 3rd, 2026`.

use jiff::civil::Date;

use super::references;
use crate::text::is_word_character;

/// Each month in English, German, French, Spanish, Italian, Portuguese and Dutch. The first three
/// or more letters of a name count too.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];

/// Words that can stand between the parts of a date.
const FILLERS: [&str; 10] = ["st", "nd", "rd", "th", "er", "º", "of", "day", "de", "del"];

/// Nothing longer than this many characters is between two parts of a date.
const MAX_GAP: usize = 12;

#[derive(Clone, Copy)]
enum Part<'a> {
    Digits(&'a str),
    Month(usize),
}

/// The form in which dates are compared, if `words` are one date and can mean no other.
pub(super) fn canonical(words: &str) -> Option<String> {
    let mut dates = Vec::new();
    read("", words, &mut |date, length| dates.extend((length == words.len()).then_some(date)));
    dates.dedup();
    dates.pop().filter(|_| dates.is_empty())
}

/// Calls `found` with each day that a date at the start of `rest` can mean, and its length.
pub(super) fn read(before: &str, rest: &str, found: &mut impl FnMut(String, usize)) {
    let (dates, after) =
        compact(before, rest).or_else(|| in_parts(before, rest)).unwrap_or_default();
    for date in dates.into_iter().flatten() {
        found(date.to_string(), rest.len().saturating_sub(after.len()));
    }
}

/// Up to two meanings, and the text that follows.
type Found<'a> = ([Option<Date>; 2], &'a str);

/// `20260303`, as e-invoices have it.
fn compact<'a>(before: &str, rest: &'a str) -> Option<Found<'a>> {
    let (digits, after) = split_while(rest, |it| it.is_ascii_digit());
    let (year, rest_of_it) = digits.split_at_checked(4).filter(|_| digits.len() == 8)?;
    let (month, day) = rest_of_it.split_at(2);
    let is_alone = !references::is_inside(before, rest) && !references::is_inside(digits, after);
    is_alone.then(|| ([date(year, Part::Digits(month), day), None], after))
}

fn in_parts<'a>(before: &str, rest: &'a str) -> Option<Found<'a>> {
    let (first, rest) = part(rest)?;
    let (first_gap, rest) = gap(rest)?;
    let (second, rest) = part(rest)?;
    let (second_gap, rest) = gap(rest)?;
    let (Part::Digits(third), after) = part(rest)? else { return None };
    let mark = first_gap.trim();
    let is_marked = matches!(mark, "." | "/" | "-") && mark == second_gap.trim()
        || matches!((mark, second_gap.trim()), ("年", "月") | ("년", "월"));
    // With its own mark around it, it is a part of something longer, such as `INV-2026-03-03`.
    let is_longer = is_marked
        && (before.strip_suffix(mark).is_some_and(|it| it.ends_with(is_word_character))
            || after.strip_prefix(mark).is_some_and(|it| it.starts_with(char::is_numeric)));
    let is_a_time = after.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_numeric));
    let goes_on = is_a_time || after.starts_with(|it| it != 'T' && is_word_character(it));
    if is_longer || goes_on || before.ends_with(is_word_character) {
        return None;
    }
    let dates = match (first, second) {
        (Part::Month(_), Part::Digits(day)) => [date(third, first, day), None],
        (Part::Digits(_), Part::Digits(_)) if !is_marked => return None,
        (Part::Digits(year), _) if year.len() == 4 => [date(year, second, third), None],
        (Part::Digits(day), Part::Month(_)) => [date(third, second, day), None],
        // With dots the day comes first. With slashes or hyphens it depends on the country.
        (Part::Digits(one), Part::Digits(other)) => {
            let day_first = date(third, second, one);
            let month_first = date(third, first, other);
            [day_first, month_first.filter(|_| mark != "." || day_first.is_none())]
        }
        (Part::Month(_), Part::Month(_)) => return None,
    };
    Some((dates, after))
}

fn part(text: &str) -> Option<(Part<'_>, &str)> {
    let (digits, rest) = split_while(text, |it| it.is_ascii_digit());
    if !digits.is_empty() {
        return Some((Part::Digits(digits), rest));
    }
    let (word, rest) = split_while(text, char::is_alphabetic);
    // A number follows every month. Testing that first skips nearly every word cheaply.
    let has_number = || rest.chars().take(MAX_GAP).any(|it| it.is_ascii_digit());
    let word = ((3..=12).contains(&word.len()) && has_number()).then(|| word.to_lowercase())?;
    let is_it = |names: &&str| names.split(' ').any(|name| name.starts_with(&word));
    Some((Part::Month(MONTHS.iter().position(is_it)?.saturating_add(1)), rest))
}

/// Splits off the marks and fillers between two parts.
fn gap(text: &str) -> Option<(&str, &str)> {
    let mut rest = text;
    for _ in 0..MAX_GAP {
        let (word, after_word) = split_while(rest, char::is_alphabetic);
        rest = match rest.strip_prefix(|it: char| it.is_whitespace() || ".,/-年月년월".contains(it))
        {
            Some(after_mark) => after_mark,
            None if FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(word)) => after_word,
            None => return Some((text.strip_suffix(rest)?, rest)),
        };
    }
    None
}

fn split_while(text: &str, is_wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|it| !is_wanted(it)).unwrap_or(text.len()))
}

/// A year of two digits is in this century.
fn date(year: &str, month: Part<'_>, day: &str) -> Option<Date> {
    let short = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2);
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (2, year) => year.saturating_add(2_000),
        (4, year) => year,
        _ => return None,
    };
    let month = match month {
        Part::Digits(digits) => short(digits)?,
        Part::Month(number) => i8::try_from(number).ok()?,
    };
    Date::new(year, month, short(day)?).ok()
}
