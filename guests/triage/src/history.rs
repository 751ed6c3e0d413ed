//! Parts what a sender wrote this time from what they quote.

use crate::phrases::{
    BANNERS, DATE_LABELS, FROM_LABELS, SENT_LABELS, TO_LABELS, has_any, labelled,
};

/// Returns the new text and the quoted text. If `is_forward` and the sender added nothing, the first quoted
/// mail is the new text.
pub(crate) fn split(text: &str, is_forward: bool) -> (String, String) {
    // Growing by doubling would take twice the memory for a large file, which is all new text.
    let (mut new, mut earlier) = (String::with_capacity(text.len()), String::new());
    let (mut in_history, mut may_open_one, mut rest) = (false, is_forward, text);
    for line in text.split_inclusive('\n') {
        rest = &rest[line.len()..];
        let is_banner = line.starts_with("---") && has_any(&line.to_lowercase(), BANNERS);
        if !in_history && (is_banner || opens_headers(line, rest)) {
            in_history = !may_open_one || new.contains(char::is_alphanumeric);
            may_open_one &= is_banner;
            if is_banner {
                continue;
            }
        }
        if in_history || line.starts_with('>') { &mut earlier } else { &mut new }.push_str(line);
    }
    (new, earlier)
}

/// Outlook quotes with a block of headers and no mark on the lines.
fn opens_headers(line: &str, rest: &str) -> bool {
    let is = |labels: &[&str], line: &str| {
        labelled(line).is_some_and(|(label, _)| labels.contains(&&*label))
    };
    let follows = |labels| rest.lines().take(3).any(|line| is(labels, line));
    // A contact form has a sender and a date too, but no recipient.
    is(FROM_LABELS, line) && (follows(SENT_LABELS) || (follows(DATE_LABELS) && follows(TO_LABELS)))
}
