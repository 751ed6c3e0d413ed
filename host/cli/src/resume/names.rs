//! When two sources name the same input.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::output::{Format, guarded};

#[derive(Default)]
pub(super) struct Names {
    here: PathBuf,
    /// A table holds a source as `guarded` spells it.
    is_csv: bool,
}

impl Names {
    pub(super) fn new(format: &Format) -> io::Result<Self> {
        Ok(Self { here: std::env::current_dir()?, is_csv: matches!(format, Format::Csv(_)) })
    }

    /// The same for `inbox/a` and `./inbox//a`, and for a Maildir's message before and after it is seen.
    pub(super) fn of(&self, source: &str) -> OsString {
        let source = if self.is_csv { guarded(source) } else { source.to_owned() };
        let mut path = PathBuf::new();
        // An mbox's first message has no number for as long as it is the only one.
        for step in self.here.join(source.strip_suffix("#1").unwrap_or(&source)).components() {
            if step == Component::ParentDir {
                path.pop();
            } else {
                path.push(step);
            }
        }
        let maildir = path.parent().filter(|folder| folder.ends_with("cur")).and_then(Path::parent);
        let unseen_name = path.file_name().and_then(|name| name.to_str()?.split_once(":2,"));
        match maildir.zip(unseen_name) {
            Some((maildir, (name, _))) => maildir.join("new").join(name).into(),
            None => path.into(),
        }
    }
}
