//! Renders an `inspect` report for a terminal, escaping every string.

use std::io::{self, Write};

use console::style;
use lazaret_core::text::Escaped;

use super::sheet::{Block, Branch, Flagged, Sheet};
use crate::output::{TreeNode, columns};

pub(super) fn write(out: &mut impl Write, sheet: &Sheet) -> io::Result<()> {
    writeln!(out, "{}", style(Escaped(&sheet.title)).bold())?;
    sheet.blocks.iter().try_for_each(|each| block(out, each))
}

fn block(out: &mut impl Write, block: &Block) -> io::Result<()> {
    match block {
        Block::Agent(title) => {
            writeln!(out, "\n{}", style(format!("── {} ──", Escaped(title))).bold())
        }
        Block::Heading(words) => writeln!(out, "\n{}", style(words).bold()),
        Block::Facts(all) => facts(out, all.iter().map(|(label, fact)| (*label, fact))),
        Block::Note(Flagged(text, is_flagged)) => {
            writeln!(out, "{}{}", mark(*is_flagged), Escaped(text))
        }
        Block::Table(heading, rows) => {
            let row = |Flagged(cells, _): &Flagged<Vec<String>>| {
                Vec::from_iter(cells.iter().map(|it| Escaped(it).to_string()))
            };
            columns(out, heading.iter().map(|it| it.to_uppercase()), rows.iter().map(row))
        }
        Block::WideTable(heading, rows) => {
            rows.iter().try_for_each(|Flagged(cells, is_flagged)| {
                let mut cells = heading.iter().copied().zip(cells);
                cells.next().iter().try_for_each(|(_, first)| {
                    writeln!(out, "{}{}", mark(*is_flagged), Escaped(first))
                })?;
                facts(out, cells.filter(|(_, cell)| !cell.is_empty()))
            })
        }
        Block::Source(lines) => {
            lines.iter().try_for_each(|line| writeln!(out, "{}", Escaped(line)))
        }
        Block::Picture(_) => Ok(()),
        Block::Tree(root) => write!(out, "{}", node(root)),
    }
}

fn mark(is_flagged: bool) -> &'static str {
    if is_flagged { "! " } else { "" }
}

fn facts<'a>(
    out: &mut impl Write,
    mut all: impl Iterator<Item = (&'a str, &'a String)>,
) -> io::Result<()> {
    all.try_for_each(|(label, fact)| {
        writeln!(out, "  {:13} {}", label.to_lowercase(), Escaped(fact))
    })
}

fn node(branch: &Branch) -> TreeNode {
    let remark = |Flagged(text, is_flagged): &Flagged<String>| {
        TreeNode::line(if *is_flagged { "!" } else { "·" }, text)
    };
    let below = branch.remarks.iter().map(remark).chain(branch.below.iter().map(node));
    TreeNode::run(&branch.name, &format!(": {}", branch.scope), below.collect())
}
