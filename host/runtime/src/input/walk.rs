//! Finds the inputs under a path or in a stream.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::iter::once;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cap_std::fs::FileType;
use lazaret_kernel::input_too_large;

use super::listed::{IS_A_LINK, IS_NO_FILE, Listed};
use super::mbox::{Message, Messages};
use super::splitting::{belongs_to_a_maildir, is_maildir, is_named_like_a_delivery};
use super::{InputBody, file_name, mbox, unreadable};
use crate::{Document, Input, Size, Splitting};

/// What file managers and Git leave in folders. Every other name is an input, hidden or not.
const IGNORED_FILES: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".gitkeep"];

/// The names in a Maildir that are not mail, besides `tmp` (unfinished deliveries). `*` matches any suffix.
#[rustfmt::skip]
const MAILDIR_HOUSEKEEPING: [&str; 11] = [
    "dovecot.index*", "dovecot.list*", "dovecot.mailbox.log*", "dovecot-*", "courierimap*", "maildirfolder",
    "maildirsize", "subscriptions", ".uidvalidity", ".mbsyncstate", ".notmuch",
];

type Inputs = Box<dyn Iterator<Item = Input> + Send>;

#[derive(Clone, Copy)]
struct Rules {
    limit: Size,
    splitting: Splitting,
}

impl Input {
    /// As [`Job::walk`], with the choice of splitting.
    #[doc(hidden)]
    pub fn walk(
        path: PathBuf,
        limit: Size,
        splitting: Splitting,
    ) -> impl Iterator<Item = Input> + Send + 'static {
        once(path).flat_map(move |path| Rules { limit, splitting }.at(path))
    }

    /// As [`Job::split`], with the choice of splitting.
    #[doc(hidden)]
    pub fn split(
        source: String,
        stream: impl Read + Send + 'static,
        limit: Size,
        splitting: Splitting,
    ) -> impl Iterator<Item = Input> + Send + 'static {
        once((source, stream)).flat_map(move |(source, stream)| {
            let rules = Rules { limit, splitting: splitting.for_name(Path::new(&source)) };
            rules.in_stream(source.clone(), source, Ok(stream))
        })
    }
}

impl Input {
    /// Splits a file that a walk left whole, ignoring its name and folder, to match version 0.1.0's batches.
    #[doc(hidden)]
    pub fn split_legacy(self, limit: Size) -> impl Iterator<Item = Input> + Send + 'static {
        let rules = Rules { limit, splitting: Splitting::WithoutBareSeparators };
        match &self.body {
            InputBody::Found(path, entry) => rules.in_opened(path, open(path, entry.as_ref())),
            _ => Box::new(once(self)),
        }
    }
}

impl Rules {
    fn unsplit_if(self, is_forbidden: bool) -> Self {
        Self { splitting: self.splitting.unless(is_forbidden), ..self }
    }

    fn for_file(self, path: &Path) -> Self {
        let splitting = self.splitting.for_name(path);
        Self { splitting, ..self }.unsplit_if(is_named_like_a_delivery(path))
    }

    /// The inputs at a path that the operator named. It may be a link, or a pipe such as `<(command)`.
    fn at(self, path: PathBuf) -> Inputs {
        let real = || path.canonicalize().unwrap_or_default();
        match fs::metadata(&path) {
            Ok(found) if found.is_dir() => match Listed::top(&path) {
                Ok(top) => self.unsplit_if(belongs_to_a_maildir(&real())).in_folder(path, top),
                Err(error) => failed(&path, error),
            },
            Ok(found) if found.is_file() => {
                let real = real();
                let is_in_maildir = real.parent().is_some_and(belongs_to_a_maildir);
                self.for_file(&real).unsplit_if(is_in_maildir).in_file(path, None)
            }
            _ => self.for_file(&path).in_opened(&path, File::open(&path)),
        }
    }

