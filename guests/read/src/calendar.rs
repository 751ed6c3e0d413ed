//! An iCalendar file, as an invitation shows it.

use crate::text::{self, split_outside_quotes};

const SHOWN: [(&str, &str); 13] = [
    ("METHOD", "Type"),
    ("SUMMARY", "Title"),
    ("DTSTART", "Starts"),
    ("DTEND", "Ends"),
    ("DUE", "Due"),
    ("DURATION", "Lasts"),
    ("RRULE", "Repeats"),
    ("LOCATION", "Place"),
    ("ORGANIZER", "Organiser"),
    ("ATTENDEE", "Attendee"),
    ("STATUS", "Status"),
    ("COMMENT", "Comment"),
    ("DESCRIPTION", "Description"),
];

pub(crate) fn to_text(bytes: &[u8], charset: Option<&str>) -> String {
    let (mut shown, mut skipped_depth) = (String::new(), 0_usize);
    for line in text::decode(&unfolded(bytes), charset).lines() {
        let [head, value] = split_outside_quotes(line, ':', 2)[..] else { continue };
        let mut parameters = split_outside_quotes(head, ';', usize::MAX);
        let name = parameters.remove(0).to_uppercase();
        let parameter = |key: &str| {
            let mut pairs = parameters.iter().filter_map(|parameter| parameter.split_once('='));
            pairs
                .find(|(name, _)| name.eq_ignore_ascii_case(key))
                .map(|(_, value)| value.trim_matches('"'))
        };
        // A time zone's rules and a reminder have dates and descriptions that nobody is shown.
        let is_backstage =
            ["VTIMEZONE", "VALARM"].iter().any(|block| value.trim().eq_ignore_ascii_case(block));
        match name.as_str() {
            "BEGIN" if is_backstage || skipped_depth > 0 => skipped_depth += 1,
            "END" if skipped_depth > 0 => skipped_depth -= 1,
            "END" => shown.push('\n'),
            _ => {}
        }
        let Some((_, label)) =
            SHOWN.into_iter().find(|(key, _)| *key == name && skipped_depth == 0)
        else {
            continue;
        };
        let (value, note) = match name.as_str() {
            "DTSTART" | "DTEND" | "DUE" => {
                (iso_8601(value).unwrap_or_else(|| value.to_owned()), parameter("TZID"))
            }
            "ORGANIZER" | "ATTENDEE" => {
                let address = value.split_once(':').map_or(value, |(_, address)| address);
                (
                    parameter("CN")
                        .map_or_else(|| address.to_owned(), |name| format!("{name} <{address}>")),
                    parameter("PARTSTAT"),
                )
            }
            _ => (unescaped(value), None),
        };
        shown += &format!(
            "{label}: {}{}\n",
            value.trim(),
            note.map(|note| format!(" ({note})")).unwrap_or_default()
        );
    }
    shown
}

/// A line may be folded within a character, so this comes before decoding.
fn unfolded(bytes: &[u8]) -> Vec<u8> {
    let lines =
        bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let pieces = lines.flat_map(|line| match line {
        [b' ' | b'\t', rest @ ..] => [&[][..], rest],
        _ => [b"\n", line],
    });
    pieces.flatten().copied().collect()
}

fn iso_8601(stamp: &str) -> Option<String> {
    let date = format!("{}-{}-{}", stamp.get(..4)?, stamp.get(4..6)?, stamp.get(6..8)?);
    stamp[..8].bytes().all(|byte| byte.is_ascii_digit()).then_some(())?;
    match stamp[8..].strip_prefix('T') {
        Some(time) => {
            Some(format!("{date}T{}:{}:{}", time.get(..2)?, time.get(2..4)?, time.get(4..)?))
        }
        None => Some(date),
    }
}

fn unescaped(value: &str) -> String {
    let pieces = value.split("\\\\").map(|piece| {
        piece.replace("\\n", "\n").replace("\\N", "\n").replace("\\,", ",").replace("\\;", ";")
    });
    pieces.collect::<Vec<_>>().join("\\")
}
