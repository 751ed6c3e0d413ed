//! Helpers for the text of messages.

use std::fmt::{self, Write};

/// Displays text on one line, escaping every character that could control a terminal.
#[derive(Debug, Clone, Copy)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match is_terminal_control(character) {
            true => write!(f, "{}", character.escape_default()),
            false => f.write_char(character),
        })
    }
}

/// Whether a character moves the cursor, starts a command, breaks a line or reorders its neighbours.
pub fn is_terminal_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes untrusted text safe to quote in a message: escapes it and cuts it to 160 characters.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(160).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{}…", Escaped(start)),
        None => Escaped(text).to_string(),
    }
}

/// Names for a message, each in backticks, or "none".
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

pub(crate) fn with_commas(number: u64) -> String {
    match number / 1_000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1_000),
    }
}

/// A count with its noun, such as "1 run" or "1,200 runs".
pub fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", with_commas(count), if count == 1 { "" } else { "s" })
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let scored =
        known.into_iter().map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "; did you mean `x`?", or nothing when no known word is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

/// Whether `name` is a valid name for an agent, a model, a tool or a folder.
pub fn is_name(name: &str) -> bool {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(allowed)
}

/// Describes the rule that [`is_name`] checks, for error messages.
pub const NAME_RULE: &str = "a name is 1 to 64 letters, digits, `-`, `_` or `.`";

/// Word processors put these in place of a plain hyphen or minus.
pub(crate) const HYPHENS: [char; 5] = ['-', '\u{2010}', '\u{2011}', '–', '−'];

/// Between digits, these spaces only ever separate the groups of one number.
pub(crate) const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{202f}', '\u{2009}'];

/// Whether a character is a letter, a digit or an accent, in a script that puts spaces between words.
pub(crate) fn is_word_character(character: char) -> bool {
    let is_unspaced = matches!(character, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..='\u{faff}');
    character.is_alphanumeric() && !is_unspaced || matches!(character, '\u{300}'..='\u{36f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_steers_a_terminal_and_nothing_else() {
        let hostile = "a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}b";
        assert_eq!(Escaped(hostile).to_string(), r"a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}b");
        assert_eq!(Escaped("Größe 'x' \\ 배송 🎉").to_string(), "Größe 'x' \\ 배송 🎉");
    }

    #[test]
    fn an_excerpt_is_cut_between_characters() {
        assert_eq!(excerpt(&"é".repeat(500)), format!("{}…", "é".repeat(160)));
    }

    #[test]
    fn suggests_only_a_near_word() {
        assert_eq!(nearest("memroy", ["fuel", "memory"]), Some("memory"));
        assert_eq!(nearest("zebra", ["fuel", "timeout"]), None);
    }
}