    fn in_folder(self, path: PathBuf, folder: Listed) -> Inputs {
        let mut entries = match sorted_entries(&folder) {
            Ok(entries) => entries,
            Err(error) => return failed(&path, error),
        };
        let has_folder =
            |wanted: &str| entries.iter().any(|(name, kind)| **name == *wanted && kind.is_dir());
        let rules = self.unsplit_if(is_maildir(has_folder));
        let has_housekeeping = has_folder("cur") && has_folder("new");
        entries.retain(|(name, _)| is_input(&name.to_string_lossy(), has_housekeeping));
        Box::new(entries.into_iter().flat_map(move |(name, kind)| {
            let (path, entry) = (path.join(&*name), folder.join(&*name));
            match kind {
                _ if kind.is_dir() => rules.in_folder(path, entry),
                _ if kind.is_file() => rules.in_file(path, Some(entry)),
                _ if kind.is_symlink() => failed(&path, IS_A_LINK),
                _ => failed(&path, IS_NO_FILE),
            }
        }))
    }

    /// Any file but an mbox is left unread until its run starts.
    fn in_file(self, path: PathBuf, entry: Option<Listed>) -> Inputs {
        let (rules, mut start) = (self.for_file(&path), [0; mbox::START_LENGTH]);
        if rules.splitting != Splitting::Never
            && let Ok(mut file) = open(&path, entry.as_ref())
            && file.read_exact(&mut start).is_ok()
            && mbox::may_begin_with(&start)
        {
            return rules.in_opened(&path, Ok(Cursor::new(start).chain(file)));
        }
        Box::new(once(Input::new(
            path.to_string_lossy().into_owned(),
            InputBody::Found(path, entry),
        )))
    }

    fn in_opened(self, path: &Path, stream: io::Result<impl Read + Send + 'static>) -> Inputs {
        self.in_stream(path.to_string_lossy().into_owned(), file_name(path), stream)
    }

    fn in_stream(
        self,
        source: String,
        name: String,
        stream: io::Result<impl Read + Send + 'static>,
    ) -> Inputs {
        let Self { limit, splitting } = self;
        let buffered = stream.map(|stream| BufReader::with_capacity(64 << 10, stream));
        let mut messages = match buffered.and_then(|it| Messages::new(it, limit, splitting)) {
            Ok(messages) => messages,
            Err(error) => return failed(Path::new(&source), error),
        };
        Box::new((1_u64..).map_while(move |number| {
            let message = messages.next()?;
            // A single saved message often keeps its "From " line, and is still just that file.
            let is_one_of_many =
                messages.is_mbox() && (number > 1 || messages.has_more() || name.ends_with("mbox"));
            let source = if is_one_of_many { format!("{source}#{number}") } else { source.clone() };
            let (documents, caveat) = match message {
                Ok(Some(Message { bytes, caveat })) => {
                    (Ok(vec![Document::new(&name, bytes)]), caveat)
                }
                Ok(None) => (Err(input_too_large(limit)), None),
                Err(error) => (Err(unreadable(error)), None),
            };
            Some(Input {
                caveats: Vec::from_iter(caveat),
                ..Input::new(source, InputBody::Loaded(documents))
            })
        }))
    }
}

fn open(path: &Path, entry: Option<&Listed>) -> io::Result<File> {
    entry.map_or_else(|| File::open(path), |entry| entry.open_file().map(|(file, _)| file))
}

fn failed(path: &Path, cause: impl std::fmt::Display) -> Inputs {
    Box::new(once(Input::unreadable(path, cause)))
}

/// Only names are kept, since a folder may have millions of files.
fn sorted_entries(folder: &Listed) -> io::Result<Vec<(Box<OsStr>, FileType)>> {
    let entries = folder.open_folder()?.entries()?.map(|entry| {
        let entry = entry?;
        let kind = match entry.file_type()? {
            // Some file systems list no types.
            kind if kind == FileType::unknown() => {
                entry.metadata().map_or(kind, |it| it.file_type())
            }
            kind => kind,
        };
        Ok((entry.file_name().into_boxed_os_str(), kind))
    });
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    Ok(entries)
}

fn is_input(name: &str, is_in_maildir: bool) -> bool {
    let matches = |known: &&str| {
        known.strip_suffix('*').map_or(name == *known, |start| name.starts_with(start))
    };
    let is_housekeeping = || name == "tmp" || MAILDIR_HOUSEKEEPING.iter().any(matches);
    !(IGNORED_FILES.contains(&name) || is_in_maildir && is_housekeeping())
}
