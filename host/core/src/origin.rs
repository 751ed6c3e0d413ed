//! Where the value of an argument may come from: the operator's input, or a place in a tool's results.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::rule::Facts;
use crate::text::{HYPHENS, NO_BREAK_SPACES, excerpt, is_name, is_word_character};

/// These marks can be inside an address, a path or a reference.
const JOINERS: &str = ".-_@+/:=&?#%~\\'’\u{2010}\u{2011}";

/// One entry of a bound's `from`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) enum Origin {
    Input,
    /// `pointer` is a JSON pointer, in which `*` stands for any index.
    Tool {
        name: String,
        pointer: String,
    },
}

/// Whether each of `items` comes from one of `origins`.
pub(crate) fn all_come_from(items: &[&Value], origins: &[Origin], facts: &Facts) -> bool {
    let mut missing: HashSet<_> = items.iter().map(|item| json::canonical(item)).collect();
    for origin in origins {
        let Origin::Tool { name, pointer } = origin else { continue };
        let steps = json::pointer_steps(pointer);
        for result in facts.results.get(name).into_iter().flatten() {
            visit(result, &steps, &mut |value| _ = missing.remove(&json::canonical(value)));
        }
    }
    let input = facts.input.as_ref().filter(|_| origins.contains(&Origin::Input));
    // Each value is removed as it is looked for, so one that is repeated costs one search.
    let mut unseen = items.iter().filter(|item| missing.remove(&json::canonical(item)));
    unseen.all(|item| input.is_some_and(|input| spellings(item).iter().any(|it| is_in(input, it))))
}

/// Calls `found` on each value at `steps`. There, a list stands for its items and an object for its keys.
fn visit(value: &Value, steps: &[String], found: &mut impl FnMut(&Value)) {
    match (steps.split_first(), value) {
        (None, Value::Array(items)) => items.iter().for_each(found),
        (None, Value::Object(members)) => members.keys().for_each(|key| found(&(**key).into())),
        (None, value) => found(value),
        (Some((step, rest)), Value::Array(items)) if step == "*" => {
            items.iter().for_each(|item| visit(item, rest, found))
        }
        (Some((step, rest)), Value::Array(items)) => {
            let item = step.parse().ok().and_then(|index: usize| items.get(index));
            item.into_iter().for_each(|item| visit(item, rest, found))
        }
        (Some((step, rest)), _) => {
            value.get(step).into_iter().for_each(|member| visit(member, rest, found))
        }
    }
}

/// An amount can be written with its cents, as in "98.70" or "10.00".
fn spellings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => vec![text.clone()],
        Value::Number(_) => {
            let plain = json::canonical(value);
            let cents =
                plain.split_once('.').map_or(".00", |(_, it)| if it.len() == 1 { "0" } else { "" });
            vec![format!("{plain}{cents}"), plain]
        }
        _ => Vec::new(),
    }
}

/// Whether `words` stand by themselves in one of the input's values. Its keys do not count.
fn is_in(input: &Value, words: &str) -> bool {
    match input {
        Value::String(text) => text.match_indices(words).any(|(at, _)| {
            let (before, rest) = text.split_at(at);
            !continues_before(before, words)
                && !continues_after(words, rest.split_at(words.len()).1)
        }),
        Value::Number(_) => json::canonical(input) == words,
        Value::Array(items) => items.iter().any(|item| is_in(item, words)),
        Value::Object(members) => members.values().any(|member| is_in(member, words)),
        _ => false,
    }
}

/// Scripts without spaces do not show where a word ends, so a cut between two of their letters is inside one.
fn is_one_word(inside: Option<char>, outside: Option<char>) -> bool {
    let is_unspaced = |it: char| it.is_alphanumeric() && !is_word_character(it);
    outside.is_some_and(is_word_character)
        || inside.is_some_and(is_unspaced) && outside.is_some_and(is_unspaced)
}

fn is_joiner(mark: char) -> bool {
    JOINERS.contains(mark)
}

fn is_group_mark(mark: char) -> bool {
    mark == ',' || NO_BREAK_SPACES.contains(&mark) || HYPHENS.contains(&mark)
}

fn continues_before(before: &str, words: &str) -> bool {
    let is_label = before.strip_suffix(':').is_some_and(|it| it.ends_with(char::is_alphabetic))
        && !words.starts_with('/');
    let is_in_a_number = words.starts_with(char::is_numeric)
        && (before.ends_with(HYPHENS)
            || before.ends_with(['+', '.'])
            || before.strip_suffix(is_group_mark).is_some_and(|it| it.ends_with(char::is_numeric)));
    let outside = before.trim_end_matches(is_joiner).chars().next_back();
    is_in_a_number || !is_label && is_one_word(words.chars().next(), outside)
}

