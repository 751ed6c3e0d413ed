//! A detached minisign signature, which covers an agent's whole file.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use lazaret_core::Error;
use minisign_verify::PublicKey;

pub struct Signature {
    pub(crate) text: String,
    /// `None` if the signature is damaged, which is an error only where signatures are checked.
    parsed: Option<minisign_verify::Signature>,
    /// The key that verified this signature. Cached because every child start would rehash the whole file.
    verified_key: OnceLock<String>,
}

/// A minisign public key.
#[derive(Clone)]
pub struct SignerKey {
    pub base64: String,
    parsed: PublicKey,
}

impl Signature {
    /// Where minisign keeps the signature of a file.
    pub(crate) fn beside(file: &Path) -> PathBuf {
        file.with_added_extension("minisig")
    }

    pub(crate) fn new(text: &str) -> Self {
        // The third line is a comment that is signed, so its spaces count.
        let lines = text
            .lines()
            .zip(1..)
            .map(|(line, number)| if number == 3 { line } else { line.trim() });
        let parsed = minisign_verify::Signature::decode(&Vec::from_iter(lines).join("\n")).ok();
        Self { text: text.to_owned(), parsed, verified_key: OnceLock::new() }
    }

    /// The id of the key that the signature claims to be from, or `None` if the signature is damaged.
    pub fn key_id(&self) -> Option<String> {
        self.parsed.as_ref().and_then(|_| key_id(self.text.lines().nth(1)?.trim()))
    }

    pub(super) fn covers(&self, bytes: &[u8], key: &SignerKey) -> bool {
        if self.verified_key.get() == Some(&key.base64) {
            return true;
        }
        let is_good =
            self.parsed.as_ref().is_some_and(|it| key.parsed.verify(bytes, it, true).is_ok());
        if is_good {
            _ = self.verified_key.set(key.base64.clone());
        }
        is_good
    }
}

impl SignerKey {
    /// Parses a bare key or a whole `.pub` file. Errors never quote the text, which may be a secret key.
    pub fn new(text: &str) -> Result<Self, Error> {
        let base64 = text.trim().lines().last().unwrap_or_default().trim();
        match PublicKey::from_base64(base64) {
            Ok(parsed) => Ok(Self { base64: base64.to_owned(), parsed }),
            Err(_) => Err(Error::new(
                "that is not a minisign public key, which is 56 characters that start with RW",
            )),
        }
    }

    pub fn id(&self) -> Option<String> {
        key_id(&self.base64)
    }
}

/// The key id as minisign prints it. In keys and signatures alike, it follows the two algorithm bytes.
fn key_id(base64: &str) -> Option<String> {
    let id = *BASE64_STANDARD.decode(base64).ok()?.get(2..)?.first_chunk()?;
    Some(format!("{:016X}", u64::from_le_bytes(id)))
}
