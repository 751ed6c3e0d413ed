//! Finds a quotation in the documents that an agent was given.
//!
//! It is first looked for as it is. A number or a date is then looked for in the other ways of writing it.

mod dates;
mod numbers;
mod references;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::meter::{Meter, metered};
use super::push_key;
use crate::outcome::Quote;
use crate::text::{HYPHENS, NO_BREAK_SPACES};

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

/// The most white space characters that are looked at on each side of a quotation's end.
const MAX_WRAPS: usize = 16;

/// The strings of some documents, ready to be searched.
pub(super) struct Sources<'a> {
    sources: Vec<Source<'a>>,
    /// The numbers and dates among the quotations, in canonical form.
    wanted: HashSet<String>,
    /// Where each of those is. One pass finds them all, when the first is needed.
    places: OnceCell<HashMap<String, Place>>,
}

/// The index of a source, and a range of characters in it.
type Place = (usize, (usize, usize));

struct Source<'a> {
    document: usize,
    part: String,
    text: &'a str,
    /// The string with its white space removed.
    stripped: String,
    /// For each removed white space character, its byte offset in the stripped string.
    gaps: Vec<usize>,
    /// Those of them that were a no-break space.
    narrow_gaps: Vec<usize>,
}

impl<'a> Sources<'a> {
    pub(super) fn new<'q>(
        documents: &'a [Value],
        quotations: impl Iterator<Item = &'q str>,
    ) -> Self {
        let wanted = quotations.filter_map(canonical).collect();
        let mut sources = Self { sources: Vec::new(), wanted, places: OnceCell::new() };
        for (index, document) in documents.iter().enumerate() {
            sources.gather(index, document, String::new());
        }
        sources
    }

    fn gather(&mut self, document: usize, value: &'a Value, part: String) {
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
                let mut narrow_gaps = Vec::new();
                for character in text.chars() {
                    narrow_gaps
                        .extend(NO_BREAK_SPACES.contains(&character).then_some(stripped.len()));
                    if character.is_whitespace() {
                        gaps.push(stripped.len())
                    } else {
                        stripped.push(character)
                    }
                }
                self.sources.push(Source { document, part, text, stripped, gaps, narrow_gaps });
            }
            _ => {}
        }
    }

    /// Finds the first occurrence of `words`, ignoring white space.
    pub(super) fn find(&self, field: &str, words: &str, meter: &Meter) -> Option<Quote> {
        let stripped: String = words.split_whitespace().collect();
        let as_it_is = (self.sources.iter().enumerate())
            .find_map(|(index, source)| Some((index, source.find(&stripped, meter)?)));
        let (index, (start, end)) = as_it_is.or_else(|| {
            let value = canonical(words)?;
            self.places.get_or_init(|| self.find_wanted(meter)).get(&value).copied()
        })?;
        let Source { document, part, .. } = self.sources.get(index)?;
        Some(Quote { field: field.to_owned(), document: *document, part: part.clone(), start, end })
    }

    fn find_wanted(&self, meter: &Meter) -> HashMap<String, Place> {
        let mut places = HashMap::new();
        for (index, Source { text, .. }) in self.sources.iter().enumerate() {
            let (mut previous, has_decimal_commas) = (' ', numbers::has_decimal_commas(text));
            for (start, (offset, character)) in text.char_indices().enumerate() {
                let is_number = character.is_ascii_digit() && !previous.is_ascii_digit();
                let is_word = character.is_alphabetic() && !previous.is_alphanumeric();
                previous = character;
                if !is_number && !is_word {
                    continue;
                }
                meter.check_deadline();
                let (before, rest) = text.split_at(offset);
                let mut found = |value: String, length: usize| {
                    if self.wanted.contains(&value) {
                        let end = start.saturating_add(rest.split_at(length).0.chars().count());
                        places.entry(value).or_insert((index, (start, end)));
                    }
                };
                if is_number {
                    numbers::read(before, rest, has_decimal_commas, &mut found);
                }
                dates::read(before, rest, &mut found);
            }
        }
        places
    }
}

/// Finds where each of some values is in `documents`, as a quotation would be found. Each value has a label,
/// which becomes the `field` of its [`Quote`]. Values that are not found in time are left out.
pub fn locate(
    documents: &[Value],
    values: &[(String, String)],
    out_of_time: &dyn Fn() -> bool,
) -> Vec<Quote> {
    let (sources, meter) = (
        Sources::new(documents, values.iter().map(|(_, words)| &**words)),
        Meter::new(0, out_of_time),
    );
    let find = |(label, words): &(String, String)| {
        metered(|| sources.find(label, words, &meter)).ok().flatten()
    };
    values.iter().filter_map(find).collect()
}

/// The form in which a quotation is compared, if it is a number or a date.
fn canonical(words: &str) -> Option<String> {
    numbers::canonical(words).or_else(|| dates::canonical(words))
}

impl Source<'_> {
    fn find(&self, words: &str, meter: &Meter) -> Option<(usize, usize)> {
        let (step, mut from) = (words.chars().next()?.len_utf8(), 0_usize);
        loop {
            meter.check_deadline();
            let start = from.checked_add(self.stripped.get(from..)?.find(words)?)?;
            let end = start.checked_add(words.len())?;
            let end = end.checked_add(self.trailing_zeros_len(words, end))?;
            let is_clean = |at| !self.splits_a_number(at) && !self.splits_a_reference(at);
            // In "Service - 50", the dash is no minus.
            let has_loose_sign = words.starts_with('-') && !self.is_joined(start.saturating_add(1));
            if is_clean(start) && is_clean(end) && !has_loose_sign {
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

    fn splits_a_reference(&self, at: usize) -> bool {
        // A line can wrap after a hyphen within a reference.
        let ends_a_word = |gap: &&usize| {
            let (before, after) = self.stripped.split_at_checked(**gap).unwrap_or_default();
            let is_wrapped =
                before.strip_suffix(HYPHENS).is_some_and(|it| it.ends_with(char::is_numeric))
                    && after.starts_with(char::is_numeric)
                    && self.is_joined(before.trim_end_matches(HYPHENS).len());
            !is_wrapped
        };
        let (earlier, later) = self.gaps.split_at(self.gaps.partition_point(|gap| *gap < at));
        let start = earlier.iter().rev().take(MAX_WRAPS).find(ends_a_word).copied().unwrap_or(0);
        let end =
            later.iter().take(MAX_WRAPS).find(ends_a_word).copied().unwrap_or(self.stripped.len());
        let sides = self.stripped.get(start..at).zip(self.stripped.get(at..end));
        sides.is_some_and(|(before, after)| references::is_inside(before, after))
    }

    /// Whether `at` is inside a number. A quotation of 5510 must not match 55107, nor 250 match 1,250.75.
    fn splits_a_number(&self, at: usize) -> bool {
        let (before, after) = self.stripped.split_at_checked(at).unwrap_or_default();
        let is_between_digits = before.ends_with(char::is_numeric)
            && after.starts_with(char::is_numeric)
            && self.is_joined(at);
        let is_between_groups = self.narrow_gaps.binary_search(&at).is_ok()
            && before.ends_with(char::is_numeric)
            && after.bytes().take(3).filter(u8::is_ascii_digit).count() == 3;
        is_between_digits
            || is_between_groups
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
