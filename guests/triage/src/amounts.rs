//! Sums of money.

use schemars::JsonSchema;
use serde::Serialize;

/// None of these has three decimals, so three digits after a mark are thousands.
#[rustfmt::skip]
const CODES: [&str; 22] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "NZD", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF",
    "BRL", "MXN", "KRW", "SGD", "HKD", "ZAR",
];
/// A sign that several currencies share stays as it was written. The longer of two comes first.
#[rustfmt::skip]
const SIGNS: [(&str, &str); 20] = [
    ("US$", "USD"), ("CA$", "CAD"), ("AU$", "AUD"), ("C$", "CAD"), ("A$", "AUD"), ("R$", "BRL"), ("$", "$"),
    ("€", "EUR"), ("£", "GBP"), ("₹", "INR"), ("₩", "KRW"), ("¥", "¥"), ("円", "JPY"), ("zł", "PLN"), ("kr", "kr"),
    ("euros", "EUR"), ("euro", "EUR"), ("dollars", "$"), ("dollar", "$"), ("pounds sterling", "GBP"),
];
const MINUS: [char; 3] = ['-', '−', '–'];
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) struct Amount {
    /// An ISO 4217 code, or `$`, `¥` or `kr` where the mail does not say which.
    #[schemars(extend("enum" = currencies()))]
    pub(crate) currency: &'static str,
    /// A decimal number with a point and no grouping, perhaps negative, as a string so that it keeps its digits.
    #[schemars(pattern(r"^-?[0-9]{1,15}(\.[0-9]{1,4})?$"))]
    pub(crate) value: String,
}

fn currencies() -> Vec<&'static str> {
    CODES.into_iter().chain(["$", "¥", "kr"]).collect()
}

/// Each number that has a currency just before it or just after it.
pub(crate) fn find(text: &str) -> impl Iterator<Item = Amount> {
    // A currency that one amount has used is not the next one's too.
    let (mut unclaimed, mut at) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find(|character: char| character.is_ascii_digit())?;
            at = start + number_length(&text[start..]);
            let (before, after) = (&text[unclaimed..start], &text[at..]);
            let is_own_word = !before
                .ends_with(|character: char| character.is_ascii_alphanumeric() || character == '#');
            let unsigned = before.strip_suffix(MINUS).unwrap_or(before);
            // Accounting programs put the sign after the cents, as in `12,50- EUR`.
            let has_cents = matches!(text.as_bytes()[start..at], [.., b'.' | b',', _, _]);
            let past_sign = after.strip_prefix(MINUS).filter(|_| has_cents);
            let (currency, is_negative, rest) = match currency_before(unsigned) {
                // `EUR-2026` is a reference, and `$-5` and `EUR -5` are amounts.
                Some(_) if unsigned != before && unsigned.ends_with(char::is_alphabetic) => {
                    continue;
                }
                Some((currency, length)) => {
                    let ends_in_sign =
                        past_sign.is_some_and(|it| it.is_empty() || it.starts_with(['\n', '\t']));
                    let starts_with_sign =
                        is_sign_before(&text[..unclaimed + unsigned.len() - length]);
                    (currency, unsigned != before || starts_with_sign || ends_in_sign, after)
                }
                None => {
                    let following = past_sign.unwrap_or(after);
                    let Some((currency, length)) =
                        currency_after(following).filter(|_| is_own_word)
                    else {
                        continue;
                    };
                    (
                        currency,
                        is_sign_before(&text[..start]) || past_sign.is_some(),
                        &following[length..],
                    )
                }
            };
            let Some(value) = plain(&text[start..at]) else { continue };
            at = text.len() - rest.len();
            unclaimed = at;
            return Some(Amount {
                currency,
                value: if is_negative { format!("-{value}") } else { value },
            });
        }
    })
}

/// Whether `before` ends in a minus sign. A dash that follows a word or a number joins a range.
fn is_sign_before(before: &str) -> bool {
    let starts_a_word = |rest: &str| {
        rest.chars().next_back().is_none_or(|it| it.is_whitespace() || "(:=~".contains(it))
    };
    before.strip_suffix(MINUS).is_some_and(starts_a_word)
}

