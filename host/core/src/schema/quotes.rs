//! Finds a quotation in the documents that an agent was given.

use serde_json::Value;

use super::meter::Meter;
use super::push_key;
use crate::outcome::Quote;

/// The keys in a reader's JSON that hold text written by the sender, directly or nested.
const SENDER_TEXT_KEYS: [&str; 13] = [
    "text",
    "subject",
    "from",
    "reply_to",
    "to",
    "cc",
    "bcc",
    "name",
    "address",
    "attachments",
    "message_id",
    "links",
    "url",
];

/// The strings of some documents, ready to be searched.
pub(super) struct Sources(Vec<Source>);

struct Source {
    document: usize,
    part: String,
    /// The string with its white space removed.
    stripped: String,
    /// For each removed white space character, its byte offset in the stripped string.
    gaps: Vec<usize>,
}

impl Sources {
    pub(super) fn new(documents: &[Value]) -> Self {
        let mut sources = Self(Vec::new());
        for (index, document) in documents.iter().enumerate() {
            sources.gather(index, document, String::new());
        }
        sources
    }

    fn gather(&mut self, document: usize, value: &Value, part: String) {
        let mut below = |key: &str, value| {
            let mut part = part.clone();
            push_key(&mut part, key);
            self.gather(document, value, part);
        };
        match value {
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| below(&index.to_string(), item));
            }
            Value::Object(members) => {
                SENDER_TEXT_KEYS
                    .iter()
                    .filter_map(|key| members.get_key_value(*key))
                    .for_each(|(key, it)| below(key, it));
            }
            Value::String(text) => {
                let (mut stripped, mut gaps) = (String::with_capacity(text.len()), Vec::new());
                for character in text.chars() {
                    if character.is_whitespace() {
                        gaps.push(stripped.len())
                    } else {
                        stripped.push(character)
                    }
                }
                self.0.push(Source { document, part, stripped, gaps });
            }
            _ => {}
        }
    }

    /// Finds the first occurrence of `words`, ignoring white space.
    pub(super) fn find(&self, field: &str, words: &str, meter: &Meter) -> Option<Quote> {
        let words: String = words.split_whitespace().collect();
        self.0.iter().find_map(|source| {
            let (start, end) = source.find(&words, meter)?;
            let (field, part) = (field.to_owned(), source.part.clone());
            Some(Quote { field, document: source.document, part, start, end })
        })
    }
}

impl Source {
    fn find(&self, words: &str, meter: &Meter) -> Option<(usize, usize)> {
        let (step, mut from) = (words.chars().next()?.len_utf8(), 0_usize);
        loop {
            meter.check_deadline();
            let start = from.checked_add(self.stripped.get(from..)?.find(words)?)?;
            let end = start.checked_add(words.len())?;
            let end = end.checked_add(self.trailing_zeros_len(words, end))?;
            if !self.splits_a_number(start) && !self.splits_a_number(end) {
                let in_original =
                    |at: usize, gaps| self.stripped.get(..at)?.chars().count().checked_add(gaps);
                return in_original(start, self.gaps.partition_point(|gap| *gap <= start))
                    .zip(in_original(end, self.gaps.partition_point(|gap| *gap < end)));
            }
            from = start.checked_add(step)?;
        }
    }

    /// The length of any trailing zeros after `end`, so that 19.9 matches "19.90" and 20 matches "20.00".
    fn trailing_zeros_len(&self, words: &str, end: usize) -> usize {
        let endings: &[&str] = match words.parse::<f64>() {
            Ok(_) if words.contains('.') => &["00", "0"],
            Ok(_) => &[".00", ",00", ".0"],
            Err(_) => &[],
        };
        let rest = self.stripped.get(end..).filter(|_| self.is_joined(end)).unwrap_or_default();
        endings.iter().find(|ending| rest.starts_with(**ending)).map_or(0, |ending| ending.len())
    }

    /// Whether `at` is inside a number. A quotation of 5510 must not match 55107, nor 250 match 1,250.75.
    fn splits_a_number(&self, at: usize) -> bool {
        let (before, after) = self.stripped.split_at_checked(at).unwrap_or_default();
        let is_between_digits = before.ends_with(char::is_numeric)
            && after.starts_with(char::is_numeric)
            && self.is_joined(at);
        is_between_digits
            || self.is_number_separator(at)
            || at.checked_sub(1).is_some_and(|mark| self.is_number_separator(mark))
    }

    /// Whether the byte at `at` is a decimal or thousands separator. A comma followed by more than
    /// three digits is neither.
    fn is_number_separator(&self, at: usize) -> bool {
        let (before, after) = self.stripped.split_at_checked(at).unwrap_or_default();
        let digits = (after.bytes().zip(at..).skip(1).take(4))
            .take_while(|(byte, at)| byte.is_ascii_digit() && self.is_joined(*at));
        before.ends_with(char::is_numeric)
            && self.is_joined(at)
            && matches!(
                (after.chars().next(), digits.count()),
                (Some('.'), 1..) | (Some(','), 1..=3)
            )
    }

    /// Whether the original text had no white space before this byte.
    fn is_joined(&self, at: usize) -> bool {
        self.gaps.binary_search(&at).is_err()
    }
}
