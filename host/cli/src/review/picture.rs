//! Draws the ways of an `inspect` report as SVG: a tree from untrusted content, with a row for each way.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use lazaret::review::{Sink, TextRoute};

use super::ways::{carried, end, guard, is_unguarded};
use crate::output::html::Text;

const ROW: usize = 54;
const BOX_HEIGHT: usize = 40;
const BOX_WIDTH: usize = 130;
const COLUMN: usize = 160;
/// The room for the words on a way's last arrow.
const LAST_ARROW: usize = 220;
const END_WIDTH: usize = 290;
const LETTER_WIDTH: usize = 7;

pub(super) struct Picture<'a>(pub(super) &'a [TextRoute]);

impl Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(depth) = self.0.iter().map(|way| way.path.len()).max() else { return Ok(()) };
        let mut ways = Vec::from_iter(self.0);
        // An agent's own ways come before its children's, so no two lines cross.
        ways.sort_by_key(|way| &way.path);
        let ends_at = depth * COLUMN + BOX_WIDTH + LAST_ARROW;
        let (width, height) = (ends_at + END_WIDTH + 2, ways.len() * ROW);
        writeln!(
            f,
            r#"<div class="ways"><svg viewBox="-1 0 {width} {height}" width="{width}" role="img" aria-label="The ways that the table below lists">"#
        )?;
        node(f, (0, 0), BOX_WIDTH, "source", ["Untrusted", "content"])?;
        // The row of each box that has been drawn, by the path that leads to it.
        let mut rows = BTreeMap::from([(&[][..], 0)]);
        for (row, way) in ways.into_iter().enumerate() {
            for length in 1..=way.path.len() {
                if !rows.contains_key(&way.path[..length]) {
                    rows.insert(&way.path[..length], row);
                    arrow(
                        f,
                        (length - 1, rows[&way.path[..length - 1]]),
                        (length * COLUMN, row),
                        "",
                    )?;
                    node(
                        f,
                        (length * COLUMN, row),
                        BOX_WIDTH,
                        "",
                        [&way.path[length - 1], "agent"],
                    )?;
                }
            }
            last_step(f, way, (way.path.len(), rows[&way.path[..]]), (ends_at, row))?;
        }
        writeln!(f, "</svg></div>")
    }
}

fn last_step(
    f: &mut Formatter<'_>,
    way: &TextRoute,
    from: (usize, usize),
    (x, row): (usize, usize),
) -> fmt::Result {
    let (class, held_by) = match () {
        () if way.if_granted => ("possible", "if granted"),
        () if way.needs_approval => ("guarded", "a person approves"),
        () if way.is_unguarded_write => ("open", "unguarded write"),
        () if is_unguarded(way) => ("open", "no approval"),
        () if way.sink == Sink::RemoteModel => ("", "your choice of provider"),
        () => ("guarded", "bounds or rules"),
    };
    writeln!(f, "<g><title>{}; {}</title>", Text(&end(way)), Text(&guard(way)))?;
    arrow(f, from, (x, row), class)?;
    let (words_at, y) = (x - 10, middle(row));
    for (words, y) in [(carried(way), y - 6), (held_by, y + 14)] {
        writeln!(
            f,
            r#"<text class="quiet" text-anchor="end" x="{words_at}" y="{y}">{words}</text>"#
        )?;
    }
    node(
        f,
        (x, row),
        END_WIDTH,
        class,
        [&way.capability, way.destination.as_ref().unwrap_or(&end(way))],
    )?;
    writeln!(f, "</g>")
}

fn middle(row: usize) -> usize {
    row * ROW + ROW / 2
}

fn arrow(
    f: &mut Formatter<'_>,
    (column, from_row): (usize, usize),
    (x, row): (usize, usize),
    class: &str,
) -> fmt::Result {
    let (start, from, to) = (column * COLUMN + BOX_WIDTH, middle(from_row), middle(row));
    writeln!(f, r#"<path class="{class}" d="M{start} {from}h12V{to}H{x}m-6 -4l6 4l-6 4"/>"#)
}

fn node(
    f: &mut Formatter<'_>,
    (x, row): (usize, usize),
    width: usize,
    class: &str,
    lines: [&str; 2],
) -> fmt::Result {
    let top = middle(row) - BOX_HEIGHT / 2;
    writeln!(
        f,
        r#"<rect class="{class}" x="{x}" y="{top}" width="{width}" height="{BOX_HEIGHT}" rx="5"/>"#
    )?;
    for (line, (class, down)) in lines.into_iter().zip([("name", 17), ("quiet", 32)]) {
        let short = console::truncate_str(line, (width - 16) / LETTER_WIDTH, "…");
        writeln!(
            f,
            r#"<text class="{class}" x="{}" y="{}">{}</text>"#,
            x + 8,
            top + down,
            Text(&short)
        )?;
    }
    Ok(())
}
