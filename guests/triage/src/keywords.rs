//! Finds words and phrases in text, whatever their case and the punctuation between them.

use std::collections::HashMap;
use std::ops::Range;

/// A text's words, indexed once, so that a keyword costs by its matches and not by the text's length.
pub(crate) struct Words {
    words: Vec<String>,
    places: HashMap<String, Vec<usize>>,
    /// The subject's words come first.
    in_subject: usize,
}

impl Words {
    pub(crate) fn of(subject: &str, texts: &[&str]) -> Self {
        let mut words = split(subject);
        let in_subject = words.len();
        for text in texts {
            // No phrase holds an empty word, so none runs from one text into the next.
            words.push(String::new());
            words.append(&mut split(text));
        }
        let mut places = HashMap::<String, Vec<usize>>::new();
        for (place, word) in words.iter().enumerate() {
            match places.get_mut(word) {
                Some(known) => known.push(place),
                None => drop(places.insert(word.clone(), vec![place])),
            }
        }
        Self { words, places, in_subject }
    }

    /// Each run of words that spells `keyword`, in order.
    pub(crate) fn find(&self, keyword: &str) -> impl Iterator<Item = Range<usize>> {
        let phrase = split(keyword);
        let starts = phrase.first().and_then(|first| self.places.get(first)).into_iter().flatten();
        let length = phrase.len();
        let spelled = starts.filter(move |&&start| self.words[start..].starts_with(&phrase));
        spelled.map(move |&start| start..start + length)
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
fn split(text: &str) -> Vec<String> {
    let stands_alone = |character| matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}');
    let mut words = Vec::new();
    for word in
        text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
    {
        for mut piece in word.split_inclusive(stands_alone) {
            let alone = piece.chars().next_back().filter(|&last| stands_alone(last));
            piece = piece.trim_end_matches(stands_alone);
            words.extend(Some(piece).filter(|piece| !piece.is_empty()).map(str::to_lowercase));
            words.extend(alone.map(String::from));
        }
    }
    words
}
