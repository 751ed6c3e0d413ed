//! A mail's sender, subject and headers, in the lower-case forms that the rules compare.

use lazaret_guest::Document;

use crate::phrases::{
    ABSENT_UNTIL, AUTOMATIC_SUBJECTS, FORWARD_PREFIXES, REPLY_PREFIXES, has_any, labelled,
};

pub(crate) struct Message<'a> {
    pub(crate) mail: &'a Document,
    pub(crate) subject: String,
    pub(crate) sender: String,
}

impl<'a> Message<'a> {
    pub(crate) fn new(mail: &'a Document) -> Self {
        let address = mail.from.as_ref().and_then(|from| from.address.as_deref());
        let [subject, sender] = [mail.subject.as_deref(), address]
            .map(|it| it.unwrap_or_default().trim().to_lowercase());
        Self { mail, subject, sender }
    }

    pub(crate) fn has(&self, header: &str) -> bool {
        self.mail.headers.contains_key(header)
    }

    /// Whether a header's value has one of these words.
    pub(crate) fn says(&self, header: &str, words: &[&str]) -> bool {
        self.mail.headers.get(header).is_some_and(|value| has_any(&value.to_lowercase(), words))
    }

    /// The sender's address before the `@`, without punctuation.
    pub(crate) fn mailbox(&self) -> String {
        self.sender.chars().take_while(|it| *it != '@').filter(|it| it.is_alphanumeric()).collect()
    }

    pub(crate) fn is_from_no_reply(&self) -> bool {
        ["noreply", "donotreply"].iter().any(|it| self.mailbox().contains(it))
    }

    /// Mail that must not be answered has no return address.
    pub(crate) fn has_no_return_path(&self) -> bool {
        let path = self.mail.headers.get("return-path").map(|it| it.to_lowercase());
        path.is_some_and(|path| matches!(&*path, "<>" | "< >" | "<mailer-daemon>"))
    }

    pub(crate) fn is_marked_automatic(&self) -> bool {
        self.mail
            .headers
            .get("auto-submitted")
            .is_some_and(|it| !it.to_lowercase().starts_with("no"))
    }

    /// Whether its subject is an automatic reply's. A rule may have passed it on.
    pub(crate) fn has_automatic_subject(&self) -> bool {
        let subject = self
            .forwarded_subject()
            .filter(|_| self.is_passed_on_by_a_rule())
            .unwrap_or(&self.subject);
        let has_other_sign = self.is_marked_automatic()
            || self.has_no_return_path()
            || !self.mail.in_reply_to.is_empty();
        // A person can start a subject with the same words, as in "Out of office chairs?".
        let is_a_label = |rest: &str| {
            let next_word = rest.split_whitespace().next().unwrap_or_default();
            !next_word.starts_with(char::is_alphabetic)
                || rest.contains(':')
                || ABSENT_UNTIL.contains(&next_word)
        };
        AUTOMATIC_SUBJECTS.iter().any(|opening| {
            let rest = subject.strip_prefix(opening);
            rest.is_some_and(|rest| has_other_sign || opening.ends_with(':') || is_a_label(rest))
        })
    }

    pub(crate) fn is_automatic_answer(&self) -> bool {
        self.has_automatic_subject()
            || self.says("auto-submitted", &["auto-replied"])
            || self.has("x-autoreply")
            || self.has("x-autorespond")
            || self.says("x-apple-action", &["vacation"])
            || self.says("precedence", &["auto_reply"])
            || self.says("content-type", &["disposition-notification"])
    }

    /// The subject after a prefix such as `Re:`, if it has one of these.
    fn after(&self, prefixes: &[&str]) -> Option<&str> {
        labelled(&self.subject)
            .filter(|(prefix, _)| prefixes.contains(&&**prefix))
            .map(|(_, rest)| rest)
    }

    pub(crate) fn is_reply(&self) -> bool {
        self.after(REPLY_PREFIXES).is_some()
    }

    /// The subject of the mail that this one forwards.
    pub(crate) fn forwarded_subject(&self) -> Option<&str> {
        self.after(FORWARD_PREFIXES)
    }

    /// Whether a Microsoft 365 rule forwarded or redirected somebody's mail. Such a rule marks all that it
    /// sends as automatic, and a reply that it makes comes from the rule's own mailbox.
    pub(crate) fn is_passed_on_by_a_rule(&self) -> bool {
        const OWNER: &str = "x-ms-exchange-inbox-rules-loop";
        let is_redirected = !self.says(OWNER, &[&self.sender]);
        self.has(OWNER) && (is_redirected || self.forwarded_subject().is_some())
    }
}
