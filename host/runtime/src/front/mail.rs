//! What a front end needs to watch a mailbox.

use std::sync::Arc;

use lazaret_core::reply::ReplyRules;
use lazaret_core::sender::Mail;
use lazaret_kernel::{LoadedInput, RunTicket, TreeStart};
use lazaret_mail::MailError;
use serde::Deserialize;

use crate::{Document, Job, RunId, Runtime, Task};

impl Task {
    /// Says that the first document of each input was fetched from this mailbox, and that any others are
    /// earlier mails of its thread.
    #[doc(hidden)]
    pub fn of_mailbox(mut self, name: &str) -> Self {
        self.spec.mailbox = Some(name.to_owned());
        self
    }
}

impl Runtime {
    /// Signs in to a mailbox's servers and looks for its folders. Returns what it found.
    #[doc(hidden)]
    pub async fn check_mailbox(&self, name: &str) -> Result<String, MailError> {
        let account = self
            .mail_accounts()
            .get(name)
            .ok_or_else(|| MailError::Setup("it is not defined".to_owned()))?;
        let mut replies = self.config().tools.values().filter_map(|tool| tool.reply());
        account.check(replies.any(|reply| reply.mailbox == name && !reply.is_draft)).await
    }

    /// Whether a capability, such as `tool:reply`, is that of a tool that replies to mail.
    #[doc(hidden)]
    pub fn is_a_reply(&self, target: &str) -> bool {
        let tool = target.strip_prefix("tool:").and_then(|name| self.config().tools.get(name));
        tool.is_some_and(|tool| tool.reply().is_some())
    }

    /// Fails if a tool replies from this mailbox, and no mail could ever get such a reply.
    #[doc(hidden)]
    pub fn check_replies(&self, mailbox: &str) -> Result<(), String> {
        let verifies = self.config().policy.authenticating_server(Some(mailbox)).is_some();
        let needs_verification = |rules: &ReplyRules| {
            rules.mailbox == mailbox && !rules.allows_unverified && rules.contact_forms.is_empty()
        };
        let mut tools = self.config().tools.iter();
        match tools.find(|(_, tool)| !verifies && tool.reply().is_some_and(needs_verification)) {
            Some((name, _)) => Err(format!(
                "it has no `authenticated_by`, so no sender is verified and `{name}` can answer nobody"
            )),
            None => Ok(()),
        }
    }

    /// The sender of a mail from `mailbox`, if that is one verified person. A contact form sends for many.
    #[doc(hidden)]
    pub fn correspondent(&self, mailbox: &str, mail: &Mail) -> Option<String> {
        let sender = mail
            .verified_sender(self.config().policy.authenticating_server(Some(mailbox))?)
            .ok()?;
        let mut replies = self.config().tools.values().filter_map(|tool| tool.reply());
        (!replies.any(|reply| reply.contact_forms.contains(&sender))).then_some(sender)
    }
}

impl Job {
    /// Parses a mail's header in a sandbox. The job must be one of `read`. This is part of fetching the
    /// mail, so it is not a run in the journal.
    #[doc(hidden)]
    pub async fn read_header(&self, header: Vec<u8>) -> Option<Mail> {
        self.admitted().spec().definition.is_reader().then_some(())?;
        let (store, source, content_sha256, has_failed_alone, digests, caveats) =
            Default::default();
        let ticket = Arc::new(RunTicket::new(RunId::fresh(), None));
        let start = TreeStart { ticket, store, source, content_sha256, has_failed_alone };
        let documents = Ok(vec![Document::new("header.eml", header)]);
        let report =
            self.admitted().run(LoadedInput { start, documents, digests, caveats }, drop).await;
        Mail::deserialize(report.outcome.ok()?.output()).ok()
    }
}
