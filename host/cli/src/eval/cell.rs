//! Reads a label as a person or a spreadsheet wrote it, and says whether an answer agrees with it.

use anyhow::{Context, bail, ensure};
use jiff::civil::Date;
use lazaret_core::schema::Shape;
use lazaret_core::text::excerpt;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::output::escape_formulas;
use crate::output::sheet::as_text;

const TRUE: [&str; 11] =
    ["true", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "ja"];
const FALSE: [&str; 9] = ["false", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "nein"];

/// What a file of labels writes before the fraction of a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
    /// Nothing in the file shows it. A point is the likelier.
    Unstated,
    /// The file has both, or has semicolons and neither.
    Unclear,
}

impl DecimalMark {
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str>, has_semicolons: bool) -> Self {
        let marks =
            Vec::from_iter(cells.filter_map(|cell| digits(cell).and_then(|it| evident_mark(&it))));
        match (marks.contains(&'.'), marks.contains(&',')) {
            (true, false) => Self::Point,
            (false, true) => Self::Comma,
            (false, false) if !has_semicolons => Self::Unstated,
            _ => Self::Unclear,
        }
    }
}

/// The sign, digits and marks of a number, without its spaces and its currency.
fn digits(text: &str) -> Option<String> {
    let text =
        text.replace('−', "-").replace(|it: char| it.is_whitespace() || "'’$€£¥".contains(it), "");
    let is_a_code = |code: &str| code.chars().all(|it| it.is_ascii_uppercase());
    let text = text
        .split_at_checked(3)
        .filter(|(code, _)| is_a_code(code))
        .map_or(&*text, |(_, rest)| rest);
    let text = text
        .split_at_checked(text.len().saturating_sub(3))
        .filter(|(_, code)| is_a_code(code))
        .map_or(text, |(rest, _)| rest);
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_a_number = unsigned.ends_with(|it: char| it.is_ascii_digit())
        && unsigned.chars().all(|it| it.is_ascii_digit() || ".,".contains(it));
    is_a_number.then(|| text.to_owned())
}

/// The last mark, if it cannot be one that sets off thousands.
fn evident_mark(digits: &str) -> Option<char> {
    let (whole, fraction) = digits.rsplit_once(['.', ','])?;
    let (mark, unsigned) =
        (digits[whole.len()..].chars().next()?, whole.trim_start_matches(['-', '+']));
    let could_be_thousands =
        fraction.len() == 3 && (1..=3).contains(&unsigned.len()) && !unsigned.starts_with('0');
    (!whole.contains(mark) && !could_be_thousands).then_some(mark)
}

fn number(text: &str, usual: DecimalMark, is_whole: bool) -> anyhow::Result<f64> {
    let not_a_number = || format!("`{}` is not a number", excerpt(text));
    let Some(digits) = digits(text) else {
        return text
            .replace(',', ".")
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite())
            .with_context(not_a_number);
    };
    let mark = match (evident_mark(&digits), digits.matches(['.', ',']).count(), usual) {
        (Some(mark), ..) => Some(mark),
        (None, count, _) if count != 1 || is_whole => None,
        (None, _, DecimalMark::Comma) => Some(','),
        (None, _, DecimalMark::Point) => Some('.'),
        (None, _, DecimalMark::Unstated) if digits.contains('.') => Some('.'),
        _ => bail!(
            "`{}` is ambiguous, since its mark could set off thousands or decimals; write it with two decimals",
            excerpt(text)
        ),
    };
    let (whole, fraction) = mark.and_then(|mark| digits.rsplit_once(mark)).unwrap_or((&digits, ""));
    ensure!(whole.split(['.', ',']).skip(1).all(|group| group.len() == 3), not_a_number());
    format!("{}.{fraction}0", whole.replace(['.', ','], "")).parse().ok().with_context(not_a_number)
}

