//! Parses the headers that say who a mail is from: `Authentication-Results` (RFC 8601) and `From`.
//!
//! A server copies text from the sender into its comments and quoted strings, so a search for
//! `dmarc=pass` would find the sender's own words. The host decides which header to believe.

use std::collections::BTreeSet;

use lazaret_reading::{AuthenticationResults, Verdict};

const METHODS: [&str; 3] = ["dkim", "dmarc", "spf"];

#[derive(PartialEq)]
enum Token {
    Word(String),
    Mark(char),
}

/// Splits a header at white space and at `marks`, and drops its comments. `quoted` is given each character
/// of a quoted string, with its word. Returns `None` if a comment or a quoted string does not end.
fn tokens(header: &str, marks: &str, quoted: fn(&mut String, char)) -> Option<Vec<Token>> {
    let (mut tokens, mut word) = (Vec::new(), String::new());
    let (mut comments, mut is_quoted) = (0_usize, false);
    let mut characters = header.chars().chain([' ']);
    while let Some(character) = characters.next() {
        match character {
            '\\' if is_quoted => quoted(&mut word, characters.next()?),
            '\\' if comments > 0 => _ = characters.next(),
            '"' if comments == 0 => is_quoted = !is_quoted,
            _ if is_quoted => quoted(&mut word, character),
            '(' => comments += 1,
            ')' => comments = comments.checked_sub(1)?,
            _ if comments > 0 => {}
            _ if character.is_whitespace() || marks.contains(character) => {
                tokens.extend((!word.is_empty()).then(|| Token::Word(std::mem::take(&mut word))));
                tokens.extend(marks.contains(character).then_some(Token::Mark(character)));
            }
            _ => word.push(character),
        }
    }
    (comments == 0 && !is_quoted).then_some(tokens)
}

pub(super) fn results(header: &str) -> AuthenticationResults {
    let header = header.to_ascii_lowercase();
    let parsed = tokens(&header, ";=", String::push);
    let is_malformed = parsed.is_none();
    // A malformed header can verify nobody, but a failure in it still counts.
    let plain = || tokens(&header.replace(['(', ')', '"'], " "), ";=", String::push);
    let tokens = parsed.or_else(plain).unwrap_or_default();
    let statements = Vec::from_iter(tokens.split(|token| *token == Token::Mark(';')));
    let server = match statements.first() {
        Some([Token::Word(name), rest @ ..]) if !rest.contains(&Token::Mark('=')) => {
            Some(name.clone())
        }
        _ => None,
    };
    let results = statements.into_iter().filter_map(verdict).collect();
    AuthenticationResults { server, results, is_malformed }
}

fn verdict(statement: &[Token]) -> Option<Verdict> {
    // This is how a server says that it checked nothing.
    if matches!(statement, [Token::Word(word)] if word == "none") {
        return Some(Verdict { method: "none", result: "none".to_owned(), from: None });
    }
    let [Token::Word(method), Token::Mark('='), Token::Word(result), properties @ ..] = statement
    else {
        return None;
    };
    let method = METHODS.into_iter().find(|known| method.split('/').next() == Some(known))?;
    let mut domains = properties.windows(3).filter_map(|property| match property {
        [Token::Word(key), Token::Mark('='), Token::Word(domain)] if key == "header.from" => {
            Some(domain)
        }
        _ => None,
    });
    let from = domains.next().filter(|_| domains.next().is_none()).cloned();
    Some(Verdict { method, result: result.clone(), from })
}

/// Whether a `From` header has more than one address in it. Parsers disagree on which of them counts.
pub(super) fn has_several_addresses(from: &str) -> bool {
    const MARKS: &str = "<>,;:";
    let from = from.to_lowercase();
    let plain = || tokens(&from.replace(['(', ')', '"'], " "), MARKS, |_, _| {});
    let tokens = tokens(&from, MARKS, |_, _| {}).or_else(plain).unwrap_or_default();
    let addresses = tokens.iter().filter_map(|token| match token {
        Token::Word(word)
            if word.contains('@') && !(word.starts_with("=?") && word.ends_with("?=")) =>
        {
            Some(word)
        }
        _ => None,
    });
    BTreeSet::from_iter(addresses).len() > 1
}
