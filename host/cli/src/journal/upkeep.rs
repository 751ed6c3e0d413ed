//! `lazaret audit`, `prune` and `erase`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Context;
use lazaret::journal::{Filter, Head, Journal};
use lazaret::{Count, RunId};
use lazaret_core::text::counted;

use super::args::{Audit, Erase, Export};
use crate::diagnostics::say;
use crate::output::{json_line, print, shown};
use crate::resume::digest_of;

pub(super) fn audit(journal: &Journal, command: Audit) -> anyhow::Result<ExitCode> {
    match command {
        Audit::Verify { head, json } => verify(journal, head, json),
        Audit::Export(Export { parts, since, until }) => print(|out| {
            journal.export_part(out, since, until, &parts.into()).map_err(io::Error::other)?
        }),
    }
}

fn verify(journal: &Journal, head: Option<Head>, json: bool) -> anyhow::Result<ExitCode> {
    let verified = journal.verify(head)?;
    print(|out| match &verified.fault {
        _ if json => json_line::write(out, &verified),
        Some(fault) => writeln!(out, "The audit does not verify: {fault}."),
        None => {
            let against = if head.is_some() {
                "It has the head that you kept."
            } else {
                "Only a head that is kept elsewhere shows that none was rewritten."
            };
            writeln!(
                out,
                "The chain holds, over {} entries. {against}\nhead {}",
                Count(verified.entries),
                verified.head
            )
        }
    })?;
    Ok(if verified.fault.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(super) fn prune(journal: &Journal, before: SystemTime) -> anyhow::Result<ExitCode> {
    let (was_open, pruned) = (open_runs(journal, before)?, journal.prune(before)?);
    let is_open = open_runs(journal, before)?;
    for (run, what) in was_open.iter().filter(|(run, _)| !is_open.contains_key(run)) {
        say(format_args!("warning: the run {run} {what}"));
    }
    print(|out| writeln!(out, "Removed {}.", counted(pruned, "run")))
}

/// The runs started before `before` that are suspended, unfinished or have an unknown outcome.
fn open_runs(
    journal: &Journal,
    before: SystemTime,
) -> anyhow::Result<BTreeMap<RunId, &'static str>> {
    let (mut open, mut filter) = (BTreeMap::new(), Filter::default());
    for status in ["suspended", "outcome_unknown", "unfinished"] {
        (filter.status, filter.until) = (Some(status.to_owned()), Some(before));
        for run in journal.runs(&filter)? {
            let what = if run.unconfirmed_writes.is_empty() {
                "had not ended"
            } else {
                "had an unconfirmed write"
            };
            open.insert(run.run, what);
        }
    }
    Ok(open)
}

pub(super) fn erase(journal: &Journal, args: &Erase) -> anyhow::Result<ExitCode> {
    let of_file = |path: &Path| {
        let digest = std::fs::File::open(path).and_then(digest_of);
        digest.map(|(digest, _)| digest).with_context(|| format!("{}: cannot read it", shown(path)))
    };
    let digest = args.document.as_deref().map(of_file).transpose()?.or(args.sha256.clone());
    let erased = match args.run {
        Some(run) => Vec::from_iter(journal.erase(run)?.then_some(run)),
        None => journal.erase_document(&digest.unwrap_or_default())?,
    };
    print(|out| match args.run {
        Some(_) if erased.is_empty() => writeln!(out, "The journal holds no content of that run."),
        None if erased.is_empty() => {
            writeln!(
                out,
                "No recorded run has that document. For an attachment, or a message in an mbox, name its run."
            )
        }
        _ => erased.iter().try_for_each(|run| writeln!(out, "Erased the content of {run}.")),
    })
}