/// With points, the day comes first wherever dates are written so. With slashes or hyphens, either may.
fn date(text: &str) -> anyhow::Result<Date> {
    let (shown, day) = (excerpt(text), text.split([' ', 'T']).next().unwrap_or(text));
    let parts = Vec::from_iter(
        day.split(['-', '/', '.']).map(|part| (part.len(), part.parse::<i16>().ok())),
    );
    let of = |year, month: i16, day: i16| {
        Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
    };
    let readings = match parts[..] {
        [(4, Some(year)), (_, Some(month)), (_, Some(day))] => [of(year, month, day), None],
        [(_, Some(first)), (_, Some(second)), (4, Some(year))] => {
            [of(year, second, first), of(year, first, second).filter(|_| !day.contains('.'))]
        }
        [(_, Some(_)), (_, Some(_)), (1..=2, Some(_))] => bail!(
            "the date `{shown}` is ambiguous, since its year is not written out; write it as 2026-03-25"
        ),
        _ => [None, None],
    };
    match readings {
        [Some(one), Some(other)] if one != other => bail!(
            "the date `{shown}` is ambiguous: it could be {one} or {other}; write it as one of those"
        ),
        [Some(date), _] | [_, Some(date)] => Ok(date),
        _ => bail!("`{shown}` is not a date; write it as 2026-03-25"),
    }
}

fn folded(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase().nfc().collect()
}

pub(super) fn truth(text: &str) -> Option<bool> {
    let text = folded(text);
    TRUE.contains(&&*text).then_some(true).or(FALSE.contains(&&*text).then_some(false))
}

/// The value that a cell stands for, in a field of this shape. Text stays text if the shape is unknown.
pub(super) fn value(cell: &Value, shape: Shape<'_>, mark: DecimalMark) -> anyhow::Result<Value> {
    let (text, choices) = (as_text(cell), shape.choices());
    if let Some(choice) = choices
        .iter()
        .find(|it| **it == cell)
        .or_else(|| choices.iter().find(|it| agrees(cell, it)))
    {
        return Ok((*choice).clone());
    }
    let is_shortened = || {
        text.split_once("E+")
            .is_some_and(|(start, _)| digits(start).is_some_and(|it| it.contains(['.', ','])))
    };
    Ok(match cell {
        Value::Null => Value::Null,
        _ if shape.is_date() => date(&text)?.to_string().into(),
        _ if shape.is("string") && is_shortened() => bail!(
            "a spreadsheet has shortened `{}`; format its column as text, and enter it again",
            excerpt(&text)
        ),
        _ if shape.is("string") => cell.clone(),
        _ if shape.is("boolean") => truth(&text)
            .with_context(|| format!("`{}` is neither true nor false", excerpt(&text)))?
            .into(),
        Value::String(_) if shape.is("number") || shape.is("integer") => {
            match number(&text, mark, !shape.is("number"))? {
                _ if let Ok(whole) = text.parse::<i64>() => whole.into(),
                number => number.into(),
            }
        }
        // The type of a call's argument is not known, and `agrees` does not know the file's mark.
        Value::String(_)
            if shape.is_unknown() && mark == DecimalMark::Comma && text.contains(['.', ',']) =>
        {
            number(&text, mark, false).map_or_else(|_| cell.clone(), Value::from)
        }
        _ => cell.clone(),
    })
}

