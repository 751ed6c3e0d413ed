//! `--trace`: one input's tree, with each run's own steps in order and its children inside them.

use lazaret::children::{Record, Step, Verdict, Way};
use lazaret::{Failure, Report, Spend, Status};

use super::{TreeNode, brief, rights, spent};

pub(crate) fn trace(report: &Report) -> TreeNode {
    let source =
        if report.source.is_empty() { String::new() } else { format!(" on {}", report.source) };
    let mut below = steps(&report.transcript, &report.children);
    below.extend(report.outcome.as_ref().err().map(error));
    below.extend(report.caveats.iter().map(|caveat| TreeNode::line("caveat", &caveat.message)));
    TreeNode::run(&report.agent, &heading(&source, Some(report.status()), report.spend), below)
}

fn heading(role: &str, status: Option<Status>, spend: Spend) -> String {
    format!("{role}: {} ({})", status.map_or("running", Status::as_str), spent(spend))
}

fn role(child: &Record) -> String {
    let way = match child.way {
        Way::Tool => "as a tool",
        Way::Spawn => "spawned",
        Way::Branch => "a branch",
        Way::Alternative => "an alternative",
        Way::Verifier => "verifying",
        Way::Background => "in the background",
        _ => "a child",
    };
    if child.name.starts_with(&child.agent) {
        format!(", {way}")
    } else {
        format!(", {way} run by {}", child.agent)
    }
}

fn branch(child: &Record) -> TreeNode {
    let (scope, dropped) = (&child.scope, &child.dropped);
    let granted = rights(
        scope.capabilities(),
        scope.accounts().into_iter().flatten(),
        scope.classifications(),
    );
    let refused = rights(&dropped.capabilities, &dropped.accounts, &dropped.classifications);
    let mut entries =
        vec![TreeNode::line("granted", &granted.unwrap_or_else(|| "nothing".to_owned()))];
    entries.extend(refused.map(|refused| TreeNode::line("dropped", &refused)));
    entries.extend(
        child.tainted_by.as_ref().map(|taint| TreeNode::line("tainted", &format!("by {taint}"))),
    );
    if child.withheld > 0 {
        entries.push(TreeNode::line(
            "withheld",
            &format!("{} of its parent's documents", child.withheld),
        ));
    }
    entries.extend(steps(&child.transcript, &child.children));
    entries.extend(child.error.as_ref().map(error));
    entries.extend(child.verdict.map(|verdict| {
        let word = match verdict {
            Verdict::Accepted => "accepted, and so promoted",
            Verdict::TimedOut => "rejected, as the verifier's time ran out",
            Verdict::Failed => "rejected, as the verifier failed",
            _ => "rejected",
        };
        TreeNode::line("verdict", word)
    }));
    TreeNode::run(&child.name, &heading(&role(child), child.status, child.spend), entries)
}

/// Children are recorded in the order in which the transcript starts them.
fn steps(transcript: &[Step], children: &[Record]) -> Vec<TreeNode> {
    let (mut entries, mut children) = (Vec::new(), children.iter());
    for step in transcript {
        match step {
            Step::Asked(text) => entries.push(TreeNode::line("asked", &brief(text))),
            Step::Told(text) => entries.push(TreeNode::line("told", &brief(text))),
            Step::Replied { text, calls, .. } => {
                entries.extend((!text.is_empty()).then(|| TreeNode::line("model", &brief(text))));
                let call = |(name, arguments): &(String, String)| {
                    brief(&format!("calls {name} {arguments}"))
                };
                entries.extend(calls.iter().map(|it| TreeNode::line("model", &call(it))));
            }
            Step::Called { name, result, .. } => {
                let result =
                    result.as_ref().map_or_else(Failure::to_string, |result| brief(result));
                entries.push(TreeNode::line("tool", &format!("{name} → {result}")));
            }
            Step::Planned(source) => entries.push(TreeNode::plan(source)),
            Step::Started(_) => entries.extend(children.next().map(branch)),
            _ => {}
        }
    }
    entries
}

fn error(failure: &Failure) -> TreeNode {
    TreeNode::line("error", &failure.to_string())
}
