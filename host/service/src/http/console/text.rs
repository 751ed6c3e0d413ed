//! Puts text, values and times on a page. A stranger's words go through [`theirs`], and so always look different.

use std::time::SystemTime;

use lazaret::front::unix_ms;
use lazaret::review::readable;
use lazaret_core::text::counted;
use maud::{Markup, html};
use serde_json::Value;

use crate::wording;

/// Each status, with the class and the words of its badge.
pub(super) const STATUSES: [(&str, &str, &str); 8] = [
    ("answered", "good", "Answered"),
    ("suspended", "waits", "Waiting"),
    ("outcome_unknown", "bad", "Write in doubt"),
    ("failed", "bad", "Failed"),
    ("halted", "bad", "Halted"),
    ("blocked", "bad", "Blocked"),
    ("cancelled", "quiet", "Cancelled"),
    ("unfinished", "quiet", "Under way"),
];

/// Text that a customer, a tool or an agent wrote. Invisible characters are spelt out, and the text cannot
/// change the direction of ours around it.
pub(super) fn theirs(text: &str) -> Markup {
    html! { bdi.theirs { (readable(text)) } }
}

/// Like [`theirs`], cut to a length that suits a list.
pub(super) fn theirs_briefly(text: &str) -> Markup {
    let words = Vec::from_iter(text.split_whitespace().take(50)).join(" ");
    match words.char_indices().nth(90) {
        Some((end, _)) => theirs(&format!("{}…", &words[..end])),
        None => theirs(&words),
    }
}

/// A string as it is, and any other value as JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// The name of an argument or a field. An open schema lets an agent choose it.
pub(super) fn name(name: &str) -> Markup {
    let is_a_word =
        name.len() <= 32 && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_a_word {
        html! { code { (name) } }
    } else {
        theirs(name)
    }
}

/// An object's members on one line.
pub(super) fn members(value: &Value) -> Markup {
    match value.as_object().filter(|all| !all.is_empty()) {
        Some(all) => html! {
            span.members {
                @for (key, member) in all.iter().take(8) { span { (name(key)) " " (theirs_briefly(&plain(member))) } " " }
                @if all.len() > 8 { "and " (all.len() - 8) " more" }
            }
        },
        None => theirs_briefly(&plain(value)),
    }
}

/// A message of the host's. The one thing of a stranger's that these hold is a document's name, which
/// stands between "(`" and "`)".
pub(super) fn message(text: &str) -> Markup {
    let ours = |text: &str| {
        html! {
            @for (index, piece) in readable(text).split('`').enumerate() {
                @if index % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        }
    };
    let named =
        text.split_once("(`").and_then(|(before, rest)| Some((before, rest.rsplit_once("`)")?)));
    match named {
        Some((before, (name, after))) => {
            html! { (ours(before)) "(" (theirs(name)) ")" (ours(after)) }
        }
        None => ours(text),
    }
}

/// The host's messages begin in lower case and have no full stop. A name at the start is left as it is.
pub(super) fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    let first = String::from_iter(characters.next().into_iter().flat_map(char::to_uppercase));
    format!("{first}{}.", characters.as_str().trim_end_matches('.'))
}

/// Such as "3 minutes".
pub(super) fn span(milliseconds: u64) -> String {
    match milliseconds / 1_000 {
        seconds @ ..60 => counted(seconds, "second"),
        seconds @ ..7_200 => counted(seconds / 60, "minute"),
        seconds @ ..172_800 => counted(seconds / 3_600, "hour"),
        seconds => counted(seconds / 86_400, "day"),
    }
}

pub(super) fn now() -> u64 {
    unix_ms(SystemTime::now())
}

pub(super) fn ago(moment: u64) -> Markup {
    let age = now().saturating_sub(moment);
    html! { span title=(wording::time(moment)) { @if age < 2_000 { "just now" } @else { (span(age)) " ago" } } }
}

pub(super) fn status(status: &str, code: Option<&str>) -> Markup {
    let known = STATUSES.into_iter().find(|it| it.0 == status);
    let (tone, words) = known.map_or(("bad", "Failed"), |(_, tone, words)| (tone, words));
    html! {
        span.badge.(tone) { (words) }
        @if let Some(code) = code.filter(|code| *code != status) { " " (name(code)) }
    }
}

/// A query string of the pairs that have a value.
pub(super) fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let pairs = pairs
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
