//! One process's hold on a recorded tree. The system lets go of it when the process dies.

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

impl Claim {
    /// It is `None` while someone else has it.
    pub(super) fn try_on(journal: &Path, tree: RunId) -> io::Result<Option<Self>> {
        let (file, path) =
            (lock_file(journal, &tree.to_string())?, locks_of(journal).join(tree.to_string()));
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn on(journal: &Path, tree: RunId) -> Result<Self, JournalError> {
        Self::try_on(journal, tree)?.ok_or_else(|| {
            JournalError::refusal(format_args!("the run {tree} is being run or resumed right now"))
        })
    }

    /// Lets go now, though parts of the tree may be kept in memory for longer.
    pub(super) fn release(&self) {
        _ = self.file.unlock();
    }

    /// Only for a tree that nobody can resume any more, since two can then hold a claim on it.
    pub(super) fn retire(&self) {
        _ = std::fs::remove_file(&self.path);
    }
}
