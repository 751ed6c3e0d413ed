//! Where text came from, and whose it is.
//!
//! Each run and each piece of sealed text has a [`Provenance`]. Taint and labels can be added to
//! it, and are never removed.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::scope::{Marking, Scope};
use crate::text::excerpt;

/// Somewhere that untrusted text comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taint {
    /// One of an input's documents, with its index and its name.
    Document(usize, String),
    /// A tool's result.
    Tool(String),
    /// A file, or the names in a folder.
    Folder(String),
    /// The code of a third party's agent.
    Agent(String),
    /// An input that the embedding program marked as untrusted.
    Input,
    /// Closed values from untrusted text, once an agent had learned more of them than it may.
    Revealed {
        /// The agent that passed its limit.
        agent: String,
        /// Its `revealed_bits`.
        limit: u64,
    },
}

/// The taint and labels of some text. The default is trusted and has no labels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    taint: Option<Arc<Taint>>,
    markings: BTreeSet<Marking>,
}

impl Provenance {
    /// The provenance of text from a single source.
    pub fn new(taint: Option<Taint>, marking: Option<Marking>) -> Self {
        Self { taint: taint.map(Arc::new), markings: marking.into_iter().collect() }
    }

    /// The first untrusted source that contributed, if any.
    pub fn taint(&self) -> Option<&Taint> {
        self.taint.as_deref()
    }

    /// Its taint without its labels, which is what a child inherits.
    pub fn without_labels(&self) -> Self {
        Self { taint: self.taint.clone(), markings: BTreeSet::new() }
    }

    /// Merges in another provenance: keeps the first taint, and the labels of both.
    pub fn absorb(&mut self, other: &Self) {
        self.taint = self.taint.take().or_else(|| other.taint.clone());
        self.markings.extend(other.markings.iter().cloned());
    }

    /// Whether a run with this scope may see every label.
    pub fn is_within(&self, scope: &Scope) -> bool {
        self.markings.iter().all(|marking| scope.may_see(marking))
    }

    /// Whether any label names an account other than `account`.
    pub fn is_of_another_account(&self, account: Option<&str>) -> bool {
        self.markings.iter().filter_map(|it| it.account.as_deref()).any(|own| Some(own) != account)
    }

    /// A classification in its labels other than `cleared`, if there is one.
    pub fn other_classification(&self, cleared: Option<&str>) -> Option<&str> {
        let mut classes = self.markings.iter().filter_map(|it| it.classification.as_deref());
        classes.find(|class| Some(*class) != cleared)
    }
}

impl Taint {
    /// Advice for the operator on how to stop this source from tainting a run.
    pub fn remedy(&self) -> String {
        let declare = |table: &str| format!("set `trusted = true` under [{table}] if it is");
        match self {
            Self::Document(..) | Self::Input => {
                "leave the call to an agent with `content = \"sealed\"`, and the reading to its child".to_owned()
            }
            Self::Tool(name) => {
                format!("keep its text sealed, or {}", declare(&format!("tools.{name}")))
            }
            Self::Folder(name) => {
                format!("have a child read it, or {}", declare(&format!("files.{name}")))
            }
            Self::Agent(name) => declare(&format!("agents.{name}")),
            Self::Revealed { .. } => "reveal less, or raise the agent's `revealed_bits`".to_owned(),
        }
    }
}

/// Show this only to the operator, since a document's name is untrusted text.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Document(index, name) => write!(f, "document {index} (`{}`)", excerpt(name)),
            Self::Tool(name) => write!(f, "a result of the tool `{name}`"),
            Self::Folder(name) => write!(f, "the folder `{name}`"),
            Self::Agent(name) => write!(f, "the third-party agent `{name}`"),
            Self::Input => f.write_str("its input"),
            Self::Revealed { agent, limit } => {
                write!(f, "more than the {limit} `revealed_bits` of `{agent}`")
            }
        }
    }
}
