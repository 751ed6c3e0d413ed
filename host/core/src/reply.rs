//! Decides whether a mail may be answered, and where the answer goes. No agent has a say in either.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::quota::{Period, Quota};
use crate::rule::{Expression, Facts, Uses};
use crate::sender::{Mail, is_message_id};

/// A longer `References` keeps its first id and its latest ones, as mail programs do.
const MAX_REFERENCES: usize = 20;
const MAX_SUBJECT: usize = 200;

/// A mail that has any of these headers was sent by a list, an out-of-office program or a mail server.
const MACHINE_HEADERS: [&str; 6] = [
    "list-id",
    "list-post",
    "list-unsubscribe",
    "x-autoreply",
    "x-autorespond",
    "x-failed-recipients",
];

/// A mail is also from a machine if one of these headers has one of its words.
const MACHINE_WORDS: [(&str, &[&str]); 5] = [
    ("content-type", &["multipart/report"]),
    ("precedence", &["auto_reply", "bulk", "junk", "list"]),
    ("return-path", &["<>", "< >", "<mailer-daemon"]),
    ("x-apple-action", &["vacation"]),
    // Exchange adds the other values to a person's mail that passes through a distribution group.
    ("x-auto-response-suppress", &["all"]),
];

/// The operator's rules for one tool that replies to mail.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReplyRules {
    /// The mailbox that the reply is from.
    pub mailbox: String,
    /// Whether the reply is left in Drafts, and not sent.
    pub is_draft: bool,
    /// Whether a sender who is not verified gets a reply too.
    pub allows_unverified: bool,
    /// The senders, in lower case, whose mail is answered at its Reply-To address.
    pub contact_forms: BTreeSet<String>,
}

/// Who gets a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recipient {
    /// The sender, who passed DMARC.
    Verified,
    /// The address in From, which anyone could have written.
    Unverified,
    /// The address that somebody typed into a contact form.
    ContactForm,
}

/// The headers of a reply. Each value is one line with no control character.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplyHeaders {
    /// The one address that it goes to.
    pub to: String,
    /// Why it goes there.
    pub recipient: Recipient,
    /// The mail's subject, after `Re:`.
    pub subject: String,
    /// The id of the mail that it answers.
    pub in_reply_to: Option<String>,
    /// The ids of the thread, oldest first.
    pub references: Vec<String>,
}

/// What the host knows of the mail that is to be answered.
#[derive(Debug)]
pub struct Incoming<'a> {
    /// Its headers.
    pub mail: &'a Mail,
    /// `Ok` if its sender is verified, and otherwise the reason why not.
    pub verification: Result<(), &'static str>,
    /// Whether it was fetched from a mailbox. Whoever uploads a file can write any address in it.
    pub is_from_a_mailbox: bool,
}

impl ReplyRules {
    /// The reply's headers, or the reason why there can be no reply. `own` are the operator's addresses.
    pub fn reply_to<'a>(
        &self,
        Incoming { mail, verification, is_from_a_mailbox }: Incoming<'_>,
        own: impl IntoIterator<Item = &'a str>,
    ) -> Result<ReplyHeaders, String> {
        let claimed = mail.claimed_sender().filter(|_| is_from_a_mailbox);
        let (to, recipient) = match (claimed, verification) {
            (Some(form), _) if self.contact_forms.contains(&form.to_lowercase()) => {
                let only =
                    if let [only] = &mail.reply_to[..] { only.address.as_deref() } else { None };
                (
                    only.ok_or(
                        "the contact form's mail does not have exactly one Reply-To address",
                    )?,
                    Recipient::ContactForm,
                )
            }
            (_, Ok(())) => (mail.only_sender().unwrap_or_default(), Recipient::Verified),
            (Some(claimed), Err(_)) if self.allows_unverified => (claimed, Recipient::Unverified),
            (_, Err(cause)) => return Err(format!("there is no verified sender: {cause}")),
        };
        if !is_plain_address(to) {
            return Err("the address to answer is not a plain mail address".to_owned());
        }
        if own.into_iter().any(|own| without_tag(own) == without_tag(to)) {
            return Err("the mail is from one of the desk's own addresses".to_owned());
        }
        if let Some(header) = machine_header(mail, recipient) {
            return Err(format!("the mail is from a machine or a list, by its `{header}` header"));
        }
        if is_machine_address(to) {
            return Err("the mail is from a machine or a list, by its address".to_owned());
        }
        let in_reply_to = mail.message_id.clone().filter(|id| is_message_id(id));
        let mut references = Vec::from_iter(
            mail.earlier_ids().into_iter().map(str::to_owned).chain(in_reply_to.clone()),
        );
        if let Some(excess) = references.len().checked_sub(MAX_REFERENCES) {
            references.drain(1..=excess);
        }
        Ok(ReplyHeaders {
            to: to.to_owned(),
            recipient,
            subject: subject_after(mail),
            in_reply_to,
            references,
        })
    }

    /// The quota that caps the replies to one address in one day.
    pub fn daily_cap(replies: u32) -> Quota {
        Quota {
            per: Some(Arc::new(RecipientKey)),
            sum: None,
            maximum: replies.into(),
            every: Some(Period::Day),
        }
    }
}

/// Whether `address` is `name@domain`, with nothing that could end it or add another.
pub fn is_plain_address(address: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.contains(|it: char| {
                it.is_control() || it.is_whitespace() || "@<>()[],;:\"\\".contains(it)
            })
    };
    address.len() <= 254
        && address
            .split_once('@')
            .is_some_and(|(name, domain)| name.split('.').all(is_plain) && is_plain(domain))
}