fn names() -> impl Iterator<Item = (&'static str, &'static str)> {
    CODES.iter().map(|&code| (code, code)).chain(SIGNS.iter().copied())
}

/// Most numbers have no such character beside them, which spares them a search.
fn may_be_in_a_name(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '$' || !character.is_ascii()
}

/// The currency at the end of `text`, and how many bytes it takes there.
fn currency_before(text: &str) -> Option<(&'static str, usize)> {
    let before = Some(text.strip_suffix(SPACES).unwrap_or(text))
        .filter(|before| before.ends_with(may_be_in_a_name))?;
    names().find_map(|(name, currency)| {
        let (rest, end) = before.split_at_checked(before.len().checked_sub(name.len())?)?;
        let runs_on = || {
            name.starts_with(|first: char| first.is_ascii_alphabetic())
                && rest.ends_with(char::is_alphabetic)
        };
        (end.eq_ignore_ascii_case(name) && !runs_on())
            .then_some((currency, text.len() - rest.len()))
    })
}

/// A currency that is followed by a number belongs to that one, as in "order 55107 EUR 20".
fn currency_after(after: &str) -> Option<(&'static str, usize)> {
    let start = Some(after.strip_prefix(SPACES).unwrap_or(after))
        .filter(|start| start.starts_with(may_be_in_a_name))?;
    let (currency, rest) = names().find_map(|(name, currency)| {
        let (found, rest) = start.split_at_checked(name.len())?;
        let runs_on = || {
            name.ends_with(|last: char| last.is_ascii_alphabetic())
                && rest.starts_with(char::is_alphabetic)
        };
        (found.eq_ignore_ascii_case(name) && !runs_on()).then_some((currency, rest))
    })?;
    let next =
        rest.strip_prefix(SPACES).map_or(rest, |next| next.strip_prefix(MINUS).unwrap_or(next));
    let (number, beyond) = next.split_at(number_length(next));
    let leads = !number.is_empty()
        && !names().any(|(name, _)| beyond.trim_start_matches(SPACES).starts_with(name));
    (!leads).then_some((currency, after.len() - rest.len()))
}

/// Digits, with the marks between them. A space groups only exactly three, after at most three.
fn number_length(text: &str) -> usize {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let mut length = digits(text);
    let mut may_group = length <= 3;
    while let Some(mark) = text[length..].chars().next().filter(|_| length > 0) {
        let group = digits(&text[length + mark.len_utf8()..]);
        let is_space = SPACES.contains(&mark);
        if !((is_space && may_group && group == 3) || (".,'’".contains(mark) && group > 0)) {
            break;
        }
        may_group &= is_space;
        length += mark.len_utf8() + group;
    }
    length
}

/// `1.234,50` and `1,234.50` are both `1234.50`. What is neither, such as a date, is `None`.
fn plain(number: &str) -> Option<String> {
    let is_mark = |character: char| !character.is_ascii_digit();
    let (whole, fraction) = match number.rfind(['.', ',']).map(|mark| number.split_at(mark)) {
        Some((whole, last))
            if last.len() != 4
                || whole == "0"
                || (whole.contains(is_mark) && !whole.contains(&last[..1])) =>
        {
            (Some(whole).filter(|whole| !whole.contains(&last[..1]))?, &last[1..])
        }
        _ => (number, ""),
    };
    // India groups by twos above the thousands.
    let groups: Vec<_> = whole.split(is_mark).map(str::len).collect();
    let is_grouped = match groups[..] {
        [first, ref middle @ .., last] => {
            first <= 3 && last == 3 && middle.iter().all(|length| matches!(length, 2 | 3))
        }
        _ => true,
    };
    let whole = whole.replace(is_mark, "");
    let fits =
        is_grouped && whole.len() <= 15 && fraction.len() <= 4 && !fraction.contains(is_mark);
    fits.then(|| if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") })
}
