//! Why a mail server could not be used.

use std::fmt::Display;
use std::time::Duration;

/// Its message never holds a password or the text of a mail.
#[derive(Debug, Clone, thiserror::Error)]
pub enum MailError {
    /// A password, a folder or a certificate is wrong. Trying again will not help.
    #[error("{0}")]
    Setup(String),
    /// The server cannot be reached, or the connection is lost.
    #[error("{0}")]
    Connection(String),
    /// The server refused one command. The connection can still be used.
    #[error("{0}")]
    Refused(String),
    /// The server did not take a mail, and asks for it again later.
    #[error("{0}")]
    Deferred(String),
}

pub(crate) fn setup(message: impl Display) -> MailError {
    MailError::Setup(message.to_string())
}

pub(crate) fn connection(message: impl Display) -> MailError {
    MailError::Connection(message.to_string())
}

pub(crate) async fn within<T>(
    limit: Duration,
    server: impl Display,
    work: impl Future<Output = Result<T, MailError>>,
) -> Result<T, MailError> {
    let too_slow = |_| connection(format_args!("{server} did not answer in {}s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(too_slow)?
}
