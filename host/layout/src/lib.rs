//! Puts the pieces of text on a page in the order in which a person reads them.
//!
//! The PDF reader uses this inside its sandbox, and OCR uses it on the host. Text is read across
//! the page, so that a label stays beside its value. Columns of prose are the exception.

mod bidi;
mod columns;
mod rows;
mod table;

pub use self::bidi::is_right_to_left;
use self::rows::Row;

/// Pieces that are closer than this belong to one word. All gaps are multiples of the font's size.
pub const WORD_GAP: f64 = 0.15;

/// A caller must start a new [`Span`] at a gap as wide as this, since it may lie between two columns.
pub const SPAN_GAP: f64 = 0.9;

/// Baselines that are closer than this belong to one line.
pub const LINE_GAP: f64 = 0.6;

/// Words that stand together on one line. Distances grow to the right and downwards, in any unit.
#[derive(Debug, Clone)]
pub struct Span {
    /// The characters from left to right, whatever their script.
    pub text: String,
    /// Where the first character starts.
    pub left: f64,
    /// Where the last character ends.
    pub right: f64,
    /// The line that the characters stand on.
    pub baseline: f64,
    /// The font's size.
    pub size: f64,
    /// The span's place in the order in which the file draws its text, if there is such an order.
    pub drawn: Option<usize>,
}

/// The page's text, with a line for each row and a tab between cells.
pub fn text_of(mut spans: Vec<Span>) -> String {
    let is_placed = |it: &Span| (it.left + it.right + it.baseline + it.size).is_finite();
    spans.retain(|span| is_placed(span) && !span.text.trim().is_empty());
    // A mirrored page can be laid out like any other, and then its columns come from the right.
    let is_mirrored = bidi::is_mostly_right_to_left(spans.iter().flat_map(|it| it.text.chars()));
    for span in spans.iter_mut().filter(|_| is_mirrored) {
        (span.left, span.right) = (-span.right, -span.left);
    }
    let blocks = columns::split(Row::group(spans));
    let texts = blocks.iter().map(|rows| table::write(rows, is_mirrored));
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests;
