//! Finds words and phrases in text, whatever their case and the punctuation between them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

/// Where the keywords' words are in a text. No other word is kept, so a long text takes little memory.
pub(crate) struct Words {
    /// In ascending order.
    places: HashMap<String, Vec<usize>>,
    /// The subject's words come first.
    in_subject: usize,
}

impl Words {
    pub(crate) fn of<'a>(
        keywords: impl Iterator<Item = &'a str>,
        subject: &str,
        texts: &[&str],
    ) -> Self {
        let mut places: HashMap<_, Vec<_>> =
            keywords.flat_map(split).map(|word| (word.into_owned(), Vec::new())).collect();
        // No phrase holds an empty word, so none runs from one text into the next.
        let rest = texts.iter().flat_map(|text| [Cow::from("")].into_iter().chain(split(text)));
        for (place, word) in split(subject).chain(rest).enumerate() {
            if let Some(known) = places.get_mut(&*word) {
                known.push(place);
            }
        }
        Self { places, in_subject: split(subject).count() }
    }

    /// Each run of words that spells `keyword`, in order.
    pub(crate) fn find(&self, keyword: &str) -> impl Iterator<Item = Range<usize>> {
        let places_of = |word: Cow<'_, str>| self.places.get(&*word).map_or(&[][..], Vec::as_slice);
        let phrase = Vec::from_iter(split(keyword).map(places_of));
        let (starts, length) = (phrase.first().copied().unwrap_or_default(), phrase.len());
        let is_spelled = move |start: &&usize| {
            phrase.iter().zip(**start..).all(|(places, place)| places.binary_search(&place).is_ok())
        };
        starts.iter().filter(is_spelled).map(move |&start| start..start + length)
    }

    /// A keyword in the subject counts double.
    pub(crate) fn weight(&self, keyword: &str) -> usize {
        self.find(keyword)
            .next()
            .map_or(0, |found| if found.start < self.in_subject { 2 } else { 1 })
    }
}

/// Chinese, Japanese, Korean and Thai do not put spaces around a keyword, so each of their
/// characters is a word.
fn stands_alone(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// The words of a text, in lower case.
fn split(mut text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|character: char| !character.is_alphanumeric());
        let first = text.chars().next()?;
        let end = text.find(|it: char| !it.is_alphanumeric() || stands_alone(it));
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()).max(first.len_utf8()));
        let is_lower = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        Some(if is_lower { word.into() } else { word.to_lowercase().into() })
    })
}
