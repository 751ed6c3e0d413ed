//! A file lock that lets only one process run a recorded tree. The OS releases it if the process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use lazaret_engine::create_private_folder;
use lazaret_kernel::RunId;

use crate::error::JournalError;

#[derive(Debug)]
pub struct Claim {
    file: File,
    path: PathBuf,
}

fn locks_of(journal: &Path) -> PathBuf {
    journal.with_added_extension("locks")
}

pub(crate) fn lock_file(journal: &Path, name: &str) -> io::Result<File> {
    create_private_folder(&locks_of(journal))?;
    File::options().create(true).append(true).open(locks_of(journal).join(name))
}

/// Opens a lock file and locks it. Returns `None` if it is already locked.
pub(crate) fn try_lock_file(journal: &Path, name: &str) -> io::Result<Option<File>> {
    let file = lock_file(journal, name)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Claim {
    /// Takes the lock, or returns `None` if it is already held.
    pub(super) fn try_lock(journal: &Path, tree: RunId) -> io::Result<Option<Self>> {
        let name = tree.to_string();
        let path = locks_of(journal).join(&name);
        Ok(try_lock_file(journal, &name)?.map(|file| Self { file, path }))
    }

    pub(super) fn on(journal: &Path, tree: RunId) -> Result<Self, JournalError> {
        Self::try_lock(journal, tree)?.ok_or_else(|| {
            JournalError::refusal(format_args!("the run {tree} is being run or resumed right now"))
        })
    }

    /// Unlocks now, without waiting for the last reference to this claim to be dropped.
    pub(super) fn release(&self) {
        _ = self.file.unlock();
    }

    /// Deletes the lock file. Two processes could then both claim the tree, so it must not be resumable.
    pub(super) fn retire(&self) {
        _ = std::fs::remove_file(&self.path);
    }
}
