//! One signed-in IMAP connection.
//!
//! async-imap frames and parses the responses. Commands go through [`Imap::command`], because the library's
//! own streams end quietly on a refusal or a lost connection, which would look like a mail that is gone.

mod connect;
mod fetch;
mod folders;

use std::time::Duration;

use async_imap::Session;
use async_imap::imap_proto::{Capability, MailboxDatum, RequestId, Response, Status};
use lazaret_core::excerpt;

use self::connect::Stream;
pub use self::fetch::{Fetched, Part};
pub use self::folders::{Folder, Role, Selected};
use crate::error::{MailError, connection, within};
use crate::server::Server;

/// How long the server may take over each of its responses.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Imap {
    session: Session<Stream>,
    server: Server,
    /// In upper case.
    capabilities: Vec<String>,
    folders: Vec<Folder>,
    /// The tag of the IDLE command, while that lasts.
    idle: Option<RequestId>,
    has_news: bool,
}

impl Imap {
    async fn start(session: Session<Stream>, server: &Server) -> Result<Self, MailError> {
        let (capabilities, folders) = Default::default();
        let mut imap = Self {
            session,
            server: server.clone(),
            capabilities,
            folders,
            idle: None,
            has_news: false,
        };
        let mut capabilities = Vec::new();
        imap.command("CAPABILITY", |response| {
            let Response::Capabilities(all) = response else { return };
            capabilities.extend(all.iter().filter_map(|it| {
                if let Capability::Atom(name) = it { Some(name.to_uppercase()) } else { None }
            }));
        })
        .await?;
        imap.capabilities = capabilities;
        imap.list_folders().await?;
        Ok(imap)
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|it| it == capability)
    }

    pub(crate) fn can_idle(&self) -> bool {
        self.can("IDLE")
    }

    /// Whether the server has announced a change in the number of mails since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Asks the server to announce new mail as it arrives, if it can. The next command ends that.
    pub async fn listen(&mut self) -> Result<(), MailError> {
        if self.can_idle() && self.idle.is_none() {
            let tag = self.send("IDLE").await?;
            match self.responses(&tag, RESPONSE_TIMEOUT, |_| {}).await {
                Ok(Reached::Continuation) => self.idle = Some(tag),
                Ok(Reached::End) | Err(MailError::Refused(_)) => {
                    self.capabilities.retain(|it| it != "IDLE")
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Waits until there is news, or the connection is lost. Dropping the future loses nothing.
    pub async fn news(&mut self) -> Result<(), MailError> {
        while !self.has_news {
            let response = self.session.read_response().await;
            let response =
                response.map_err(|error| self.lost(error.into()))?.ok_or_else(|| self.closed())?;
            self.has_news |= is_news(response.parsed());
        }
        Ok(())
    }

    pub async fn close(mut self) {
        _ = tokio::time::timeout(Duration::from_secs(2), self.command("LOGOUT", |_| {})).await;
    }

    async fn command(
        &mut self,
        text: &str,
        see: impl FnMut(&Response<'_>),
    ) -> Result<(), MailError> {
        self.slow_command(text, RESPONSE_TIMEOUT, see).await
    }

    /// Sends a command, and shows `see` each response to it. Each of those may take as long as `patience`.
    async fn slow_command(
        &mut self,
        text: &str,
        patience: Duration,
        see: impl FnMut(&Response<'_>),
    ) -> Result<(), MailError> {
        if let Some(tag) = self.idle.take() {
            let done = self.session.run_command_untagged("DONE").await;
            done.map_err(|error| self.lost(error))?;
            self.responses(&tag, RESPONSE_TIMEOUT, |_| {}).await?;
        }
        let tag = self.send(text).await?;
        match self.responses(&tag, patience, see).await? {
            Reached::End => Ok(()),
            Reached::Continuation => {
                Err(connection(format_args!("{} asked for more of a whole command", self.server)))
            }
        }
    }

    async fn send(&mut self, text: &str) -> Result<RequestId, MailError> {
        let sent = self.session.run_command(text).await;
        sent.map_err(|error| self.lost(error))
    }

    async fn responses(
        &mut self,
        own: &RequestId,
        patience: Duration,
        mut see: impl FnMut(&Response<'_>),
    ) -> Result<Reached, MailError> {
        loop {
            let Self { session, server, .. } = self;
            let response =
                within(patience, &*server, async { Ok(session.read_response().await) }).await?;
            let response =
                response.map_err(|error| self.lost(error.into()))?.ok_or_else(|| self.closed())?;
            self.has_news |= is_news(response.parsed());
            match response.parsed() {
                Response::Continue(_) => return Ok(Reached::Continuation),
                Response::Done { tag, status: Status::Ok, .. } if tag == own => {
                    return Ok(Reached::End);
                }
                Response::Done { tag, outcome, .. } if tag == own => {
                    let said = excerpt(outcome.information.as_deref().unwrap_or_default());
                    return Err(MailError::Refused(format!(
                        "{} refused a command: {said}",
                        self.server
                    )));
                }
                other => see(other),
            }
        }
    }

    fn lost(&self, error: async_imap::error::Error) -> MailError {
        connect::lost(&self.server, error)
    }

    fn closed(&self) -> MailError {
        self.lost(async_imap::error::Error::ConnectionLost)
    }
}

enum Reached {
    Continuation,
    End,
}

fn is_news(response: &Response<'_>) -> bool {
    matches!(response, Response::MailboxData(MailboxDatum::Exists(_)))
}

/// An IMAP string. `text` must be printable ASCII.
fn quoted(text: &str) -> String {
    let printable = text.replace(|it: char| !matches!(it, ' '..='~'), "?");
    format!("\"{}\"", printable.replace('\\', "\\\\").replace('"', "\\\""))
}
