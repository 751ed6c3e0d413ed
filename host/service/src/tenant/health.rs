//! How a mailbox is doing, as its watcher last reported.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub(crate) struct MailboxHealth {
    pub(crate) state: MailboxState,
    /// When the server last said whether there is new mail.
    pub(crate) checked_unix_ms: Option<u64>,
    /// The mails that are known and not yet fetched.
    pub(crate) backlog: usize,
    /// What is wrong, if it is `failing`.
    pub(crate) cause: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MailboxState {
    #[default]
    Starting,
    Watching,
    /// Another process is watching it, and this one takes over if that stops.
    Standby,
    Failing,
}
