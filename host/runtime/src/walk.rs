//! Finds the inputs under a path or in a stream.

use std::ffi::OsStr;
use std::fs::{self, File, FileType};
use std::io::{self, BufReader, Read};
use std::iter::once;
use std::path::{Path, PathBuf};

use crate::Document;
use crate::input::{Body, file_name, too_large, unreadable};
use crate::mbox::Messages;
use crate::{Input, Job, Size};

/// What file managers and Git leave in folders. Every other name is an input, hidden or not.
const LITTER: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".gitkeep"];

/// What a Maildir holds besides mail and `tmp`, which has deliveries that are not done. A `*` is any ending.
#[rustfmt::skip]
const MAILDIR_HOUSEKEEPING: [&str; 11] = [
    "dovecot.index*", "dovecot.list*", "dovecot.mailbox.log*", "dovecot-*", "courierimap*", "maildirfolder",
    "maildirsize", "subscriptions", ".uidvalidity", ".mbsyncstate", ".notmuch",
];

type Inputs = Box<dyn Iterator<Item = Input> + Send>;

impl Job {
    /// The inputs at `path`: the file, or every file under the folder in order of name.
    ///
    /// An mbox gives one for each message, and a Maildir one for each delivered message. Whoever
    /// filled a folder is not trusted to point elsewhere, so a link inside it is not followed. Like
    /// anything else that cannot be read, it is an input that fails.
    pub fn walk(&self, path: impl Into<PathBuf>) -> impl Iterator<Item = Input> + Send + 'static {
        Input::walk(path.into(), self.input_size())
    }

    /// The inputs in a stream, such as standard input: all of it, or each message if it is an mbox.
    pub fn split(
        &self,
        source: &str,
        stream: impl Read + Send + 'static,
    ) -> impl Iterator<Item = Input> + Send + 'static {
        Input::split(source.to_owned(), stream, self.input_size())
    }
}

impl Input {
    /// As [`Job::walk`], for a job that runs elsewhere.
    #[doc(hidden)]
    pub fn walk(path: PathBuf, limit: Size) -> impl Iterator<Item = Input> + Send + 'static {
        // A path that the operator names may be a link, or a pipe as `<(command)` is.
        once(path).flat_map(move |path| match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => in_folder(path, limit),
            Ok(metadata) if metadata.is_file() => in_file(path, limit),
            _ => in_stream(
                path.to_string_lossy().into_owned(),
                file_name(&path),
                File::open(&path),
                limit,
            ),
        })
    }

    /// As [`Job::split`], for a job that runs elsewhere.
    #[doc(hidden)]
    pub fn split(
        source: String,
        stream: impl Read + Send + 'static,
        limit: Size,
    ) -> impl Iterator<Item = Input> + Send + 'static {
        once((source, stream))
            .flat_map(move |(source, stream)| in_stream(source.clone(), source, Ok(stream), limit))
    }
}

fn in_folder(folder: PathBuf, limit: Size) -> Inputs {
    let entries = match sorted_entries(&folder) {
        Ok(entries) => entries,
        Err(error) => return Box::new(once(Input::unreadable(&folder, error))),
    };
    Box::new(entries.into_iter().flat_map(move |(name, kind)| -> Inputs {
        let path = folder.join(&*name);
        match kind {
            _ if kind.is_dir() => in_folder(path, limit),
            _ if kind.is_file() => in_file(path, limit),
            _ if kind.is_symlink() => Box::new(once(Input::unreadable(
                &path,
                "a link inside a folder is not followed; name it directly to read it",
            ))),
            _ => Box::new(once(Input::unreadable(&path, "it is a pipe, a socket or a device"))),
        }
    }))
}

/// Only names are kept, since a folder may have millions of files.
fn sorted_entries(folder: &Path) -> io::Result<Vec<(Box<OsStr>, FileType)>> {
    let entries = fs::read_dir(folder)?.map(|entry| {
        entry.and_then(|entry| Ok((entry.file_name().into_boxed_os_str(), entry.file_type()?)))
    });
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    let is_maildir = ["cur", "new"]
        .iter()
        .all(|wanted| entries.iter().any(|(name, kind)| **name == **wanted && kind.is_dir()));
    entries.retain(|(name, _)| {
        let name = name.to_string_lossy();
        let is_housekeeping = name == "tmp"
            || MAILDIR_HOUSEKEEPING.iter().any(|known| {
                known.strip_suffix('*').map_or(name == *known, |start| name.starts_with(start))
            });
        !(LITTER.contains(&&*name) || (is_maildir && is_housekeeping))
    });
    entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    Ok(entries)
}

/// Any file but an mbox is left unread until its run starts.
fn in_file(path: PathBuf, limit: Size) -> Inputs {
    let mut start = [0; 12];
    let may_be_mbox = File::open(&path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.windows(5).any(|five| five == b"From ");
    if may_be_mbox {
        in_stream(path.to_string_lossy().into_owned(), file_name(&path), File::open(&path), limit)
    } else {
        Box::new(once(Input::file(path)))
    }
}

fn in_stream(
    source: String,
    name: String,
    stream: io::Result<impl Read + Send + 'static>,
    limit: Size,
) -> Inputs {
    let mut messages = match stream
        .and_then(|stream| Messages::new(BufReader::with_capacity(64 << 10, stream), limit))
    {
        Ok(messages) => messages,
        Err(error) => return Box::new(once(Input::unreadable(Path::new(&source), error))),
    };
    Box::new((1_u64..).map_while(move |number| {
        let message = messages.next()?;
        // A single saved message often keeps its "From " line, and is still just that file.
        let is_one_of_many =
            messages.is_mbox() && (number > 1 || messages.has_more() || name.ends_with("mbox"));
        let source = if is_one_of_many { format!("{source}#{number}") } else { source.clone() };
        let bytes =
            message.map_err(unreadable).and_then(|bytes| bytes.ok_or_else(|| too_large(limit)));
        Some(Input {
            source,
            body: Body::Loaded(bytes.map(|bytes| vec![Document::new(&name, bytes)])),
        })
    }))
}
