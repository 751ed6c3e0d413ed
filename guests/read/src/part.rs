//! The reader's answer. `lazaret_guest::Document` is the same JSON, as other agents take it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::mail::{Enclosed, Envelope};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Part {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    pub(crate) warnings: Warnings,
    pub(crate) attachments: Vec<Attachment>,
    #[serde(flatten)]
    pub(crate) envelope: Option<Envelope>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Mail,
    Text,
    Html,
    Unknown,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Attachment {
    name: Option<String>,
    content_type: String,
    size: usize,
    inline: bool,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Notice<Unread>>,
    #[serde(flatten)]
    content: Part,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Answered,
    Failed,
}

#[derive(Serialize, JsonSchema)]
struct Notice<Code> {
    code: Code,
    message: &'static str,
}

/// Why a file gave no text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unread {
    Empty,
    Unsupported,
    Corrupt,
    Encrypted,
    TooDeep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Warning {
    HiddenText,
    Damaged,
    BadDate,
    RepeatedHeader,
    SignatureNotChecked,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Warnings(Vec<Notice<Warning>>);

impl Part {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            kind,
            text: String::new(),
            warnings: Warnings::default(),
            attachments: Vec::new(),
            envelope: None,
        }
    }
}

impl Attachment {
    pub(crate) fn new(enclosed: Enclosed, content: Result<Part, Unread>) -> Self {
        let Enclosed { name, content_type, inline, bytes, .. } = enclosed;
        let error = content.as_ref().err().map(|&code| Notice { code, message: code.message() });
        let status = if error.is_some() { Status::Failed } else { Status::Answered };
        let content = content.unwrap_or_else(|_| Part::new(Kind::Unknown));
        Self { name, content_type, size: bytes.len(), inline, status, error, content }
    }
}

impl Unread {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Unsupported => "unsupported",
            Self::Corrupt => "corrupt",
            Self::Encrypted => "encrypted",
            Self::TooDeep => "too_deep",
        }
    }

    fn message(self) -> &'static str {
        match self {
            Self::Empty => "the file is empty",
            Self::Unsupported => "this kind of file cannot be read",
            Self::Corrupt => "the file is damaged",
            Self::Encrypted => "the file is encrypted",
            Self::TooDeep => "the file is nested too deeply",
        }
    }
}

impl Warnings {
    /// Adds a warning, once.
    pub(crate) fn add(&mut self, code: Warning) {
        let message = match code {
            Warning::HiddenText => "text that a person would not see was left out",
            Warning::Damaged => {
                "the file is cut short or badly encoded, so some text may be missing or wrong"
            }
            Warning::BadDate => "the date could not be read",
            Warning::RepeatedHeader => {
                "the mail has more than one sender or subject, and the first is given"
            }
            Warning::SignatureNotChecked => "the mail is signed, and the signature was not checked",
        };
        if !self.0.iter().any(|notice| notice.code == code) {
            self.0.push(Notice { code, message });
        }
    }
}
