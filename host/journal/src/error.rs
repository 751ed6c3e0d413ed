//! What can go wrong with the journal.

use std::fmt::Display;
use std::io;
use std::path::Path;

use lazaret_core::{Error, ErrorKind};
use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum JournalError {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    Damaged(String),
    /// The journal is healthy, but the request cannot be carried out.
    #[error(transparent)]
    Refusal(#[from] Error),
}

impl JournalError {
    pub(crate) fn refusal(message: impl Display) -> Self {
        Self::Refusal(ErrorKind::Run.because(message))
    }

    pub(super) fn is_damage(&self) -> bool {
        match self {
            Self::Sql(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            ),
            other => matches!(other, Self::Json(_) | Self::Damaged(_)),
        }
    }

    pub(super) fn is_lock(&self) -> bool {
        matches!(self.sqlite_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked))
    }

    /// Whether the rows themselves are at fault, so that a retry cannot succeed.
    pub(super) fn is_permanent(&self) -> bool {
        match self {
            Self::Sql(rusqlite::Error::ToSqlConversionFailure(_)) | Self::Refusal(_) => true,
            _ => matches!(
                self.sqlite_code(),
                Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig)
            ),
        }
    }

    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sql(error) = self { error.sqlite_error_code() } else { None }
    }

    pub(super) fn about(self, path: &Path) -> Error {
        let cause = lazaret_core::text::excerpt(&self.to_string());
        ErrorKind::Journal.because(match self {
            Self::Refusal(error) => return error,
            damage if damage.is_damage() => Error::in_file(
                path,
                format_args!(
                    "the journal is damaged ({cause}), and is left as it is; move it aside to begin a new one"
                ),
            ),
            _ => Error::in_file(path, format_args!("the journal cannot be used: {cause}")),
        })
    }
}
