//! The keyword rules for topic and urgency.

use std::borrow::Cow;
use std::collections::BTreeSet;

use lazaret_guest::Document;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::keywords::Words;

#[rustfmt::skip]
const TOPICS: [(&str, &[&str]); 7] = [
    ("refund", &["refund", "refunds", "refunded", "money back", "reimburse", "reimbursement", "chargeback"]),
    ("cancellation", &["cancel", "cancelled", "canceled", "cancellation", "terminate", "unsubscribe me"]),
    ("return", &["return", "returning", "exchange", "wrong size", "wrong item", "send it back", "replacement", "damaged", "broken", "faulty", "leaks"]),
    ("billing", &["invoice", "invoices", "charged", "charge", "overcharged", "payment", "billing", "billed", "receipt", "vat", "declined"]),
    ("shipping", &["delivery", "delivered", "shipping", "shipped", "shipment", "tracking", "parcel", "package", "courier", "not arrived", "hasn't arrived", "where is my order"]),
    ("account", &["password", "log in", "login", "sign in", "locked out", "my account", "two factor", "username"]),
    ("technical", &["error", "bug", "crash", "crashes", "not working", "doesn't work", "does not work", "outage", "install"]),
];
#[rustfmt::skip]
const URGENT: &[&str] = &[
    "urgent", "urgently", "asap", "as soon as possible", "immediately", "right away", "emergency", "critical",
    "fraud", "unauthorised", "unauthorized", "chargeback", "lawyer", "legal action", "final notice",
];
const CALM: &[&str] = &[
    "not urgent",
    "isn't urgent",
    "nothing urgent",
    "non urgent",
    "no rush",
    "no hurry",
    "low priority",
    "when you get a chance",
];

/// Each key that is given replaces the built-in rules of that name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    /// The first of those that match best wins.
    topics: Option<Vec<Topic>>,
    /// Keywords that make the urgency high.
    urgent: Option<Keywords>,
    /// Keywords that make it low. An urgent keyword inside one of them does not count.
    calm: Option<Keywords>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Topic {
    #[schemars(length(min = 1))]
    name: Cow<'static, str>,
    keywords: Keywords,
}

/// Whole words or phrases, in any case.
#[derive(Deserialize, JsonSchema)]
struct Keywords(#[schemars(inner(length(min = 1)))] Vec<Cow<'static, str>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Urgency {
    Low,
    Normal,
    High,
}

pub(crate) struct InForce {
    topics: Vec<Topic>,
    urgent: Keywords,
    calm: Keywords,
}

impl Rules {
    pub(crate) fn or_defaults(self) -> InForce {
        let topics = || {
            TOPICS
                .map(|(name, keywords)| Topic {
                    name: name.into(),
                    keywords: Keywords::of(keywords),
                })
                .into()
        };
        InForce {
            topics: self.topics.unwrap_or_else(topics),
            urgent: self.urgent.unwrap_or_else(|| Keywords::of(URGENT)),
            calm: self.calm.unwrap_or_else(|| Keywords::of(CALM)),
        }
    }
}

impl Keywords {
    fn of(keywords: &[&'static str]) -> Self {
        Self(keywords.iter().copied().map(Cow::Borrowed).collect())
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(AsRef::as_ref)
    }
}

impl InForce {
    pub(crate) fn words_of(&self, subject: &str, texts: &[&str]) -> Words {
        let lists =
            self.topics.iter().map(|topic| &topic.keywords).chain([&self.urgent, &self.calm]);
        Words::of(lists.flat_map(Keywords::iter), subject, texts)
    }

    /// The best topic, with its keywords that matched.
    pub(crate) fn topic(&self, words: &Words) -> Option<(&str, Vec<&str>)> {
        let scored = self.topics.iter().map(|topic| {
            let matches = topic
                .keywords
                .iter()
                .map(|keyword| (words.weight(keyword), keyword))
                .filter(|(weight, _)| *weight > 0);
            let (weights, keywords): (Vec<_>, Vec<_>) = matches.unzip();
            (weights.into_iter().sum::<usize>(), topic.name.as_ref(), keywords)
        });
        let (_, name, keywords) =
            scored.filter(|(score, ..)| *score > 0).rev().max_by_key(|(score, ..)| *score)?;
        Some((name, keywords))
    }

    /// The urgency, with the keywords that decided it.
    pub(crate) fn urgency(&self, words: &Words, mail: &Document) -> (Urgency, Vec<&str>) {
        let calmed: BTreeSet<usize> =
            self.calm.iter().flat_map(|keyword| words.find(keyword)).flatten().collect();
        let is_meant = |keyword: &&str| {
            words.find(keyword).any(|mut found| !found.any(|place| calmed.contains(&place)))
        };
        let urgent: Vec<_> = self.urgent.iter().filter(is_meant).collect();
        let header = |name: &str| {
            mail.headers.get(name).map(|value| value.to_lowercase()).unwrap_or_default()
        };
        if !urgent.is_empty()
            || header("importance") == "high"
            || header("x-priority").starts_with(['1', '2'])
        {
            return (Urgency::High, urgent);
        }
        let calm: Vec<_> = self.calm.iter().filter(|keyword| words.weight(keyword) > 0).collect();
        (if calm.is_empty() { Urgency::Normal } else { Urgency::Low }, calm)
    }
}
