//! A `[mailboxes.NAME]` table of the config file.

use std::time::Duration;

use lazaret_backends::{http, unless_empty};
use lazaret_core::reply::is_plain_address;
use lazaret_core::sender::ServerName;
use lazaret_core::{Error, Timeout};
use lazaret_engine::Sha;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::credentials::{Login, OAuthTable};
use crate::filing::{Filing, FilingRule};
use crate::server::Server;

const MAX_THREAD: u8 = 50;

/// A mailbox, as the operator configured it.
#[derive(Debug, Clone)]
pub struct Mailbox {
    pub(crate) imap: Server,
    pub(crate) smtp: Option<Server>,
    pub(crate) user: String,
    pub(crate) login: Login,
    /// The From header of its replies.
    pub(crate) from: lettre::message::Mailbox,
    pub authenticated_by: Option<String>,
    pub agent: String,
    /// The folder that is watched.
    pub folder: String,
    pub(crate) drafts: Option<String>,
    pub(crate) sent: Option<String>,
    pub poll: Duration,
    /// The most earlier mails and replies that come with a follow-up.
    pub thread_limit: usize,
    /// Whether runs are recorded even if they can neither write nor ask.
    pub record: bool,
    after: Vec<FilingRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailboxTable {
    imap: String,
    smtp: Option<String>,
    user: Option<String>,
    password_env: Option<String>,
    oauth: Option<OAuthTable>,
    address: String,
    authenticated_by: Option<ServerName>,
    agent: String,
    folder: Option<String>,
    drafts: Option<String>,
    sent: Option<String>,
    poll: Option<Timeout>,
    thread_limit: Option<u8>,
    #[serde(default)]
    record: bool,
    #[serde(default)]
    after: Vec<FilingRule>,
}

impl MailboxTable {
    pub fn into_mailbox(self) -> Result<Mailbox, Error> {
        let from = self.address.trim().parse::<lettre::message::Mailbox>().ok();
        let from = from.filter(|it| is_plain_address(it.email.as_ref())).ok_or_else(|| {
            Error::new("`address` is one mail address, such as help@shop.example or Shop <help@shop.example>")
        })?;
        let login = match (self.password_env, self.oauth) {
            (Some(variable), None) => http::check_variable(&variable, "password_env")
                .map(|()| Login::Password(variable))?,
            (None, Some(oauth)) => Login::OAuth(oauth.checked()?.into()),
            _ => return Err(Error::new("give either `password_env` or an `oauth` table")),
        };
        let folder = self.folder.unwrap_or_else(|| "INBOX".to_owned());
        for (rule, number) in self.after.iter().zip(1..) {
            let in_rule =
                |cause: &str| Error::new(format_args!("rule {number} of `after`: {cause}"));
            rule.check().map_err(|cause| in_rule(&cause))?;
            if rule.folder.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&folder)) {
                return Err(in_rule("it would move mail to the folder that is watched"));
            }
        }
        let (user, thread_limit) =
            (self.user.unwrap_or_else(|| from.email.to_string()), self.thread_limit.unwrap_or(10));
        if user.is_empty() || user.contains(char::is_control) {
            return Err(Error::new("`user` is empty, or has a control character"));
        }
        if thread_limit > MAX_THREAD {
            return Err(Error::new(format_args!("`thread_limit` is {MAX_THREAD} at most")));
        }
        Ok(Mailbox {
            imap: Server::parse(&self.imap, "imap", [993, 143]).map_err(Error::new)?,
            smtp: self
                .smtp
                .map(|url| Server::parse(&url, "smtp", [465, 587]))
                .transpose()
                .map_err(Error::new)?,
            user,
            login,
            from,
            authenticated_by: self.authenticated_by.map(String::from),
            agent: self.agent,
            folder,
            drafts: self.drafts,
            sent: self.sent,
            // A server may drop a connection that has been idle for 30 minutes.
            poll: self
                .poll
                .map_or(Duration::from_secs(30), |it| it.0)
                .min(Duration::from_secs(25 * 60)),
            thread_limit: thread_limit.into(),
            record: self.record,
            after: self.after,
        })
    }
}

impl Mailbox {
    pub fn address(&self) -> &str {
        self.from.email.as_ref()
    }

    /// Each host that it connects to, with the key that names it.
    pub fn hosts(&self) -> Vec<(&'static str, String)> {
        let host =
            |server: &Server| http::parse_host(&server.host).unwrap_or_else(|| server.host.clone());
        let mut all = vec![("imap", host(&self.imap))];
        all.extend(self.smtp.as_ref().map(|server| ("smtp", host(server))));
        if let Login::OAuth(oauth) = &self.login {
            all.push(("oauth", oauth.host()));
        }
        all
    }

    pub fn has_smtp(&self) -> bool {
        self.smtp.is_some()
    }

    /// Names the watched folder in the journal. A new server, password or name in the config changes nothing.
    pub fn folder_id(&self) -> Sha {
        Sha::of_json(&("folder", self.address().to_lowercase(), self.folder.to_lowercase()))
    }

    /// What the first rule that matches says to do with a mail. `result` is a line of `lazaret run --json`.
    pub fn filing_for(&self, result: &Value) -> Option<Filing> {
        self.after.iter().find_map(|rule| rule.apply(result))
    }

    pub fn files_mail(&self) -> bool {
        !self.after.is_empty()
    }

    /// The folders that its rules move mail to.
    pub fn destinations(&self) -> impl Iterator<Item = &str> {
        self.after.iter().filter_map(|rule| rule.folder.as_deref())
    }

    /// The mailbox as a lock records it. The pattern names every field, so that none is missed.
    pub fn reviewed(&self) -> Value {
        let Self {
            imap,
            smtp,
            user,
            login,
            from,
            authenticated_by,
            agent,
            folder,
            drafts,
            sent,
            poll: _,
            thread_limit,
            record,
            after,
        } = self;
        let (password_env, oauth) = match login {
            Login::Password(variable) => (Some(variable), None),
            Login::OAuth(oauth) => (None, Some(oauth.reviewed())),
        };
        json!({
            "imap": imap.to_string(), "smtp": smtp.as_ref().map(Server::to_string), "user": user,
            "password_env": password_env, "oauth": oauth, "address": from.to_string(),
            "authenticated_by": authenticated_by, "agent": agent, "folder": folder, "drafts": drafts, "sent": sent,
            "thread_limit": thread_limit, "record": record, "after": unless_empty(after),
        })
    }
}
