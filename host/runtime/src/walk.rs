//! Finds the inputs under a path.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::Input;

/// What file managers and Git leave in folders. Every other name is an input, hidden or not.
const LITTER: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".gitkeep"];

/// The file at `path`, or every file under it, in order of name.
///
/// Whoever filled the folder is not trusted to point elsewhere, so a link inside it is not
/// followed. Like anything else that cannot be read, it is an input that fails.
pub fn walk(path: impl Into<PathBuf>) -> impl Iterator<Item = Input> + Send + 'static {
    let root = path.into();
    let is_folder = root.is_dir();
    // A path that the operator names may be a link or a pipe, as `<(command)` is.
    let itself = (!is_folder).then(|| Input::file(&root));
    let entries =
        is_folder.then(|| WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter());
    let entries =
        entries.into_iter().flat_map(|entries| entries.filter_entry(|entry| !is_litter(entry)));
    itself.into_iter().chain(entries.filter_map(move |entry| input_for(entry, &root)))
}

fn is_litter(entry: &DirEntry) -> bool {
    LITTER.iter().any(|name| entry.file_name() == *name)
}

fn input_for(entry: Result<DirEntry, walkdir::Error>, root: &Path) -> Option<Input> {
    let entry = match entry {
        Ok(entry) => entry,
        Err(error) => {
            let cause = error
                .io_error()
                .map_or_else(|| "the folder cannot be listed".to_owned(), ToString::to_string);
            return Some(Input::unreadable(error.path().unwrap_or(root), cause));
        }
    };
    match entry.file_type() {
        kind if kind.is_dir() => None,
        kind if kind.is_file() => Some(Input::file(entry.into_path())),
        kind if kind.is_symlink() => Some(Input::unreadable(
            entry.path(),
            "a link inside a folder is not followed; name it directly to read it",
        )),
        _ => Some(Input::unreadable(entry.path(), "it is a pipe, a socket or a device")),
    }
}
