//! `lazaret diff`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::Args;
use lazaret::review::{self, Change, Snapshot};
use lazaret::{Agent, Runtime, Task};
use serde_json::json;

use super::has_extension;
use crate::config::ConfigArg;
use crate::output::{json_line, print, shown};
use crate::publish::fetch_if_reference;
use crate::run::named_task;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_COMMENT: usize = 60_000;

#[derive(Args)]
pub(crate) struct Diff {
    /// What was reviewed: an agent, a .wasm file, a registry reference, a .toml config or a .lock
    old: PathBuf,
    /// What is to take its place
    new: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a comment for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    config: ConfigArg,
}

pub(super) fn run(args: &Diff) -> anyhow::Result<ExitCode> {
    let changes = match [&args.old, &args.new].map(|it| snapshot(it, &args.config)) {
        [Some(old), Some(new)] => review::diff_configs(old?, new?),
        [None, None] => {
            let runtime = Runtime::new(args.config.load()?)?;
            review::diff(&runtime, &task(&runtime, &args.old)?, &task(&runtime, &args.new)?)?
        }
        _ => bail!("compare two agents, or two files that end in .toml or .lock"),
    };
    let is_wider = changes.iter().any(|change| change.is_wider);
    let verdict = format!(
        "{} can do {} than {}.",
        shown(&args.new),
        if is_wider { "more" } else { "no more" },
        shown(&args.old)
    );
    print(|out| match () {
        () if args.json => {
            json_line::write(out, &json!({"is_wider": is_wider, "changes": changes}))
        }
        () if args.markdown => write_markdown(out, &changes, &verdict),
        () => writeln!(out, "{}{verdict}", String::from_iter(changes.iter().map(lines))),
    })?;
    Ok(ExitCode::from(u8::from(is_wider)))
}

fn snapshot(file: &Path, config: &ConfigArg) -> Option<anyhow::Result<Snapshot>> {
    let of_config = || Ok(Snapshot::of_config(&Runtime::new(config.load_other(file)?)?)?);
    let of_lock = || Ok(Snapshot::of_lock(file)?);
    has_extension(file, "toml")
        .then(of_config)
        .or_else(|| has_extension(file, "lock").then(of_lock))
}

fn task(runtime: &Runtime, named: &Path) -> anyhow::Result<Task> {
    match named.to_str().filter(|_| !named.exists()).and_then(fetch_if_reference) {
        Some(fetched) => fetched.map(Task::new).context("cannot fetch it"),
        None => named_task(runtime, named, None, |file| Agent::load(file)),
    }
}

/// Changed words are indented, so that none of their lines can pass for a change or a verdict.
fn lines(Change { message, words, .. }: &Change) -> String {
    let words = words.iter().flat_map(|words| words.lines()).map(|line| format!("    | {line}\n"));
    format!("{message}\n{}", String::from_iter(words))
}

/// All text from the files is inside a code block, where it makes no link, mention or markup.
fn write_markdown(out: &mut impl Write, changes: &[Change], verdict: &str) -> io::Result<()> {
    let wider = changes.iter().filter(|change| change.is_wider).count();
    match (wider, changes.len()) {
        (_, 0) => writeln!(out, "### Lazaret: nothing has changed"),
        (0, all) => writeln!(out, "### Lazaret: no more is allowed (changes: {all})"),
        (_, all) => {
            writeln!(out, "### Lazaret: more is allowed (changes: {all}, of which wider: {wider})")
        }
    }?;
    let mut body =
        format!("Verdict: {verdict}\n\n{}", String::from_iter(changes.iter().map(lines)));
    let is_cut = body.len() > MAX_COMMENT;
    body.truncate(body.floor_char_boundary(MAX_COMMENT));
    // Each line starts with our own words, so none can close the block.
    writeln!(out, "\n```text\n{}\n```", body.trim_end())?;
    if is_cut {
        writeln!(
            out,
            "\n**The rest is too long for a comment.** Run `lazaret diff` to see all of it."
        )?;
    }
    Ok(())
}
