//! `lazaret show`, and the drawing of a single result.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use lazaret::journal::Journal;
use lazaret::{RunId, Sha, text_file};
use serde::Serialize;
use serde_json::Value;

use super::args::Show;
use super::page::{RunHistoryPage, flattened};
use crate::output::{TreeNode, brief, json_line, print, unwritable};
use crate::saved_plan;
use lazaret_service::wording::{
    audited, conclusion, ending, items, name, result, text, time, transcript,
};

pub(super) fn show(journal: &Journal, args: &Show) -> anyhow::Result<ExitCode> {
    let root = journal.history(args.run)?;
    if let Some(file) = &args.save_plan {
        return save_plan(&root, args.run, file).map(|()| ExitCode::SUCCESS);
    }
    if let Some(path) = &args.html {
        write_private(path, &RunHistoryPage(&root).to_string())
            .with_context(|| unwritable(path))?;
        return Ok(ExitCode::SUCCESS);
    }
    print(
        |out| if args.json { json_line::write(out, &root) } else { write!(out, "{}", tree(&root)) },
    )
}

/// A page can hold customers' text, so only its owner may read it, even if the file was there before.
fn write_private(path: &Path, page: &str) -> io::Result<()> {
    let mut file = text_file::private_file().create(true).truncate(true).open(path)?;
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    file.write_all(page.as_bytes())
}

fn save_plan(root: &Value, id: RunId, file: &Path) -> anyhow::Result<()> {
    let runs = flattened(root, 0);
    let (run, _) =
        runs.iter().find(|(run, _)| run["run"] == id.to_string()).unwrap_or(&(root, 0)).to_owned();
    let planned = items(&run["events"]).iter().rfind(|event| event["event"] == "planned");
    let planned = planned.with_context(|| format!("no model wrote a plan in the run {id}"))?;
    // The audit is chained and a transcript is not, so the digest there says which text is the plan.
    let is_it = |source: &&str| planned["sha256"] == Sha::of(&[source.as_bytes()]).to_string();
    let source = transcript(run).map(|(_, text)| text).find(is_it).with_context(|| {
        format!("the journal does not have the plan of the run {id}; it keeps those of runs with --record")
    })?;
    ensure!(run["tainted"].is_boolean(), "the run {id} has not ended");
    saved_plan::save(file, source, run["tainted"] == true)
}

fn tree(root: &Value) -> TreeNode {
    let started = time(root["started_unix_ms"].as_u64().unwrap_or(0));
    let mut node = branch(root, &format!("{}, {started}", source(root)));
    node.below
        .extend(conclusion(root).into_iter().map(|(label, text)| TreeNode::line(label, &text)));
    node
}

fn source(run: &Value) -> String {
    let source = run["source"].as_str().filter(|it| !it.is_empty());
    source.map(|source| format!(" on {source}")).unwrap_or_default()
}

fn branch(run: &Value, role: &str) -> TreeNode {
    let mut below: Vec<_> =
        audited(run).into_iter().map(|(label, text)| TreeNode::line(label, &text)).collect();
    let step = |(kind, text)| match kind {
        "plan" => TreeNode::plan(text),
        _ => TreeNode::line(kind, &brief(text)),
    };
    let said: Vec<_> = transcript(run).map(step).collect();
    below.extend(
        (!said.is_empty()).then(|| TreeNode { below: said, ..TreeNode::line("transcript", "") }),
    );
    below.extend(
        items(&run["children"])
            .iter()
            .map(|child| branch(child, &format!(", {}", text(&child["way"])))),
    );
    TreeNode::run(name(run), &format!("{role}: {}", ending(run)), below)
}

/// Prints a result as a JSON line, or as a tree on a terminal. `more` adds nodes to the tree only.
pub(super) fn print_result(
    line: &impl Serialize,
    is_json: bool,
    more: Vec<TreeNode>,
) -> anyhow::Result<ExitCode> {
    let value = serde_json::to_value(line)?;
    print(|out| {
        if is_json || !io::stdout().is_terminal() {
            return json_line::write(out, line);
        }
        let below = result(&value)
            .into_iter()
            .map(|(label, text)| TreeNode::line(label, &text))
            .chain(more);
        let rest = format!("{}: {}", source(&value), ending(&value));
        write!(out, "{}", TreeNode::run(name(&value), &rest, below.collect()))
    })?;
    Ok(if value["status"] == "answered" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