/// A possessive, as in "Ana's", does not make a name longer.
fn continues_after(words: &str, after: &str) -> bool {
    let after = after.strip_prefix("'s").or(after.strip_prefix("’s")).unwrap_or(after);
    let is_in_a_number = words.ends_with(char::is_numeric)
        && after.strip_prefix(is_group_mark).is_some_and(|rest| rest.starts_with(char::is_numeric));
    let outside = after.trim_start_matches(is_joiner).chars().next();
    is_in_a_number || is_one_word(words.chars().next_back(), outside)
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let tool = text.strip_prefix("tool:").map(|it| it.split_once('#').unwrap_or((it, "")));
        match tool {
            None if text == "input" => Ok(Self::Input),
            Some((name, pointer))
                if is_name(name) && (pointer.is_empty() || pointer.starts_with('/')) =>
            {
                Ok(Self::Tool { name: name.to_owned(), pointer: pointer.to_owned() })
            }
            _ => Err(format!(
                "`{}` is no origin; write \"input\", or a place such as \"tool:contacts#/*/email\"",
                excerpt(text)
            )),
        }
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input => f.write_str("input"),
            Self::Tool { name, pointer } if pointer.is_empty() => write!(f, "tool:{name}"),
            Self::Tool { name, pointer } => write!(f, "tool:{name}#{pointer}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    fn is_in_input(value: Value, text: &str) -> bool {
        let facts = Facts { input: Some(json!({"task": text})), ..Facts::default() };
        all_come_from(&[&value], &[Origin::Input], &facts)
    }

    #[test]
    fn a_value_that_stands_alone_in_the_input_passes() {
        for (value, text) in [
            (json!("ana@example.com"), "Write to ana@example.com."),
            (json!("ana@example.com"), "Write to <ana@example.com>, today"),
            (json!("ana@example.com"), "not dana@example.com but to:ana@example.com"),
            (json!("ana@example.com"), "请发给ana@example.com谢谢"),
            (json!("Le Marais Hotel"), "Book 'Le Marais Hotel' for me"),
            (json!("Ana"), "Open Ana's inbox"),
            (json!("www.example.com"), "Is it on www.example.com?"),
            (json!(55107), "Order #55107, please"),
            (json!(12.5), "Pay 12.5."),
            (json!(98.7), "Pay 98.70"),
            (json!(10), "Pay 10.00"),
            (json!("Ana"), "Open Ana’s inbox"),
        ] {
            assert!(is_in_input(value.clone(), text), "{value} in {text}");
        }
    }

    #[test]
    fn part_of_a_longer_word_number_or_address_does_not() {
        for (value, text) in [
            (json!("ana@example.com"), "dana@example.com"),
            (json!("ana@example.com"), "d.ana@example.com"),
            (json!("brien@example.com"), "o'brien@example.com"),
            (json!("ana@example.co"), "ana@example.co.uk"),
            (json!("ana"), "ana's@example.com"),
            (json!("example.com"), "ana@example.com"),
            (json!("example.com"), "https://example.com/a"),
            (json!("example.com"), "example.com:8080"),
            (json!("Jose"), "Jose\u{301}"),
            (json!("山田"), "山田太郎"),
            (json!("INV-2026"), "INV-2026-0042"),
            (json!(250), "1,250"),
            (json!(1), "1,250"),
            (json!(12), "12.50"),
            (json!(250), "1\u{202f}250"),
            (json!(1), "1\u{a0}250"),
            (json!("INV-2026"), "INV-2026\u{2011}0042"),
            (json!("brien@example.com"), "o’brien@example.com"),
            (json!(50), "-50"),
            (json!(""), "anything"),
            (json!(" "), "( )"),
            (json!("task"), "its key does not count"),
            (json!(true), "true"),
        ] {
            assert!(!is_in_input(value.clone(), text), "{value} in {text}");
        }
    }

    #[test]
    fn a_pointer_names_values_items_or_keys() {
        let result = json!({
            "people": [{"email": "ana@example.com", "bio": "eve@example.net"}, {"email": 7}],
            "rooms": ["red", "blue"], "a/b": {"Alpine": 90}, "by_name": {"x": {"id": 1}},
        });
        let results = [("find".to_owned(), vec![Arc::new(result)])].into();
        let facts = Facts { results, ..Facts::default() };
        let passes = |value: Value, origin: &str| {
            all_come_from(&[&value], &[origin.parse().unwrap()], &facts)
        };
        assert!(passes(json!("ana@example.com"), "tool:find#/people/*/email"));
        assert!(passes(json!(7.0), "tool:find#/people/1/email"));
        assert!(passes(json!("blue"), "tool:find#/rooms"));
        assert!(passes(json!("Alpine"), "tool:find#/a~1b"));
        assert!(passes(json!("rooms"), "tool:find"));
        assert!(!passes(json!("eve@example.net"), "tool:find#/people/*/email"));
        assert!(!passes(json!("ana@example.com"), "tool:other#/people/*/email"));
        assert!(!passes(json!("7"), "tool:find#/people/*/email"));
        assert!(!passes(json!(90), "tool:find#/a~1b"));
        assert!(!passes(json!(1), "tool:find#/by_name/*/id"));
    }

    #[test]
    fn a_misspelt_origin_is_refused() {
        for text in ["inputs", "tool:", "find#/id", "tool:find#id", "tool:find/id"] {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
    }
}
