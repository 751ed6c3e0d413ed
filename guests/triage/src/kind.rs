//! Who or what sent a mail.

use schemars::JsonSchema;
use serde::Serialize;

use crate::message::Message;
use crate::report::Report;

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
    pub(crate) fn of(message: &Message<'_>, report: Option<Report>) -> Self {
        let is_in_thread =
            !message.mail.in_reply_to.is_empty() || !message.mail.references.is_empty();
        let is_automatic = message.is_marked_automatic() || message.has_no_return_path();
        if report.is_some() {
            Self::Bounce
        } else if message.is_automatic_answer() {
            Self::AutoReply
        } else if is_from_a_list(message) {
            Self::List
        } else if is_automatic && !message.is_passed_on_by_a_rule() {
            Self::AutoReply
        } else if message.is_reply() || (is_in_thread && message.forwarded_subject().is_none()) {
            Self::Reply
        } else {
            Self::Customer
        }
    }

    pub(crate) fn is_from_a_person(self) -> bool {
        matches!(self, Self::Customer | Self::Reply)
    }
}

fn is_from_a_list(message: &Message<'_>) -> bool {
    // A company's address is often a Google Group, which adds a list's headers to a customer's mail.
    // Public discussion groups are at Google's own domain.
    if message.has("x-google-group-id") && !message.says("list-id", &["googlegroups.com"]) {
        return message.says("precedence", &["bulk"])
            || message.is_from_no_reply()
            || message.mailbox().starts_with("news");
    }
    ["list-id", "list-unsubscribe", "list-post"].iter().any(|header| message.has(header))
        || message.says("precedence", &["list", "bulk"])
}
