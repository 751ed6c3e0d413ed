//! The ids of runs and of calls.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use lazaret_core::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

/// A run's id: a UUID of version 7, so ids sort by time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

impl RunId {
    /// Generates a new, unique id.
    #[doc(hidden)]
    pub fn fresh() -> Self {
        Self(Uuid::now_v7())
    }

    /// A lower bound for range queries: sorts before every id generated at `unix_ms` or later.
    #[doc(hidden)]
    pub fn first_at(unix_ms: u64) -> Self {
        Self(Uuid::from_u128(u128::from(unix_ms.min((1 << 48) - 1)) << 80))
    }

    /// When the id was generated.
    #[doc(hidden)]
    pub fn time(self) -> std::time::SystemTime {
        std::time::UNIX_EPOCH + std::time::Duration::from_millis(self.unix_ms())
    }

    #[doc(hidden)]
    pub fn unix_ms(self) -> u64 {
        (self.0.as_u128() >> 80) as u64
    }

    pub(crate) fn how_to_resume(self) -> String {
        format!("go on with `lazaret resume {self}`")
    }

    /// Derives a distinct id from this one and a non-zero `number`, deterministically.
    pub(crate) fn variant(self, number: u64) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() ^ u128::from(number)))
    }

    #[doc(hidden)]
    pub fn bytes(self) -> [u8; 16] {
        self.0.into_bytes()
    }

    #[doc(hidden)]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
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

pub fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis()
        .try_into()
        .unwrap_or(u64::MAX)
}

/// One call of one run, written `RUN.NUMBER`. It stays the same across a resume, and is the
/// idempotency key that a tool is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    pub(crate) run: RunId,
    pub(crate) number: u64,
}

impl CallId {
    /// The run that makes the call.
    pub fn run(self) -> RunId {
        self.run
    }

    pub(crate) fn how_to_settle(self) -> String {
        format!("find out whether it took effect, and say so with `lazaret settle {self}`")
    }

    #[doc(hidden)]
    pub fn key(self) -> (RunId, u64) {
        (self.run, self.number)
    }

    #[doc(hidden)]
    pub fn from_key((run, number): (RunId, u64)) -> Self {
        Self { run, number }
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.run, self.number)
    }
}

impl FromStr for CallId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(run, number): (&str, &str)| {
            Some(Self { run: run.parse().ok()?, number: number.parse().ok()? })
        };
        (text.trim().split_once('.').and_then(parse))
            .ok_or_else(|| Error::new("a call is a run's id, a dot and a number"))
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
