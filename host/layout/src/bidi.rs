//! Turns Hebrew and Arabic from the order in which they are drawn into the order in which they are read.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

/// Whether this is a letter of a script that is written from the right.
pub fn is_right_to_left(character: char) -> bool {
    !character.is_ascii() && matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

pub(crate) fn is_mostly_right_to_left(text: impl Iterator<Item = char>) -> bool {
    let vote = |letter| if is_right_to_left(letter) { 1 } else { -1 };
    text.filter(|character| character.is_alphabetic()).map(vote).sum::<i64>() > 0
}

/// Unicode's algorithm goes from reading order to drawing order. For plain lines it is its own inverse.
pub(crate) fn in_reading_order(drawn: String) -> String {
    if !drawn.chars().any(is_right_to_left) {
        return drawn;
    }
    let level = if is_mostly_right_to_left(drawn.chars()) { Level::rtl() } else { Level::ltr() };
    let (levels, runs) = ParagraphBidiInfo::new(&drawn, Some(level)).visual_runs(0..drawn.len());
    let mut text = String::with_capacity(drawn.len());
    for run in runs {
        if levels[run.start].is_ltr() {
            text.push_str(&drawn[run]);
            continue;
        }
        for character in drawn[run].chars().rev() {
            match character {
                // These stand for a letter's shape at the start, middle or end of a word.
                '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => text.extend(character.nfkc()),
                _ => text.push(mirrored(character)),
            }
        }
    }
    text
}

fn mirrored(character: char) -> char {
    match character {
        '(' => ')',
        ')' => '(',
        '[' => ']',
        ']' => '[',
        other => other,
    }
}
