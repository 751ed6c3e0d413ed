//! Formats values for the lock file, so that they are readable and hold no secrets.

use std::fmt::Write;

use lazaret_core::Schema;
use lazaret_core::rule::{Otherwise, Rule};
use lazaret_core::text::is_terminal_control;
use lazaret_engine::Sha;
use serde::Serialize;
use serde_json::{Value, json};

/// Returns `None` for an empty list. Use it where empty and unset mean the same.
pub fn unless_empty(list: &impl Serialize) -> Option<Value> {
    Some(json!(list)).filter(|list| *list != json!([]))
}

/// A tool's rules or an agent's checks, if there are any.
pub fn reviewed_rules(rules: &[Rule]) -> Option<Value> {
    let each = |Rule { require, otherwise, message }: &Rule| {
        json!({
            "require": readable(require.source()), "message": message.as_deref().map(readable),
            "otherwise": (*otherwise == Otherwise::Ask).then_some(otherwise),
        })
    };
    unless_empty(&Vec::from_iter(rules.iter().map(each)))
}

/// TOML has no null, so a schema is kept as the text of its JSON.
pub fn schema_text(schema: &Option<Schema>) -> Option<String> {
    schema.as_ref().map(|schema| readable(&format!("{:#}", schema.as_json())))
}

/// Escapes characters that are invisible or reorder text in a diff, in a way that keeps JSON valid.
pub fn readable(text: &str) -> String {
    let is_hidden = |character: char| {
        is_terminal_control(character) && !matches!(character, '\n' | '\t')
            || matches!(character, '\u{ad}' | '\u{34f}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{206f}'
                | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
    };
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_hidden(character) {
            character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Strips a URL's credentials and query, which may hold a key, and then appends the full URL's digest.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let place = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
    match format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default()) {
        plain if plain == url => plain,
        plain => format!("{plain} (in full, sha256:{})", Sha::of(&[url.as_bytes()])),
    }
}
