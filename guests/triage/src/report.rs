//! Recognises what a mail system sends about another mail: bounces, delays, receipts and complaints.

use schemars::JsonSchema;
use serde::Serialize;

use crate::message::Message;
use crate::phrases::{BOUNCE_SUBJECTS, BOUNCE_TEXTS, DELAYS, DELIVERIES, has_any};

/// A report's own words come first, and the mail that it returns follows.
const OPENING: usize = 2_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Failed,
    Delayed,
    Delivered,
    Abuse,
}

impl Report {
    pub(crate) fn of(message: &Message<'_>) -> Option<Self> {
        let text = &message.mail.text;
        let opening = || text[..text.floor_char_boundary(OPENING)].to_lowercase();
        let is_failure = |opening: &str| has_any(opening, BOUNCE_TEXTS) || has_smtp_error(opening);
        // A person who forwards or answers a report is asking about it.
        let is_passed_on = message.forwarded_subject().is_some() || message.is_reply();
        let part = |kind: &str| {
            let mut parts = message
                .mail
                .attachments
                .iter()
                .filter(|_| !is_passed_on || message.says("content-type", &[kind]));
            parts.find(|part| {
                part.content_type.starts_with("message/") && part.content_type.ends_with(kind)
            })
        };
        let is_of_kind = |kind| message.says("content-type", &[kind]) || part(kind).is_some();

        let is_complaint = message.subject.starts_with("complaint about message from ");
        if is_of_kind("feedback-report") || is_complaint {
            return Some(Self::Abuse);
        }
        if message.sender.ends_with("@sns.amazonaws.com") {
            return Self::in_amazon_notice(&opening());
        }
        let has_subject = has_any(&message.subject, BOUNCE_SUBJECTS);
        let is_report = match Sender::of(message) {
            _ if is_of_kind("delivery-status") || message.has("x-failed-recipients") => true,
            Sender::MailSystem => true,
            Sender::Postmaster => has_subject || is_failure(&opening()) || returns_a_mail(message),
            Sender::Unanswerable => has_subject || is_failure(&opening()),
            // A shop's or a courier's program writes "delivery failed" too.
            Sender::Program => {
                has_smtp_error(&opening()) || (has_subject && speaks_of_mail(&opening()))
            }
            // A customer may paste a bounce, but starts with words of their own.
            Sender::Person => has_subject && !is_passed_on && starts_as_a_bounce(text),
        };
        let stated = || Self::in_status(&part("delivery-status")?.content.text);
        let says = |phrases| has_any(&message.subject, phrases) || has_any(&opening(), phrases);
        let by_its_words = || match () {
            () if says(DELAYS) => Self::Delayed,
            () if says(DELIVERIES) && !is_failure(&opening()) => Self::Delivered,
            () => Self::Failed,
        };
        is_report.then(|| stated().unwrap_or_else(by_its_words))
    }

    /// RFC 3464 gives an action for each recipient. The worst of them counts.
    fn in_status(status: &str) -> Option<Self> {
        let status = status.to_lowercase();
        let actions = status.lines().filter_map(|line| line.strip_prefix("action:"));
        let report = |action: &str| match action.trim() {
            action if action.starts_with("delayed") => Self::Delayed,
            action
                if ["deliver", "relayed", "expanded"].iter().any(|it| action.starts_with(it)) =>
            {
                Self::Delivered
            }
            _ => Self::Failed,
        };
        actions.map(report).min_by_key(|report| *report as u8)
    }

    /// Amazon SES reports in JSON, which may be quoted within other JSON.
    fn in_amazon_notice(opening: &str) -> Option<Self> {
        let (_, rest) =
            opening.split_once("notificationtype").or_else(|| opening.split_once("eventtype"))?;
        match rest.split(|it: char| !it.is_alphabetic()).find(|word| !word.is_empty())? {
            "bounce" | "reject" => Some(Self::Failed),
            "deliverydelay" => Some(Self::Delayed),
            "delivery" => Some(Self::Delivered),
            "complaint" => Some(Self::Abuse),
            _ => None,
        }
    }
}

/// The less likely a sender is to be a mail system, the more its words must prove.
enum Sender {
    MailSystem,
    /// A person reads this mailbox too.
    Postmaster,
    Unanswerable,
    Program,
    Person,
}

impl Sender {
    fn of(message: &Message<'_>) -> Self {
        const SYSTEMS: &[&str] =
            &["mailer-daemon", "mailer daemon", "mail delivery s", "mail delivery agent"];
        let name =
            message.mail.from.as_ref().and_then(|from| from.name.as_deref()).unwrap_or_default();
        let mailbox = message.mailbox();
        match () {
            () if mailbox == "mailerdaemon" || has_any(&name.to_lowercase(), SYSTEMS) => {
                Self::MailSystem
            }
            () if mailbox == "postmaster" => Self::Postmaster,
            // An absent person's reply has no return path either, and repeats the subject that it answers.
            () if message.has_no_return_path() && !message.has_automatic_subject() => {
                Self::Unanswerable
            }
            () if message.is_passed_on_by_a_rule() => Self::Person,
            () if message.is_marked_automatic() || message.is_from_no_reply() => Self::Program,
            () => Self::Person,
        }
    }
}

fn speaks_of_mail(opening: &str) -> bool {
    has_any(opening, BOUNCE_TEXTS) && opening.contains('@')
}

fn starts_as_a_bounce(text: &str) -> bool {
    let start = text[..text.floor_char_boundary(OPENING)].to_lowercase();
    has_any(start.lines().next().unwrap_or_default(), BOUNCE_TEXTS) && has_smtp_error(&start)
}

fn returns_a_mail(message: &Message<'_>) -> bool {
    let mut parts = message.mail.attachments.iter();
    message.forwarded_subject().is_none()
        && parts.any(|part| part.content.kind == "mail" || part.name.is_none())
}

/// Whether the text has a server's refusal, such as `550 5.1.1`.
fn has_smtp_error(text: &str) -> bool {
    text.as_bytes().windows(9).any(|it| {
        matches!(
            it,
            [
                b'4' | b'5',
                b'0'..=b'5',
                b'0'..=b'9',
                b' ' | b'-',
                b'4' | b'5',
                b'.',
                b'0'..=b'7',
                b'.',
                b'0'..=b'9'
            ]
        )
    })
}
