//! Marks struck-out text as Markdown does: `Pets are ~~not~~ allowed`.

const MARK: &str = "~~";

/// Remembers where the last mark was closed, so that neighbouring pieces share one pair of marks.
#[derive(Default)]
pub struct Strikes {
    closed_at: Option<usize>,
}

impl Strikes {
    /// Adds a piece of struck-out text to `text`. Spaces at its ends stay outside the marks.
    pub fn push(&mut self, text: &mut String, piece: &str) {
        let (indent, words) = piece.split_at(piece.len() - piece.trim_start().len());
        let (words, trailing) = words.split_at(words.trim_end().len());
        text.push_str(indent);
        if words.is_empty() {
            return;
        }
        let is_just_before = |end: &usize| {
            text.get(..*end).is_some_and(|before| before.ends_with(MARK))
                && text[*end..].bytes().all(|byte| byte == b' ')
        };
        match self.closed_at.filter(is_just_before) {
            Some(end) => text.replace_range(end - MARK.len()..end, ""),
            None => text.push_str(MARK),
        }
        text.extend([words, MARK]);
        self.closed_at = Some(text.len());
        text.push_str(trailing);
    }
}
