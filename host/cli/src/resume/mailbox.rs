//! Detects changes to an mbox between runs of a batch, since its messages are identified by position.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::ensure;
use lazaret::Hashing;
use serde::{Deserialize, Serialize};

use crate::output::shown;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mailbox {
    #[serde(rename = "mbox")]
    pub(super) path: String,
    length: u64,
    sha256: String,
}

impl Mailbox {
    /// If `source` is the first message of an mbox, returns that mbox's length and digest.
    pub(super) fn starting_with(source: &str) -> io::Result<Option<Self>> {
        let Some(path) = source.strip_suffix("#1").filter(|path| Path::new(path).is_file()) else {
            return Ok(None);
        };
        Self::read(std::path::absolute(path)?.to_string_lossy().into_owned(), u64::MAX).map(Some)
    }

    pub(super) fn check_unchanged(&self) -> anyhow::Result<()> {
        let is_changed = Self::read(self.path.clone(), self.length).is_ok_and(|now| now != *self);
        ensure!(
            !is_changed,
            "{}: it has changed other than by growing, so its messages' numbers no longer hold; use another --out",
            shown(Path::new(&self.path))
        );
        Ok(())
    }

    fn read(path: String, most: u64) -> io::Result<Self> {
        let (sha256, length) = digest_of(open_file(&path)?.take(most))?;
        Ok(Self { path, length, sha256 })
    }
}

/// Opens only a regular file. The path may now be a pipe or a device, which could be read for ever.
fn open_file(path: &str) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NONBLOCK.bits().cast_signed(),
    );
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

/// A file's SHA-256 in hexadecimal, and its length.
pub(crate) fn digest_of(file: impl Read) -> io::Result<(String, u64)> {
    let mut hashing = Hashing::default();
    let length = io::copy(&mut BufReader::with_capacity(1 << 16, file), &mut hashing)?;
    Ok((hashing.finish().to_string(), length))
}
