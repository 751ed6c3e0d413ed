//! Who or what sent a mail.

use lazaret_guest::Document;
use schemars::JsonSchema;
use serde::Serialize;

const BOUNCE_SUBJECTS: [&str; 7] = [
    "undeliverable",
    "undelivered mail",
    "returned mail",
    "delivery status notification",
    "mail delivery failed",
    "failure notice",
    "unzustellbar",
];
const AUTOMATIC_SUBJECTS: [&str; 9] = [
    "automatic reply",
    "auto-reply",
    "autoreply",
    "auto:",
    "out of office",
    "automatische antwort",
    "abwesenheitsnotiz",
    "réponse automatique",
    "respuesta automática",
];
const REPLY_SUBJECTS: [&str; 7] = ["re:", "re :", "aw:", "sv:", "antw:", "回复:", "回复："];
const FORWARD_SUBJECTS: [&str; 5] = ["fw:", "fwd:", "wg:", "tr:", "tr :"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Customer,
    Reply,
    AutoReply,
    Bounce,
    List,
}

impl Kind {
    /// Headers decide where they can, since a subject is only words.
    pub(crate) fn of(mail: &Document) -> Self {
        let header = |name: &str| mail.headers.get(name).map(|value| value.to_lowercase());
        let has = |name: &str| mail.headers.contains_key(name);
        let says = |name, words: &[&str]| {
            header(name).is_some_and(|value| words.iter().any(|word| value.contains(word)))
        };
        let subject = mail.subject.as_deref().unwrap_or_default().trim().to_lowercase();
        let opens = |openings: &[&str]| openings.iter().any(|opening| subject.starts_with(opening));
        let sender = mail
            .from
            .as_ref()
            .and_then(|from| from.address.as_deref())
            .unwrap_or_default()
            .to_lowercase();
        let is_from = |mailbox: &str| sender.split('@').next() == Some(mailbox);

        let is_in_thread = !mail.in_reply_to.is_empty() || !mail.references.is_empty();
        let is_submitted = header("auto-submitted").is_some_and(|value| !value.starts_with("no"));
        let is_machine = is_submitted || says("return-path", &["<>"]) || is_from("postmaster");
        let is_delivery_report =
            says("content-type", &["delivery-status"]) || has("x-failed-recipients");
        let is_automatic_answer = says("auto-submitted", &["auto-replied"])
            || has("x-autoreply")
            || has("x-autorespond")
            || says("precedence", &["auto_reply"])
            || says("content-type", &["disposition-notification"]);

        if is_delivery_report || is_from("mailer-daemon") || (is_machine && opens(&BOUNCE_SUBJECTS))
        {
            Self::Bounce
        } else if is_automatic_answer || opens(&AUTOMATIC_SUBJECTS) {
            Self::AutoReply
        } else if has("list-id")
            || has("list-unsubscribe")
            || has("list-post")
            || says("precedence", &["list", "bulk"])
        {
            Self::List
        } else if is_submitted {
            Self::AutoReply
        } else if opens(&REPLY_SUBJECTS) || (is_in_thread && !opens(&FORWARD_SUBJECTS)) {
            Self::Reply
        } else {
            Self::Customer
        }
    }

    pub(crate) fn is_from_a_person(self) -> bool {
        matches!(self, Self::Customer | Self::Reply)
    }
}
