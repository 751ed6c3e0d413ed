//! The built-in `triage` agent. It is rules, with no model and no imports.

mod amounts;
mod history;
mod keywords;
mod kind;
mod message;
mod orders;
mod phrases;
mod report;
mod rules;

use lazaret_guest::{Document, Failure, agent};
use schemars::JsonSchema;
use serde::Serialize;

use crate::amounts::Amount;
use crate::kind::Kind;
use crate::message::Message;
use crate::report::Report;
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
    /// What a mail of the kind `bounce` reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Report>,
}

/// Sorts mail by rules: its kind, topic and urgency, and the orders and amounts that it names.
#[agent]
fn triage(rules: Rules, mail: Document) -> Result<Triage, Failure> {
    let message = Message::new(&mail);
    let report = Report::of(&message);
    let kind = Kind::of(&message, report);
    let subject = mail.subject.as_deref().unwrap_or_default();
    let (new_text, earlier_text) =
        history::split(&mail.text, message.forwarded_subject().is_some());
    let mut texts = vec![subject, &new_text, &earlier_text];
    attached_texts(&mail, &mut texts);

    let rules = rules.or_defaults();
    let new = rules.words_of(subject, &[&new_text]);
    // A bare "see below" or "any news?" takes its topic from what it forwards or answers.
    let topic = rules.topic(&new).or_else(|| rules.topic(&rules.words_of("", &texts[2..])));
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
        report,
    })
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
