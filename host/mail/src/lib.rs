//! Reaches mailboxes: reads and files mail over IMAP, and sends replies over SMTP.
//!
//! Nothing here parses a mail. That is done in a sandbox, and the kernel chooses a reply's headers.
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only Lazaret's own crates use it")]

mod account;
mod compose;
mod credentials;
mod error;
mod filing;
mod imap;
mod mailbox;
mod reply;
mod server;
mod smtp;

pub use self::account::Account;
pub use self::error::MailError;
pub use self::filing::Filing;
pub use self::imap::{Fetched, Folder, Imap, Part, Role, Selected};
pub use self::mailbox::{Mailbox, MailboxTable};
pub use self::reply::ReplyTool;
