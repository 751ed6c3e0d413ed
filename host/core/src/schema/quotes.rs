//! Finds a quotation in the documents that an agent was given.

use serde::Serialize;
use serde_json::Value;

use super::meter::Meter;
use super::push_key;

/// The keys of a reader's JSON that hold the sender's words, or lead to them.
const WRITTEN: [&str; 11] = [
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
];

/// Where a quoted field's words were found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Quote {
    /// A JSON pointer into the output.
    pub field: String,
    /// The document's place among the run's, from 0.
    pub document: usize,
    /// A JSON pointer to a string in what `read` gives for that document.
    pub part: String,
    /// The first character in that string, counted from 0.
    pub start: usize,
    /// The character after the last.
    pub end: usize,
}

/// The strings of some documents, ready to be searched.
pub(super) struct Sources(Vec<Source>);

struct Source {
    document: usize,
    part: String,
    /// Without its white space.
    squeezed: String,
    /// The byte of `squeezed` before which each character of white space stood.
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
                WRITTEN
                    .iter()
                    .filter_map(|key| members.get_key_value(*key))
                    .for_each(|(key, it)| below(key, it));
            }
            Value::String(text) => {
                let (mut squeezed, mut gaps) = (String::with_capacity(text.len()), Vec::new());
                for character in text.chars() {
                    if character.is_whitespace() {
                        gaps.push(squeezed.len())
                    } else {
                        squeezed.push(character)
                    }
                }
                self.0.push(Source { document, part, squeezed, gaps });
            }
            _ => {}
        }
    }

    /// The first place that has these words.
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
            meter.ask_the_time();
            let start = from.checked_add(self.squeezed.get(from..)?.find(words)?)?;
            let end = start.checked_add(words.len())?;
            if !self.splits_a_number(start) && !self.splits_a_number(end) {
                let in_original =
                    |at: usize, gaps| self.squeezed.get(..at)?.chars().count().checked_add(gaps);
                return in_original(start, self.gaps.partition_point(|gap| *gap <= start))
                    .zip(in_original(end, self.gaps.partition_point(|gap| *gap < end)));
            }
            from = start.checked_add(step)?;
        }
    }

    /// Order 5510 is not in a mail about order 55107.
    fn splits_a_number(&self, at: usize) -> bool {
        self.squeezed.split_at_checked(at).is_some_and(|(before, after)| {
            before.ends_with(char::is_numeric)
                && after.starts_with(char::is_numeric)
                && self.gaps.binary_search(&at).is_err()
        })
    }
}
