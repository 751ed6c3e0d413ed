//! A new project: an example agent, with its own copy of the SDK and the WIT.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use include_dir::{Dir, File, include_dir};
use lazaret_core::text::{NAME_RULE, is_name};

use crate::Language;

static SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

/// The agent's name in the templates, which is replaced with the real name.
const PLACEHOLDER: &str = "my-agent";

/// Writes a project into a folder that is new or empty, and returns the agent's name.
pub fn create(folder: &Path, language: Language) -> anyhow::Result<String> {
    let (template, sdk): (_, &[_]) = match language {
        Language::Rust => (
            "templates/rust",
            &[("src", "lazaret/guest-sdk/src"), ("macros/src", "lazaret/guest-sdk/macros/src")],
        ),
        Language::Python => ("templates/python", &[("python", "")]),
        Language::JavaScript => ("templates/js", &[("js", "")]),
    };
    let mut files = Vec::from_iter(within(&WIT, "lazaret/wit"));
    for (from, to) in [("templates/all", ""), (template, "")].iter().chain(sdk) {
        files.extend(within(SDK.get_dir(from).context("a template is missing")?, to));
    }
    write(folder, files)
}

/// Like [`create`], for a plan. It has a config, and needs no SDK.
pub fn create_plan(folder: &Path) -> anyhow::Result<String> {
    write(folder, within(SDK.get_dir("templates/plan").context("a template is missing")?, ""))
}

fn write(folder: &Path, files: Vec<(PathBuf, &File<'_>)>) -> anyhow::Result<String> {
    let is_hidden =
        |entry: &fs::DirEntry| entry.file_name() == ".git" || entry.file_name() == ".DS_Store";
    let is_empty =
        fs::read_dir(folder).is_ok_and(|all| all.flatten().all(|entry| is_hidden(&entry)));
    ensure!(is_empty || !folder.exists(), "it exists, and is not an empty folder");
    let name = name_for(folder)?;
    for (path, file) in files {
        // Some templates end in `.in` so that Cargo and Git ignore them in Lazaret's own repository.
        let has_in_suffix = path.extension().is_some_and(|extension| extension == "in");
        let path = folder.join(if has_in_suffix { path.with_extension("") } else { path });
        let text = file.contents_utf8().context("a template is not text")?;
        path.parent().map(fs::create_dir_all).transpose().context("cannot make a folder in it")?;
        fs::write(path, text.replace(PLACEHOLDER, &name)).context("cannot write in it")?;
    }
    Ok(name)
}

/// The folder's name, normalised to be a valid Cargo and npm package name too.
fn name_for(folder: &Path) -> anyhow::Result<String> {
    let whole = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    let own = whole.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words =
        own.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-");
    let name = if name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name
    } else {
        format!("agent-{name}")
    };
    let name = name.trim_end_matches('-');
    ensure!(is_name(name), "its name is the agent's, and {NAME_RULE}");
    Ok(name.to_owned())
}

/// Each file under `source`, with its path under `target`.
fn within<'a>(source: &'a Dir<'a>, target: &str) -> Vec<(PathBuf, &'a File<'a>)> {
    let (mut found, mut pending) = (Vec::new(), vec![source]);
    while let Some(folder) = pending.pop() {
        pending.extend(folder.dirs().filter(|inner| !inner.path().ends_with("__pycache__")));
        let placed = |file: &'a File<'a>| {
            Some((Path::new(target).join(file.path().strip_prefix(source.path()).ok()?), file))
        };
        found.extend(folder.files().filter_map(placed));
    }
    found
}