pub(super) fn is_absent(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|it| it.trim().is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

/// Letter case and white space make no difference, and nor does the order of a list of plain values.
pub(super) fn agrees(label: &Value, answer: &Value) -> bool {
    let as_number = |value: &Value| {
        value.as_f64().or_else(|| number(value.as_str()?, DecimalMark::Unstated, false).ok())
    };
    let is_same_number = || {
        as_number(label)
            .zip(as_number(answer))
            .is_some_and(|(one, other)| (one - other).abs() <= 1e-12 * one.abs())
    };
    let (text, answer_text) = (folded(&as_text(label)), as_text(answer));
    match (label, answer) {
        _ if is_absent(label) || is_absent(answer) => is_absent(label) && is_absent(answer),
        // A result file has an apostrophe before text that could start a formula.
        _ if text == folded(&answer_text) || text == folded(&escape_formulas(&answer_text)) => true,
        (_, Value::Bool(answer)) => truth(&text) == Some(*answer),
        (Value::Number(one), Value::Number(other)) if !one.is_f64() && !other.is_f64() => false,
        (_, Value::Number(_)) | (Value::Number(_), Value::String(_)) => is_same_number(),
        // Text such as `184.20` is an amount. Without the point it is an id, whose leading zeros count.
        (Value::String(_), Value::String(answer)) => {
            answer.contains('.') && answer.parse::<f64>().is_ok() && is_same_number()
        }
        (_, Value::Array(_)) => {
            let items = |text: &str| {
                let mut items = Vec::from_iter(text.split([',', ';']).map(folded));
                items.sort_unstable();
                items
            };
            items(&text) == items(&answer_text)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::DecimalMark::{Comma, Point, Unclear, Unstated};
    use super::*;

    #[test]
    fn a_number_is_read_as_its_file_writes_numbers() {
        for (text, mark, expected) in [
            ("184,20", Point, Some(184.2)),
            ("1.234,50 €", Unclear, Some(1234.5)),
            ("EUR 1,234.50", Comma, Some(1234.5)),
            ("−1\u{a0}234,5", Unstated, Some(-1234.5)),
            ("1.234.567", Unclear, Some(1_234_567.0)),
            ("0,125", Unclear, Some(0.125)),
            ("1.250", Comma, Some(1250.0)),
            ("1,250", Comma, Some(1.25)),
            ("1,250", Point, Some(1250.0)),
            ("1.250", Unstated, Some(1.25)),
            ("1,5E-3", Comma, Some(0.0015)),
            ("1,250", Unstated, None),
            ("1.250", Unclear, None),
            ("04.03.2026", Point, None),
            ("inf", Point, None),
        ] {
            assert_eq!(number(text, mark, false).ok(), expected, "{text} with {mark:?}");
        }
        assert_eq!(
            DecimalMark::of(["04.03.2026", "1.250", "12,5", "a.eml"].into_iter(), true),
            Comma
        );
    }

    #[test]
    fn a_date_that_has_two_readings_is_refused() {
        for text in [
            "2026-03-25",
            "25.3.2026",
            "25/03/2026",
            "3/25/2026",
            "2026/03/25",
            "2026-03-25 00:00:00",
        ] {
            assert_eq!(date(text).unwrap().to_string(), "2026-03-25");
        }
        assert_eq!(
            ["04.03.2026", "3/3/2026"].map(|it| date(it).unwrap().to_string()),
            ["2026-03-04", "2026-03-03"]
        );
        for text in ["03/04/2026", "3-4-2026", "25/03/26"] {
            assert!(date(text).unwrap_err().to_string().contains("ambiguous"), "{text}");
        }
        assert!(date("31.02.2026").is_err());
    }

    #[test]
    fn an_answer_agrees_however_a_spreadsheet_spelt_its_label() {
        for (label, answer, expected) in [
            (json!("REFUND "), json!("refund"), true),
            (json!("Jo\u{308}rg"), json!("Jörg"), true),
            (json!(null), json!(" "), true),
            (json!("'=1+1"), json!("=1+1"), true),
            (json!("184,2"), json!("184.20"), true),
            (json!(55107), json!("55107"), true),
            (json!("WAHR"), json!(true), true),
            (json!("b; A"), json!(["a", "b"]), true),
            (json!(null), json!([]), true),
            (json!("123"), json!("00123"), false),
            (json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992_u64), false),
            (json!(null), json!(0), false),
            (json!("a"), json!(["a", "a"]), false),
        ] {
            assert_eq!(agrees(&label, &answer), expected, "{label} and {answer}");
        }
    }
}
