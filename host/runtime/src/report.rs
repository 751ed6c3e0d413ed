//! What comes of one input.

use std::fmt;

use lazaret_core::outcome::Outcome;
use serde::ser::{Serialize, SerializeMap, Serializer};
use uuid::Uuid;

use crate::children::{Record, Step};
use crate::{Caveat, Spend, Status};

/// The result of one input. It serialises as a line of `lazaret run --json`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Where the input came from.
    pub source: String,
    /// This run's id.
    pub run: RunId,
    /// The agent's name.
    pub agent: String,
    /// The checked output, or why there is none.
    pub outcome: Outcome,
    /// What else to know.
    pub caveats: Vec<Caveat>,
    /// What it used, reading and children included.
    pub spend: Spend,
    /// Its children, each with its own.
    pub children: Vec<Record>,
    /// What the agent itself did, where [transcripts are kept](crate::Config::keep_transcripts).
    pub transcript: Vec<Step>,
}

/// A run's id: a UUID of version 7, so ids sort by time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

impl RunId {
    pub(crate) fn new() -> Self {
        Self(Uuid::now_v7())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for RunId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Report {
    /// The kind of end that the run came to.
    pub fn status(&self) -> Status {
        self.outcome.as_ref().map_or_else(|failure| failure.code.status(), |_| Status::Answered)
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(None)?;
        line.serialize_entry("source", &self.source)?;
        line.serialize_entry("run", &self.run)?;
        line.serialize_entry("agent", &self.agent)?;
        line.serialize_entry("status", &self.status())?;
        match &self.outcome {
            Ok(answer) => line.serialize_entry("output", answer.output())?,
            Err(failure) => line.serialize_entry("error", failure)?,
        }
        line.serialize_entry(
            "untrusted",
            self.outcome.as_ref().map_or(&[][..], |answer| answer.untrusted()),
        )?;
        if let Some(answer) = self.outcome.as_ref().ok().filter(|it| !it.quotes().is_empty()) {
            line.serialize_entry("quotes", answer.quotes())?;
        }
        line.serialize_entry("caveats", &self.caveats)?;
        line.serialize_entry("spend", &self.spend)?;
        if !self.children.is_empty() {
            line.serialize_entry("children", &self.children)?;
        }
        line.end()
    }
}
