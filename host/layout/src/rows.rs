//! Groups spans into rows, and a row's spans into cells.

use crate::{LINE_GAP, SPAN_GAP, Span, WORD_GAP, bidi};

const CELL_GAP: f64 = 1.5;

/// Edges that are closer than this line up.
const ALIGNED: f64 = 0.05;

/// The spans that share a baseline, from the left.
pub(crate) struct Row {
    pub(crate) spans: Vec<Span>,
    pub(crate) baseline: f64,
    pub(crate) size: f64,
}

pub(crate) struct Cell {
    pub(crate) text: String,
    pub(crate) left: f64,
    pub(crate) right: f64,
}

impl Row {
    /// The rows, from the top.
    pub(crate) fn group(mut spans: Vec<Span>) -> Vec<Self> {
        spans.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
        let mut rows = Vec::<Self>::new();
        for span in spans {
            let Span { baseline, size, .. } = span;
            match rows.last_mut() {
                Some(row) if baseline - row.baseline < LINE_GAP * row.size.min(size) => {
                    // A raised note mark comes first, and must not set the row's baseline.
                    if size > row.size * 1.25 {
                        (row.baseline, row.size) = (baseline, size);
                    }
                    row.spans.push(span);
                }
                _ => rows.push(Self { spans: vec![span], baseline, size }),
            }
        }
        rows.iter_mut().for_each(|row| row.spans.sort_by(|a, b| a.left.total_cmp(&b.left)));
        rows
    }

    /// How far below `above` this row is, in multiples of the font's size.
    pub(crate) fn distance_from(&self, above: &Self) -> f64 {
        (self.baseline - above.baseline) / self.size.max(above.size)
    }

    /// A narrow gap is between two cells only if the span after it lines up with one in a row nearby.
    fn starts_a_cell(&self, span: &Span, gap_start: f64, size: f64, around: &[Self]) -> bool {
        let gap = (span.left - gap_start) / size;
        let has_the_same_gap = |row: &Self| {
            let after = row.spans.partition_point(|other| other.left < gap_start);
            let is_clear =
                row.spans[..after].last().is_none_or(|it| it.right + SPAN_GAP * size <= span.left);
            let lines_up = |other: &Span| {
                (other.left - span.left).abs().min((other.right - span.right).abs())
                    < ALIGNED * size
            };
            !std::ptr::eq(row, self) && is_clear && row.spans.get(after).is_some_and(lines_up)
        };
        gap > CELL_GAP || gap >= SPAN_GAP && around.iter().any(has_the_same_gap)
    }

    /// `around` is the rows near this one, and this one too.
    pub(crate) fn cells(&self, around: &[Self], is_mirrored: bool) -> Vec<Cell> {
        let mut cells = Vec::<(Vec<&str>, f64, f64)>::new();
        let mut last_size = 0.0_f64;
        for span in &self.spans {
            let size = std::mem::replace(&mut last_size, span.size).max(span.size);
            match cells.last_mut() {
                Some((pieces, _, right)) if !self.starts_a_cell(span, *right, size, around) => {
                    // A value that is typed over a line of dots overlaps it, and is another word.
                    let is_one_word = (-0.5..=WORD_GAP).contains(&((span.left - *right) / size));
                    pieces.extend([if is_one_word { "" } else { " " }, &span.text]);
                    *right = right.max(span.right);
                }
                _ => cells.push((vec![&span.text], span.left, span.right)),
            }
        }
        let cell = |(mut pieces, left, right): (Vec<&str>, _, _)| {
            if is_mirrored {
                pieces.reverse();
            }
            let drawn = pieces.concat().split_ascii_whitespace().collect::<Vec<_>>().join(" ");
            Cell { text: bidi::in_reading_order(drawn), left, right }
        };
        cells.into_iter().map(cell).collect()
    }
}
