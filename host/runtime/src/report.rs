//! What comes of one input.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use lazaret_core::outcome::Outcome;
use serde::de::{self, Deserialize, Deserializer};
use serde::ser::{Serialize, SerializeMap, Serializer};
use uuid::Uuid;

use crate::children::{Record, Step};
use crate::{Caveat, Error, Sha, Spend, Status};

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
    #[doc(hidden)]
    pub bookkeeping: Bookkeeping,
}

/// What a batch needs to know of a run, beyond its result line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bookkeeping {
    /// The digest that tells its input from another of the same name.
    pub content_sha256: Option<Sha>,
    /// Whether the journal may offer it for a resume. Its input must then not be run anew.
    pub is_resumable: bool,
    /// Whether an outage or a fault of storage stopped it.
    pub was_interrupted: bool,
    /// Whether its input had failed before while others succeeded.
    pub had_failed_alone: bool,
    /// What its attempts during an outage used. That is not in its `spend`.
    pub waived: Spend,
}

/// A run's id: a UUID of version 7, so ids sort by time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

impl RunId {
    /// One that no run has had.
    #[doc(hidden)]
    pub fn fresh() -> Self {
        Self(Uuid::now_v7())
    }

    /// It sorts before every id that is made in that millisecond or later.
    pub(crate) fn first_at(unix_ms: u64) -> Self {
        Self(Uuid::from_u128(u128::from(unix_ms.min((1 << 48) - 1)) << 80))
    }

    pub(crate) fn unix_ms(self) -> u64 {
        (self.0.as_u128() >> 80) as u64
    }

    /// Another id for each `number` but 0, and the same one each time.
    pub(crate) fn variant(self, number: u64) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() ^ u128::from(number)))
    }

    pub(crate) fn bytes(self) -> [u8; 16] {
        self.0.into_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| Error::new("a run's id is a UUID, as in a result's `run`"))
    }
}

impl<'de> Deserialize<'de> for RunId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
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

pub(crate) fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis()
        .try_into()
        .unwrap_or(u64::MAX)
}
