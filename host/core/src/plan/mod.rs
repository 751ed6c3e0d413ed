//! What the host knows of plans without running Python: their functions, and how to describe those.

mod names;
mod stub;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::names::{names_in, python_name};
pub use self::stub::{Signature, stub};
use crate::capability::{DELEGATE, SELECT, UNSEAL};
use crate::{Capability, Kind};

/// A function that Lazaret gives a plan, beside its tools and children.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "`name` and `needs` say what each is")]
pub enum Builtin {
    Select,
    Items,
    Reveal,
    Compute,
    Ask,
    FollowUp,
    Unseal,
    ListFiles,
    ReadFile,
    WriteFile,
}

/// The variables that every plan has.
pub const VARIABLES: [&str; 2] = ["input", "documents"];

impl Builtin {
    /// Every one, in the order in which they are described.
    pub const ALL: [Self; 10] = [
        Self::Select,
        Self::Items,
        Self::Reveal,
        Self::Compute,
        Self::Ask,
        Self::FollowUp,
        Self::Unseal,
        Self::ListFiles,
        Self::ReadFile,
        Self::WriteFile,
    ];

    /// The name that a plan calls it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "select",
            Self::Items => "items",
            Self::Reveal => "reveal",
            Self::Compute => "compute",
            Self::Ask => "ask",
            Self::FollowUp => "follow_up",
            Self::Unseal => "unseal",
            Self::ListFiles => "list_files",
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
        }
    }

    /// The capability that gives it, for messages.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Select | Self::Items | Self::Reveal | Self::Compute => SELECT,
            Self::Ask => "model:default",
            Self::FollowUp => DELEGATE,
            Self::Unseal => UNSEAL,
            Self::ListFiles | Self::ReadFile => "files:NAME:read",
            Self::WriteFile => "files:NAME:write",
        }
    }

    /// Whether a plan with these capabilities has it.
    pub fn is_given(self, held: &BTreeSet<Capability>, has_a_model: bool) -> bool {
        let has_a_folder = |right: &str| {
            held.iter().any(|it| it.name_of(Kind::Files).is_some() && it.as_str().ends_with(right))
        };
        match self {
            Self::Ask => has_a_model,
            Self::ListFiles | Self::ReadFile => has_a_folder(":read"),
            Self::WriteFile => has_a_folder(":write"),
            _ => held.contains(self.needs()),
        }
    }

    /// The one with this name, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}
