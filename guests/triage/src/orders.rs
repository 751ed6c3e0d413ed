//! Order references.

use crate::amounts;

#[rustfmt::skip]
const CUES: [&str; 16] = [
    "order", "orders", "invoice", "invoices", "receipt", "ticket", "case", "rma", "ref", "reference", "booking",
    "bestellung", "bestellnummer", "rechnung", "commande", "pedido",
];
/// Words that may stand between a cue and its reference, or between two references.
const FILLERS: [&str; 11] = ["", "no", "nr", "n", "n°", "nº", "number", "id", "is", "was", "and"];
/// Prefixes of standards, which look like references.
const STANDARDS: [&str; 6] = ["ISO", "RFC", "CVE", "IEC", "DIN", "IEEE"];

/// A reference follows a cue such as "order", or looks like `#55107` or `INV-3307`.
pub(crate) fn find(text: &str) -> impl Iterator<Item = String> {
    let is_one_of =
        |word: &str, known: &[&str]| known.iter().any(|known| word.eq_ignore_ascii_case(known));
    let mut after_cue = false;
    let mut pieces =
        text.split(|character: char| character.is_whitespace() || "：:,;()[]".contains(character));
    let with_followers = std::iter::from_fn(move || Some((pieces.next()?, pieces.clone().take(2))));
    with_followers.filter_map(move |(piece, followers)| {
        let (cue, rest) = piece.split_once('#').unwrap_or(("", piece));
        let word = rest.trim_matches(|character: char| !character.is_alphanumeric());
        let is_marked =
            after_cue || (rest.len() < piece.len() && (cue.is_empty() || is_one_of(cue, &CUES)));
        let is_money = || {
            let phrase = followers.fold(piece.to_owned(), |phrase, next| phrase + " " + next);
            amounts::find(&phrase).next().is_some_and(|amount| amount.value == word)
        };
        let is_reference =
            (is_marked && could_be_reference(word) && !is_money()) || has_prefix(word);
        after_cue = is_one_of(word, &CUES)
            || (after_cue
                && ((is_reference && !piece.ends_with('.')) || is_one_of(word, &FILLERS)));
        is_reference.then(|| word.to_owned())
    })
}

fn could_be_reference(word: &str) -> bool {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_/".contains(&byte));
    let lengths: Vec<_> = word
        .split(['-', '/'])
        .map(|group| group.bytes().all(|byte| byte.is_ascii_digit()).then_some(group.len()))
        .collect();
    let is_date = matches!(
        lengths[..],
        [Some(4), Some(1..=2), Some(1..=2)] | [Some(1..=2), Some(1..=2), Some(2 | 4)]
    );
    is_plain && !is_date && word.len() <= 40 && word.bytes().filter(u8::is_ascii_digit).count() >= 3
}

fn has_prefix(word: &str) -> bool {
    word.split_once('-').is_some_and(|(prefix, number)| {
        let is_prefix =
            (1..=5).contains(&prefix.len()) && prefix.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_number =
            number.len() >= 4 && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        is_prefix && is_number && !STANDARDS.contains(&prefix) && could_be_reference(word)
    })
}
