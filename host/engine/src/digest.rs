//! SHA-256 digests: computing, parsing and printing them.

use std::str::FromStr;
use std::{fmt, io};

use aws_lc_rs::digest::{Context, SHA256};
use lazaret_core::Error;
use serde::{Deserialize, Serialize, Serializer};

/// A SHA-256 digest. It prints as lower-case hexadecimal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(pub [u8; 32]);

/// An incremental SHA-256 hasher.
#[derive(Clone)]
pub struct Hashing(Context);

/// Encodes bytes as lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

impl Sha {
    /// Hashes the concatenation of `pieces`.
    pub fn of(pieces: &[&[u8]]) -> Self {
        let mut hashing = Hashing::default();
        pieces.iter().for_each(|piece| hashing.add(piece));
        hashing.finish()
    }

    /// Hashes a value's compact JSON.
    pub fn of_json(value: &impl Serialize) -> Self {
        let mut hashing = Hashing::default();
        // Neither JSON values nor this writer can fail.
        _ = serde_json::to_writer(io::BufWriter::with_capacity(512, &mut hashing), value);
        hashing.finish()
    }

    /// Parses a digest that an operator typed. Surrounding spaces and a `sha256:` prefix are allowed.
    pub fn as_typed(text: &str) -> Result<Self, Error> {
        text.trim().trim_start_matches("sha256:").parse()
    }

    /// Whether `text` is a digest in canonical form: exactly 64 lower-case hexadecimal digits.
    pub fn is_canonical(text: &str) -> bool {
        text.parse::<Self>().is_ok_and(|digest| digest.to_string() == text)
    }

    pub fn is_pinned_by(self, pin: &str) -> bool {
        Self::as_typed(pin).is_ok_and(|pinned| pinned == self)
    }
}

impl Default for Hashing {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hashing {
    /// Adds bytes to the hash.
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Returns the digest of all the bytes added.
    pub fn finish(self) -> Sha {
        let mut digest = Sha::default();
        digest.0.copy_from_slice(self.0.finish().as_ref());
        digest
    }
}

impl io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Needed because Wasmtime exposes its compiler settings only as an `impl Hash`.
impl std::hash::Hasher for Hashing {
    fn write(&mut self, bytes: &[u8]) {
        self.add(bytes);
    }

    fn finish(&self) -> u64 {
        self.clone().finish().0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (halves, _) = self.0.as_chunks();
        halves.iter().try_for_each(|half| write!(f, "{:032x}", u128::from_be_bytes(*half)))
    }
}

impl FromStr for Sha {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut digits = text.chars().map(|digit| digit.to_digit(16));
        let mut byte = || u8::try_from(digits.next()?? * 16 + digits.next()??).ok();
        let bytes = Vec::from_iter(std::iter::from_fn(&mut byte).take(32));
        (bytes.try_into().ok().filter(|_| text.len() == 64).map(Self))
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

#[cfg(test)]
mod tests {
    use super::*;

    const OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn a_digest_is_read_as_people_paste_it_and_shown_in_one_way() {
        let (digest, pasted) =
            (Sha::of(&[b"a", b"bc"]), format!(" sha256:{}\n", OF_ABC.to_uppercase()));
        assert_eq!([digest.to_string(), hex(&digest.0)], [OF_ABC; 2]);
        assert!(digest.is_pinned_by(&pasted) && !Sha::default().is_pinned_by(&pasted));
        assert!(Sha::is_canonical(OF_ABC) && !Sha::is_canonical(&OF_ABC.to_uppercase()));
        for wrong in [&OF_ABC[1..], &format!("{OF_ABC}0"), &format!("+{}", &OF_ABC[1..]), ""] {
            assert!(Sha::as_typed(wrong).is_err(), "{wrong}");
        }
    }
}
