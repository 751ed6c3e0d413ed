//! An evaluation as one page, with a chart of each field's accuracy and a matrix for each enum.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use super::Evaluation;
use super::score::Tally;
use super::text::{Listing, field_name, percent, value};
use crate::output::html::{Text, begin};

pub(super) struct Page<'a>(pub(super) &'a Evaluation);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let evaluation @ Evaluation { agent, score, against, .. } = self.0;
        begin(f, agent)?;
        writeln!(f, "<h1>An evaluation of <code>{}</code></h1>", Text(agent))?;
        evaluation
            .conclusions()
            .iter()
            .try_for_each(|line| writeln!(f, "<p>{}</p>", Text(line)))?;
        evaluation
            .left_out()
            .try_for_each(|line| writeln!(f, "<p class=\"alarm\">Warning: {}</p>", Text(&line)))?;

        writeln!(
            f,
            "<section><h2>Accuracy</h2><p class=\"quiet\">Each line marks a 95% interval."
        )?;
        against
            .iter()
            .try_for_each(|it| writeln!(f, "The grey bars are for {}.", Text(&it.other.config)))?;
        writeln!(f, "</p><div class=\"timeline\">")?;
        for (pointer, tally) in &score.fields {
            bar(f, field_name(pointer), tally, "own")?;
            against
                .iter()
                .filter_map(|it| it.other.fields.get(pointer))
                .try_for_each(|other| bar(f, "", other, "other"))?;
        }
        writeln!(f, "</div></section>")?;
        table(f, &evaluation.fields())?;
        for (pointer, tally) in score.fields.iter().filter(|(_, it)| !it.confusions.is_empty()) {
            matrix(f, field_name(pointer), tally)?;
        }
        evaluation
            .cases()
            .iter()
            .filter(|it| !it.rows.is_empty())
            .try_for_each(|it| table(f, it))?;
        writeln!(f, "</body></html>")
    }
}

fn bar(
    f: &mut Formatter<'_>,
    name: &str,
    Tally { accuracy, interval, .. }: &Tally,
    class: &str,
) -> fmt::Result {
    let (share, [low, high]) = (percent(*accuracy), interval.map(percent));
    writeln!(
        f,
        "<code>{}</code><svg class=\"share\" role=\"img\" aria-label=\"{share}, from {low} to {high}\">\
         <rect class=\"{class}\" width=\"{share}\" height=\"100%\"/><line x1=\"{low}\" x2=\"{high}\" y1=\"50%\" y2=\"50%\"/></svg><span>{share}</span>",
        Text(name)
    )
}

fn table(f: &mut Formatter<'_>, Listing { title, heading, rows }: &Listing) -> fmt::Result {
    writeln!(f, "<section><h2>{title}</h2><table><tr>")?;
    heading.iter().try_for_each(|name| write!(f, "<th>{name}</th>"))?;
    for row in rows {
        write!(f, "</tr>\n<tr>")?;
        row.iter().try_for_each(|cell| write!(f, "<td>{}</td>", Text(cell)))?;
    }
    writeln!(f, "</tr></table></section>")
}

fn matrix(f: &mut Formatter<'_>, name: &str, Tally { confusions, .. }: &Tally) -> fmt::Result {
    let cells = Vec::from_iter(
        confusions.iter().map(|it| (value(&it.expected), value(&it.found), it.count)),
    );
    let values =
        BTreeSet::from_iter(cells.iter().flat_map(|(expected, found, _)| [expected, found]));
    let most = cells.iter().map(|it| it.2).max().unwrap_or(1) as f64;
    writeln!(
        f,
        "<section><h2>Confusions in <code>{}</code></h2><table><tr><th>expected ↓, found →</th>",
        Text(name)
    )?;
    values.iter().try_for_each(|found| write!(f, "<th>{}</th>", Text(found)))?;
    for expected in values.iter().filter(|value| cells.iter().any(|it| it.0 == ***value)) {
        write!(f, "</tr>\n<tr><td>{}</td>", Text(expected))?;
        for found in &values {
            let count: usize =
                cells.iter().filter(|it| (&it.0, &it.1) == (expected, found)).map(|it| it.2).sum();
            let (colour, strength) = (
                if expected == found { "61 148 101" } else { "201 86 47" },
                0.6 * count as f64 / most,
            );
            write!(f, "<td style=\"background: rgb({colour} / {strength:.2})\">{count}</td>")?;
        }
    }
    writeln!(f, "</tr></table></section>")
}
