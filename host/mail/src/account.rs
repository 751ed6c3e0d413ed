//! A mailbox together with its credentials, from which connections are made.

use std::path::Path;
use std::sync::Mutex;

use lazaret_core::lock;
use lazaret_core::text::{counted, excerpt};

use crate::credentials::Credentials;
use crate::error::{MailError, setup};
use crate::imap::{Imap, Role};
use crate::mailbox::Mailbox;
use crate::smtp::Smtp;

pub struct Account {
    pub mailbox: Mailbox,
    pub(crate) credentials: Credentials,
    /// Why the latest reply found no server, if it found none.
    pub(crate) reply_fault: Mutex<Option<String>>,
}

impl Account {
    /// `home` is where Lazaret keeps its data. Nothing is read or connected yet.
    pub fn new(mailbox: Mailbox, home: Option<&Path>) -> Self {
        Self {
            credentials: Credentials::new(mailbox.login.clone(), home),
            reply_fault: Mutex::default(),
            mailbox,
        }
    }

    pub fn reply_fault(&self) -> Option<String> {
        lock(&self.reply_fault).clone()
    }

    pub async fn imap(&self) -> Result<Imap, MailError> {
        let Mailbox { imap, user, .. } = &self.mailbox;
        self.credentials.sign_in(|secret| Imap::connect(imap, user, secret)).await
    }

    pub(crate) async fn smtp(&self) -> Result<Smtp, MailError> {
        let server = self.mailbox.smtp.as_ref().ok_or_else(|| setup("it has no `smtp`"))?;
        self.credentials.sign_in(|secret| Smtp::connect(server, &self.mailbox, secret)).await
    }

    /// The name that the config gives the folder with this role, if it gives one.
    pub fn folder_for(&self, role: Role) -> Option<&str> {
        match role {
            Role::Drafts => self.mailbox.drafts.as_deref(),
            Role::Sent => self.mailbox.sent.as_deref(),
            Role::Archive => None,
        }
    }

    /// Signs in to its servers, and looks for each folder that the config names. This changes nothing.
    pub async fn check(&self, sends_mail: bool) -> Result<String, MailError> {
        let (mailbox, mut imap) = (&self.mailbox, self.imap().await?);
        let count = imap.open(&imap.folder(&mailbox.folder)?, false).await?.count;
        let named = [Role::Drafts, Role::Sent].into_iter().filter_map(|role| self.folder_for(role));
        named.chain(mailbox.destinations()).try_for_each(|name| imap.folder(name).map(drop))?;
        if mailbox.destinations().next().is_some() && !imap.can_move() {
            return Err(setup(format_args!(
                "{} has neither MOVE nor UIDPLUS, so it cannot `move` one mail safely",
                mailbox.imap
            )));
        }
        let news = if imap.can_idle() { "the server announces new mail" } else { "it is polled" };
        imap.close().await;
        if sends_mail {
            self.smtp().await?.close().await;
        }
        let smtp = if sends_mail { "; its SMTP server accepts it" } else { "" };
        Ok(format!(
            "`{}` has {}, and {news}{smtp}",
            excerpt(&mailbox.folder),
            counted(count.into(), "mail")
        ))
    }
}
