//! Python's names.

use std::collections::BTreeSet;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// The name of the function for a tool or an agent: `find-order` is `find_order`, and `import` is `import_`.
pub fn python_name(name: &str) -> String {
    let name = name.replace('-', "_");
    match () {
        () if KEYWORDS.split(' ').any(|keyword| keyword == name) => format!("{name}_"),
        () if name.starts_with(|first: char| first.is_ascii_digit()) => format!("_{name}"),
        () => name,
    }
}

pub(super) fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_in_a_name) && python_name(name) == name
}

fn is_in_a_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The words in a plan's code. Comments, attributes and strings are left out, except for f-strings, which can
/// hold code.
pub fn names_in(source: &str) -> BTreeSet<String> {
    let (mut names, mut rest, mut previous) = (BTreeSet::new(), source, "");
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '"' | '\'' => length_of_string(rest),
            _ if is_in_a_name(first) => rest.find(|it| !is_in_a_name(it)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        let is_formatted = ["f", "fr", "rf"].iter().any(|it| previous.eq_ignore_ascii_case(it));
        if is_in_a_name(first) && previous != "." || is_formatted && first != '#' {
            let words = token.split(|it| !is_in_a_name(it)).filter(|word| !word.is_empty());
            names.extend(words.map(str::to_owned));
        }
        (previous, rest) = (token, after);
    }
    names
}

/// The length of the string literal that `text` starts with, or of all of `text` if that is never closed.
fn length_of_string(text: &str) -> usize {
    let quotes = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|it| text.starts_with(it));
    let (quotes, mut is_escaped) = (quotes.unwrap_or_default(), false);
    let end = text.char_indices().skip(quotes.len()).find_map(|(at, character)| {
        let after = text.get(at..)?.strip_prefix(quotes).filter(|_| !is_escaped);
        is_escaped = character == '\\' && !is_escaped;
        after
    });
    text.len().saturating_sub(end.map_or(0, str::len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_in_code() {
        let source = r#"
# pay(it's)
a = orders('refund \' # ', """notify
" """) # wipe
b.items(f"{ask(c)}", '\\', d)"#;
        let names = Vec::from_iter(names_in(source));
        assert_eq!(names, ["a", "ask", "b", "c", "d", "f", "orders"]);
        assert!(names_in("'never closed é").is_empty());
    }

    #[test]
    fn every_name_of_a_tool_becomes_an_identifier() {
        let names = ["find-order", "import", "2fa", "pay"].map(python_name);
        assert_eq!(names, ["find_order", "import_", "_2fa", "pay"]);
        assert!(names.iter().all(|name| is_identifier(name)));
    }
}
