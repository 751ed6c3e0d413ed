//! SHA-256, as the journal writes it.

use std::str::FromStr;
use std::{fmt, io};

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize, Serializer};

use crate::Error;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Sha(pub(crate) [u8; 32]);

struct Hashing(Context);

impl Sha {
    pub(crate) fn of(pieces: &[&[u8]]) -> Self {
        let mut hashing = Hashing(Context::new(&SHA256));
        pieces.iter().for_each(|piece| hashing.0.update(piece));
        hashing.finish()
    }

    /// Of a value's compact JSON.
    pub(crate) fn of_json(value: &impl Serialize) -> Self {
        let mut hashing = Hashing(Context::new(&SHA256));
        // Neither JSON values nor this writer can fail.
        _ = serde_json::to_writer(io::BufWriter::with_capacity(512, &mut hashing), value);
        hashing.finish()
    }
}

impl Hashing {
    fn finish(self) -> Sha {
        let mut digest = Sha::default();
        digest.0.copy_from_slice(self.0.finish().as_ref());
        digest
    }
}

impl io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .as_chunks()
            .0
            .iter()
            .try_for_each(|half| write!(f, "{:032x}", u128::from_be_bytes(*half)))
    }
}

impl FromStr for Sha {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..text.len()).step_by(2).map(byte).collect();
        (bytes.and_then(|bytes| bytes.try_into().ok()).map(Self))
            .ok_or_else(|| Error::new("a SHA-256 is 64 hexadecimal digits"))
    }
}

impl TryFrom<String> for Sha {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Serialize for Sha {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
