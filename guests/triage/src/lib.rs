//! The built-in `triage` agent. It is rules, with no model and no imports.

mod amounts;
mod keywords;
mod kind;
mod orders;
mod rules;

use lazaret_guest::{Document, Failure, agent};
use schemars::JsonSchema;
use serde::Serialize;

use crate::amounts::Amount;
use crate::keywords::Words;
use crate::kind::Kind;
use crate::rules::{Rules, Urgency};

/// The most order references, and the most amounts, that one result lists.
const MAX_LISTED: usize = 100;

#[derive(Serialize, JsonSchema)]
struct Triage {
    kind: Kind,
    /// The topic whose keywords matched best, or `other`.
    topic: String,
    urgency: Urgency,
    /// The keywords that decided the topic and the urgency.
    keywords: Vec<String>,
    /// Order, invoice and ticket references, in the order of their first mention.
    orders: Vec<String>,
    amounts: Vec<Amount>,
    /// Whether there were more references or amounts than are listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

/// Sorts mail by rules: its kind, topic and urgency, and the orders and amounts that it names.
#[agent]
fn triage(rules: Rules, mail: Document) -> Result<Triage, Failure> {
    let kind = Kind::of(&mail);
    let subject = mail.subject.as_deref().unwrap_or_default();
    let (new_text, earlier_text) = split_history(&mail.text);
    let mut texts = vec![subject, &new_text, &earlier_text];
    attached_texts(&mail, &mut texts);

    let rules = rules.or_defaults();
    let new = Words::of(subject, &[&new_text]);
    // A bare "see below" or "any news?" takes its topic from what it forwards or answers.
    let topic = rules.topic(&new).or_else(|| rules.topic(&Words::of("", &texts[2..])));
    let (topic, mut keywords) = topic.unwrap_or(("other", Vec::new()));
    let (urgency, reasons) = if kind.is_from_a_person() {
        rules.urgency(&new, &mail)
    } else {
        (Urgency::Low, Vec::new())
    };
    keywords.extend(reasons);

    let mut orders = distinct(texts.iter().flat_map(|text| orders::find(text)));
    let mut amounts = distinct(texts.iter().flat_map(|text| amounts::find(text)));
    let more = orders.len().max(amounts.len()) > MAX_LISTED;
    orders.truncate(MAX_LISTED);
    amounts.truncate(MAX_LISTED);
    Ok(Triage {
        kind,
        topic: topic.to_owned(),
        urgency,
        keywords: distinct(keywords.into_iter().map(str::to_owned)),
        orders,
        amounts,
        more,
    })
}

/// What the sender wrote this time, and what they quote.
fn split_history(text: &str) -> (String, String) {
    let (mut new, mut earlier, mut in_history) = (String::new(), String::new(), false);
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let is_banner = line.starts_with("---")
            && ["Original Message", "Forwarded message"].iter().any(|banner| line.contains(banner));
        // Outlook quotes with a block of headers and no mark on the lines.
        let opens_headers = line.starts_with("From: ")
            && lines
                .peek()
                .is_some_and(|next| next.starts_with("Sent: ") || next.starts_with("Date: "));
        in_history |= is_banner || opens_headers;
        if in_history || line.starts_with('>') { &mut earlier } else { &mut new }.push_str(line);
    }
    (new, earlier)
}

fn attached_texts<'a>(document: &'a Document, texts: &mut Vec<&'a str>) {
    for attachment in &document.attachments {
        texts.extend(attachment.content.subject.as_deref());
        texts.push(&attachment.content.text);
        attached_texts(&attachment.content, texts);
    }
}

/// In order of first mention, and one past the limit, to show that it was passed.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if kept.len() > MAX_LISTED {
            break;
        }
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

#[cfg(test)]
mod tests;