/// `Ana+shop@example.com` is delivered to `ana@example.com`.
fn without_tag(address: &str) -> String {
    let (name, domain) = address.split_once('@').unwrap_or((address, ""));
    format!("{}@{}", name.split('+').next().unwrap_or(name), domain.trim_end_matches('.'))
        .to_lowercase()
}

/// The header which shows that a machine sent the mail, if one does.
fn machine_header(mail: &Mail, recipient: Recipient) -> Option<&'static str> {
    let header = |name: &str| mail.headers.get(name).map(|value| value.to_lowercase());
    let is_automatic =
        header("auto-submitted").is_some_and(|value| match value.split([' ', ';', '(']).next() {
            Some("no") => false,
            // A contact form may rightly say so of itself.
            Some("auto-generated") => recipient != Recipient::ContactForm,
            _ => true,
        });
    let has_word = |(name, words): &&(&str, &[&str])| {
        header(name).is_some_and(|value| words.iter().any(|word| value.contains(word)))
    };
    is_automatic
        .then_some("auto-submitted")
        .or_else(|| MACHINE_HEADERS.into_iter().find(|name| mail.headers.contains_key(*name)))
        .or_else(|| MACHINE_WORDS.iter().find(has_word).map(|(name, _)| *name))
}

fn is_machine_address(address: &str) -> bool {
    let address = without_tag(address);
    let name = address.split('@').next().unwrap_or_default();
    let words = Vec::from_iter(name.split(['-', '_', '.']));
    // Without its dot, `bruno.reply` would have "noreply" in it.
    let says_no_reply = |(start, word): (usize, &&str)| {
        let rest = String::from_iter(words.iter().skip(start).copied());
        ["noreply", "donotreply"].iter().any(|it| word.contains(it) || rest.starts_with(it))
    };
    words.iter().enumerate().any(says_no_reply)
        || ["mailerdaemon", "postmaster", "bounce", "bounces"].contains(&&*words.concat())
        || name.starts_with("owner-")
        || name.ends_with("-request")
        || name.ends_with("-bounces")
}

fn subject_after(mail: &Mail) -> String {
    let words = mail
        .subject
        .as_deref()
        .unwrap_or_default()
        .split(|it: char| it.is_whitespace() || it.is_control());
    let subject = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    let has_prefix = subject.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
    let prefix = if has_prefix { "" } else { "Re: " };
    String::from_iter(prefix.chars().chain(subject.chars().take(MAX_SUBJECT))).trim_end().to_owned()
}

#[derive(Debug)]
struct RecipientKey;

impl Expression for RecipientKey {
    fn source(&self) -> &str {
        "recipient"
    }

    fn uses(&self) -> &Uses {
        static USES: LazyLock<Uses> = LazyLock::new(|| Uses { sender: true, ..Uses::default() });
        &USES
    }

    fn evaluate(&self, _: &Value, facts: &Facts) -> Result<Value, String> {
        facts
            .recipient
            .as_deref()
            .map(|to| without_tag(to).into())
            .ok_or_else(|| "there is no recipient".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply_to(address: &str, mut mail: Value) -> Result<ReplyHeaders, String> {
        (mail["kind"], mail["from"]) = (json!("mail"), json!({"address": address}));
        let mail = Mail::from_json(&mail.to_string()).unwrap();
        let rules = ReplyRules {
            mailbox: String::new(),
            is_draft: false,
            allows_unverified: false,
            contact_forms: BTreeSet::new(),
        };
        rules.reply_to(
            Incoming { mail: &mail, verification: Ok(()), is_from_a_mailbox: true },
            ["help@shop.example"],
        )
    }

    #[test]
    fn only_a_persons_plain_address_is_answered() {
        let is_answered = |address| reply_to(address, json!({})).is_ok();
        assert!(
            [
                "ana@example.com",
                "o'neil+x@example.com",
                "owner@example.com",
                "bruno.reply@example.com"
            ]
            .into_iter()
            .all(is_answered)
        );
        let others = [
            "a@example.com, b@example.com",
            "a@example.com\r\nBcc: b",
            "\"a b\"@example.com",
            "a@b@example.com",
            "ana",
            "HELP+1@Shop.Example.",
            "MAILER-DAEMON@example.com",
            "do_not_reply@example.com",
            "shop.no-reply@example.com",
            "shopnoreply@example.com",
            "a..b.@example.com",
            "news-bounces+ana@example.com",
        ];
        assert_eq!(others.into_iter().find(|it| is_answered(it)), None);
    }

    #[test]
    fn a_header_tells_a_machine_from_a_person() {
        for (name, value, is_answered) in [
            ("auto-submitted", "No (a person)", true),
            ("auto-submitted", "auto-generated", false),
            ("precedence", "first-class", true),
            ("precedence", "Bulk", false),
            ("x-auto-response-suppress", "DR, RN, NRN, OOF, AutoReply", true),
            ("x-auto-response-suppress", "All", false),
            ("content-type", "multipart/report; report-type=delivery-status", false),
        ] {
            assert_eq!(
                reply_to("ana@example.com", json!({"headers": {name: value}})).is_ok(),
                is_answered,
                "{name}: {value}"
            );
        }
    }

    #[test]
    fn a_long_thread_keeps_its_first_id_and_its_latest_ones() {
        let ids = Vec::from_iter((0..30).map(|number| format!("{number}@x")));
        let mail = json!({"references": ids, "message_id": "new@x", "subject": "RE:  a\r\n b"});
        let ReplyHeaders { subject, references, .. } = reply_to("ana@example.com", mail).unwrap();
        assert_eq!((&*subject, references.len()), ("RE: a b", MAX_REFERENCES));
        assert_eq!([&references[0], &references[1], &references[19]], ["0@x", "12@x", "new@x"]);
    }
}
