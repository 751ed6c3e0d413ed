//! What an approver is shown beside a call. It is stored with the question, and is a stored format.

use lazaret_core::Taint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the host knew when it asked. Nearly all of it is untrusted text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evidence {
    /// The input's documents, in order.
    pub documents: Vec<ShownDocument>,
    pub verified_sender: Option<String>,
    /// Why there is no verified sender, if there is none.
    pub unverified_because: Option<String>,
    /// Who gets the reply, if the call is one.
    pub recipient: Option<String>,
    /// The tree's latest calls to tools, oldest first.
    pub calls: Vec<CallSummary>,
    /// How many earlier calls are not in `calls`.
    pub calls_left_out: u64,
    /// Each argument that had a handle in it, with the untrusted sources of that text.
    pub sealed_arguments: Vec<(String, Vec<Taint>)>,
    /// What agents of the tree quoted from the documents, as pairs of a field and its words.
    pub quotations: Vec<(String, String)>,
}

/// A document as plain text. Only a mail has a sender, a subject and a date.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShownDocument {
    /// Whether it is an earlier mail of the input's thread.
    pub is_earlier: bool,
    pub from: Option<String>,
    pub subject: Option<String>,
    pub date: Option<String>,
    #[serde(flatten)]
    pub body: ShownText,
    pub attachments: Vec<ShownText>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShownText {
    pub name: String,
    pub text: String,
    /// Whether the text goes on beyond what is kept here.
    pub is_cut: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallSummary {
    pub tool: String,
    pub is_write: bool,
    pub arguments: Value,
    /// A large result is replaced by the start of its JSON, as a string.
    pub result: Option<Value>,
    pub error: Option<String>,
}
