//! Normalizes sources, to decide whether two of them name the same input.

use std::ffi::OsString;
use std::io;
use std::iter::once;
use std::path::{Component, Path, PathBuf};

use crate::output::{Format, escape_formulas};

#[derive(Default)]
pub(super) struct Names {
    here: PathBuf,
    /// The other folders from which the batch has been run. A relative source may start from any.
    elsewhere: Vec<PathBuf>,
    /// A CSV file holds each source as escaped by `escape_formulas`.
    is_csv: bool,
}

impl Names {
    pub(super) fn new(format: &Format, folders: impl Iterator<Item = PathBuf>) -> io::Result<Self> {
        let here = std::env::current_dir()?;
        let elsewhere = folders.filter(|folder| *folder != here).collect();
        Ok(Self { here, elsewhere, is_csv: matches!(format, Format::Csv(_)) })
    }

    /// The normalized name. It is the same for `inbox/a` and `./inbox//a`, and for a Maildir message
    /// before and after it moves from `new` to `cur`.
    pub(super) fn of(&self, source: &str) -> OsString {
        let source = if self.is_csv { escape_formulas(source) } else { source.to_owned() };
        // An mbox's first message has no number for as long as it is the only one.
        let path = resolved(&self.here, source.strip_suffix("#1").unwrap_or(&source));
        let maildir = path.parent().filter(|folder| folder.ends_with("cur")).and_then(Path::parent);
        let unseen_name = path.file_name().and_then(|name| name.to_str()?.split_once(":2,"));
        match maildir.zip(unseen_name) {
            Some((maildir, (name, _))) => maildir.join("new").join(name).into(),
            None => path.into(),
        }
    }

    /// Each name under which an earlier run can have left a result for this input.
    pub(super) fn of_input(&self, source: &str) -> Vec<OsString> {
        self.as_seen_from_each_folder(source, once(&self.here))
    }

    /// Like `of_input`, for the source of a result, whose working folder is not known.
    pub(super) fn of_result(&self, source: &str) -> Vec<OsString> {
        self.as_seen_from_each_folder(source, self.folders())
    }

    fn as_seen_from_each_folder<'a>(
        &self,
        source: &str,
        origins: impl Iterator<Item = &'a PathBuf>,
    ) -> Vec<OsString> {
        let mut names = vec![self.of(source)];
        for path in origins.filter(|_| !self.elsewhere.is_empty()).map(|it| resolved(it, source)) {
            names.extend(
                self.folders().map(|folder| self.of(&relative(&path, folder).to_string_lossy())),
            );
        }
        names.dedup();
        names
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        once(&self.here).chain(&self.elsewhere)
    }
}

/// Resolves `source` against `folder` without touching the file system, since the file may be gone.
fn resolved(folder: &Path, source: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for step in folder.join(source).components() {
        if step == Component::ParentDir {
            path.pop();
        } else {
            path.push(step);
        }
    }
    path
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    let shared =
        path.components().zip(folder.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}
