//! What the operator says of scans, and of parts that cannot be read.

use serde::{Deserialize, Serialize};

/// When OCR is used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OcrMode {
    /// On pictures and scanned pages, if the models are installed.
    #[default]
    Auto,
    /// On every page of a PDF too, whose own text is then not used.
    Always,
    Never,
}

/// What an unread attachment or page does to its input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnreadMode {
    /// The result gets a caveat.
    #[default]
    Warn,
    Fail,
}
