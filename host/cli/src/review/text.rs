//! Renders an `inspect` report for a terminal, escaping every string.

use std::io::{self, Write};

use console::style;
use lazaret_core::text::Escaped;

use super::sheet::{Block, Branch, Marked, Sheet};
use crate::output::{Twig, columns};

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
        Block::Note(Marked(text, is_alarm)) => {
            writeln!(out, "{}{}", mark(*is_alarm), Escaped(text))
        }
        Block::Table(heading, rows) => {
            let row = |Marked(cells, _): &Marked<Vec<String>>| {
                Vec::from_iter(cells.iter().map(|it| Escaped(it).to_string()))
            };
            columns(out, heading.iter().map(|it| it.to_uppercase()), rows.iter().map(row))
        }
        Block::WideTable(heading, rows) => rows.iter().try_for_each(|Marked(cells, is_alarm)| {
            let mut cells = heading.iter().copied().zip(cells);
            cells.next().iter().try_for_each(|(_, first)| {
                writeln!(out, "{}{}", mark(*is_alarm), Escaped(first))
            })?;
            facts(out, cells.filter(|(_, cell)| !cell.is_empty()))
        }),
        Block::Tree(root) => write!(out, "{}", twig(root)),
    }
}

fn mark(is_alarm: bool) -> &'static str {
    if is_alarm { "! " } else { "" }
}

fn facts<'a>(
    out: &mut impl Write,
    mut all: impl Iterator<Item = (&'a str, &'a String)>,
) -> io::Result<()> {
    all.try_for_each(|(label, fact)| {
        writeln!(out, "  {:13} {}", label.to_lowercase(), Escaped(fact))
    })
}

fn twig(branch: &Branch) -> Twig {
    let remark = |Marked(text, is_alarm): &Marked<String>| {
        Twig::line(if *is_alarm { "!" } else { "·" }, text)
    };
    let below = branch.remarks.iter().map(remark).chain(branch.below.iter().map(twig));
    Twig::run(&branch.name, &format!(": {}", branch.scope), below.collect())
}
