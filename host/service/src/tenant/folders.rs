//! The folders from which MCP tools may read files. No path, symlink or `..` can escape them.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use cap_std::fs::{Dir, File, OpenOptions};
use lazaret::Size;
use lazaret_core::text::{Escaped, excerpt};

use super::Reservation;
use crate::refusal::{Kind, Refusal};

const MAX_FILES: usize = 256;

pub(crate) struct Folders(Vec<Folder>);

struct Folder {
    /// The absolute path as configured, and the same path with symlinks resolved.
    paths: [PathBuf; 2],
    handle: Dir,
}

impl Folders {
    pub(crate) fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let open = |path: &Path| -> io::Result<_> {
            let handle = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
            Ok(Folder { paths: [std::path::absolute(path)?, path.canonicalize()?], handle })
        };
        let named = |path: &PathBuf| {
            open(path).with_context(|| {
                format!("{}: it cannot be opened as a folder", Escaped(&path.to_string_lossy()))
            })
        };
        paths.iter().map(named).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns each file's name and content. This blocks.
    pub(crate) fn read(
        &self,
        paths: &[String],
        limit: Size,
        reservation: &mut Reservation,
    ) -> Result<Vec<(String, Vec<u8>)>, Refusal> {
        if paths.len() > MAX_FILES {
            return Err(
                Kind::TooLarge.because(format_args!("a call can name {MAX_FILES} files at most"))
            );
        }
        let (mut documents, mut total) = (Vec::new(), 0_u64);
        for named in paths {
            let (path, mut bytes) = (Path::new(named), Vec::new());
            let (file, length) = self.find(path).ok_or_else(|| self.not_found(named))?;
            total = total.saturating_add(length);
            if total > limit.0 {
                return Err(Kind::TooLarge
                    .because(format_args!("the files come to more than the limit of {limit}")));
            }
            reservation.hold(total as usize)?;
            file.take(length).read_to_end(&mut bytes).map_err(|_| self.not_found(named))?;
            documents
                .push((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes));
        }
        Ok(documents)
    }

    fn find(&self, path: &Path) -> Option<(File, u64)> {
        let mut options = OpenOptions::new();
        // Without `NONBLOCK`, opening a named pipe would wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits() as i32,
        );
        options.read(true);
        self.0.iter().find_map(|folder| {
            let inside = folder.paths.iter().find_map(|root| path.strip_prefix(root).ok());
            let file = folder.handle.open_with(inside.unwrap_or(path), &options).ok()?;
            let metadata = file.metadata().ok().filter(cap_std::fs::Metadata::is_file)?;
            Some((file, metadata.len()))
        })
    }

    /// The error is the same for every cause, so it reveals nothing about files outside the folders.
    fn not_found(&self, path: &str) -> Refusal {
        Kind::NotFound.because(match self.is_empty() {
            true => "no file can be read, since the operator has named no folder".to_owned(),
            false => format!("`{}` is not a file that can be read under {self}", excerpt(path)),
        })
    }
}

impl fmt::Display for Folders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &Vec::from_iter(self.0.iter().map(|folder| folder.paths[1].to_string_lossy()))
                .join(" or "),
        )
    }
}
