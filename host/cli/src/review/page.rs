//! Renders an `inspect` report as one self-contained HTML page.

use std::fmt::{self, Display, Formatter};

use super::picture::Picture;
use super::sheet::{Block, Branch, Flagged, Sheet};
use crate::output::html::{Text, begin, list};

pub(super) struct Page<'a>(pub(super) &'a Sheet);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        begin(f, &self.0.title)?;
        writeln!(f, "<h1>{}</h1>\n<main>", Text(&self.0.title))?;
        let mut level = 2;
        for block in &self.0.blocks {
            match block {
                Block::Agent(title) => {
                    let end = if level == 3 { "</section>" } else { "" };
                    level = 3;
                    writeln!(f, "{end}<section><h2>{}</h2>", Text(title))
                }
                Block::Heading(words) => writeln!(f, "<h{level}>{}</h{level}>", Text(words)),
                Block::Facts(facts) => list(f, facts.iter().map(|(label, fact)| (*label, fact))),
                Block::Note(Flagged(text, is_flagged)) => {
                    writeln!(f, "<p{}>{}</p>", class(*is_flagged), Prose(text))
                }
                Block::Table(heading, rows) | Block::WideTable(heading, rows) => {
                    table(f, heading, rows)
                }
                Block::Source(lines) => {
                    write!(f, "<pre>")?;
                    lines.iter().try_for_each(|line| writeln!(f, "{}", Text(line)))?;
                    writeln!(f, "</pre>")
                }
                Block::Picture(ways) => Picture(ways).fmt(f),
                Block::Tree(root) => {
                    write!(f, "<ul class=\"tree\">")?;
                    branch(f, root)?;
                    writeln!(f, "</ul>")
                }
            }?;
        }
        let end = if level == 3 { "</section>" } else { "" };
        let version = env!("CARGO_PKG_VERSION");
        writeln!(
            f,
            "{end}</main><p class=\"quiet\">Lazaret {version} read this from the files, and ran none of them.</p></body></html>"
        )
    }
}

/// Text whose backticks mark code.
struct Prose<'a>(&'a str);

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.split('`').enumerate().try_for_each(|(index, piece)| match index % 2 {
            0 => Text(piece).fmt(f),
            _ => write!(f, "<code>{}</code>", Text(piece)),
        })
    }
}

fn class(is_flagged: bool) -> &'static str {
    if is_flagged { " class=\"alarm\"" } else { "" }
}

fn table(f: &mut Formatter<'_>, heading: &[&str], rows: &[Flagged<Vec<String>>]) -> fmt::Result {
    write!(f, "<table><tr>")?;
    heading.iter().try_for_each(|words| write!(f, "<th>{}</th>", Text(words)))?;
    for Flagged(cells, is_flagged) in rows {
        write!(f, "</tr>\n<tr{}>", class(*is_flagged))?;
        // The first cell may be a name chosen by the guest, so backticks in it are not formatting.
        cells.iter().take(1).try_for_each(|cell| write!(f, "<td>{}</td>", Text(cell)))?;
        cells.iter().skip(1).try_for_each(|cell| write!(f, "<td>{}</td>", Prose(cell)))?;
    }
    writeln!(f, "</tr></table>")
}

fn branch(f: &mut Formatter<'_>, Branch { name, scope, remarks, below }: &Branch) -> fmt::Result {
    writeln!(
        f,
        "<li><strong>{}</strong> <code class=\"quiet\">{}</code><ul>",
        Text(name),
        Text(scope)
    )?;
    for Flagged(text, is_flagged) in remarks {
        writeln!(f, "<li{}>{}</li>", class(*is_flagged), Prose(text))?;
    }
    below.iter().try_for_each(|child| branch(f, child))?;
    writeln!(f, "</ul></li>")
}
