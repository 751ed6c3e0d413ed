//! Finds the parts of a page that are read down one side and then down the other.
//!
//! A table has gaps between its columns too, so a gap alone proves nothing. The text on both sides of it
//! must be prose, or the two sides must be unrelated blocks.

use std::ops::Range;

use crate::Span;
use crate::rows::Row;
use crate::table::is_number;

const NARROWEST_GUTTER: f64 = 0.7;
const FEWEST_LINES: usize = 3;

/// Rows further apart than this are different sections of the page. Word's usual paragraphs are 2.3 apart.
const SECTION_GAP: f64 = 2.4;

/// These keep the work linear in the size of the page.
const MOST_GUTTERS: usize = 32;
const MOST_SPLITS_DEEP: usize = 6;

/// An upright strip with no text in it.
struct Gutter {
    rows: Range<usize>,
    left: f64,
    right: f64,
}

/// The page's blocks in reading order. Each is read row by row.
pub(crate) fn split(rows: Vec<Row>) -> Vec<Vec<Row>> {
    let (mut blocks, mut pending) = (Vec::new(), vec![(rows, 0)]);
    while let Some((mut rows, depth)) = pending.pop() {
        let Some(gutter) = (depth < MOST_SPLITS_DEEP).then(|| best_gutter(&rows)).flatten() else {
            blocks.push(rows);
            continue;
        };
        let below = rows.split_off(gutter.rows.end);
        let beside = rows.split_off(gutter.rows.start).into_iter().flat_map(|row| row.spans);
        let (left, right) = beside.partition(|span| span.left < gutter.left);
        let last_first = [below, Row::group(right), Row::group(left), rows];
        pending.extend(last_first.map(|rows| (rows, depth + 1)));
    }
    blocks
}

fn best_gutter(rows: &[Row]) -> Option<Gutter> {
    let mut gutters = gutters(rows);
    gutters.sort_by_key(|gutter| std::cmp::Reverse(gutter.rows.len()));
    gutters.into_iter().take(MOST_GUTTERS).find_map(|gutter| {
        let prose = Gutter { rows: prose_within(rows, &gutter), ..gutter };
        let is_between_prose = sides(rows, &prose).iter().all(|side| is_prose(side));
        is_between_prose.then_some(prose).or_else(|| unrelated_blocks(rows, &gutter))
    })
}

/// Follows each gap down the page, until text closes it.
fn gutters(rows: &[Row]) -> Vec<Gutter> {
    let all = || rows.iter().flat_map(|row| &row.spans);
    let first = all().map(|span| span.left).fold(f64::MAX, f64::min);
    let last = all().map(|span| span.right).fold(f64::MIN, f64::max);
    let (mut open, mut closed) = (Vec::<Gutter>::new(), Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let is_wide = |(left, right): &(f64, f64)| right - left >= NARROWEST_GUTTER * row.size;
        let mut reach = first;
        let edges = row.spans.iter().map(|span| (span.left, span.right)).chain([(last, last)]);
        let gaps = edges.map(|(left, right)| {
            let gap = (reach, left);
            reach = reach.max(right);
            gap
        });
        let gaps: Vec<_> = gaps.filter(is_wide).take(MOST_GUTTERS).collect();
        let mut next = Vec::new();
        for gutter in open {
            let count = next.len();
            let shared = gaps.iter().map(|gap| (gap.0.max(gutter.left), gap.1.min(gutter.right)));
            let rows = gutter.rows.start..index + 1;
            let narrowed = |(left, right)| Gutter { rows: rows.clone(), left, right };
            next.extend(shared.filter(is_wide).map(narrowed));
            if next.len() == count {
                closed.push(gutter);
            }
        }
        for (left, right) in gaps {
            if !next.iter().any(|gutter| gutter.left < right && left < gutter.right) {
                next.push(Gutter { rows: index..index + 1, left, right });
            }
        }
        next.truncate(MOST_GUTTERS);
        open = next;
    }
    closed.extend(open);
    closed.retain(|it| it.rows.len() > 1 && first < it.left && it.right < last);
    closed
}

fn sides<'a>(rows: &'a [Row], gutter: &Gutter) -> [Vec<&'a Span>; 2] {
    let spans = rows[gutter.rows.clone()].iter().flat_map(|row| &row.spans);
    let (left, right) = spans.partition(|span| span.left < gutter.left);
    [left, right]
}

/// The gutter's rows, in runs that have no wide gap between them.
fn sections(rows: &[Row], gutter: &Gutter) -> Vec<Range<usize>> {
    let mut start = gutter.rows.start;
    let runs = rows[gutter.rows.clone()].chunk_by(|a, b| b.distance_from(a) <= SECTION_GAP);
    runs.map(|run| {
        start += run.len();
        start - run.len()..start
    })
    .collect()
}

/// Leaves out a table or a form above or below the prose, whose gap happens to be in the same place.
fn prose_within(rows: &[Row], gutter: &Gutter) -> Range<usize> {
    let has_prose = |section: &&Range<usize>| {
        let spans = || rows[(*section).clone()].iter().flat_map(|row| &row.spans);
        spans().filter(|span| is_long(span)).count() * 2 >= spans().count()
    };
    let sections = sections(rows, gutter);
    let Some((first, last)) = sections.iter().find(has_prose).zip(sections.iter().rfind(has_prose))
    else {
        return 0..0;
    };
    // One row above the columns holds their headings.
    let headings = sections.iter().find(|it| it.end == first.start && it.len() == 1);
    headings.unwrap_or(first).start..last.end
}

/// Whether a span has enough words to be a full line of prose.
fn is_long(span: &Span) -> bool {
    let letters = span.text.chars().filter(|character| character.is_alphabetic());
    // Chinese and Japanese have no spaces.
    let (count, unspaced) = letters.fold((0, 0), |(count, unspaced), letter| {
        (count + 1, unspaced + usize::from(('\u{3040}'..='\u{9fff}').contains(&letter)))
    });
    unspaced >= 10 || (count >= 16 && span.text.split_whitespace().nth(2).is_some())
}

/// Most lines of prose are full, and many begin in the middle of a sentence. A table's cells are not like that.
fn is_prose(side: &[&Span]) -> bool {
    let full: Vec<_> = side.iter().filter(|span| is_long(span)).collect();
    let goes_on = |span: &Span| {
        span.text.trim_start().starts_with(|it: char| it.is_alphabetic() && !it.is_uppercase())
    };
    let labels = side.iter().filter(|span| span.text.trim_end().ends_with(':')).count();
    side.len() >= FEWEST_LINES
        && full.len() * 2 > side.len()
        && full.iter().filter(|span| goes_on(span)).count() * 4 >= full.len()
        && labels * 2 < side.len()
}

/// Finds two blocks that the file draws one after the other, and that are not labels and their values. An
/// address beside another, or beside an invoice's number and date, is often like that.
fn unrelated_blocks(rows: &[Row], gutter: &Gutter) -> Option<Gutter> {
    let mut sections = sections(rows, gutter).into_iter().map(|rows| Gutter { rows, ..*gutter });
    sections.find(|section| {
        let [left, right] = sides(rows, section);
        let order = |side: &[&Span]| {
            let drawn = || side.iter().filter_map(|span| span.drawn);
            drawn().min().zip(drawn().max())
        };
        let are_drawn_apart =
            order(&left).zip(order(&right)).is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0);
        let has_labels = left.iter().filter(|it| it.text.trim_end().ends_with(':')).count() >= 2;
        // Amounts and dates belong to the rows beside them, however those are spaced.
        if !are_drawn_apart || has_labels || mostly(&left, is_number) || mostly(&right, is_number) {
            return false;
        }
        let rows = &rows[section.rows.clone()];
        let lines = [true, false].map(|is_left| {
            rows.iter()
                .filter(|row| row.spans.iter().any(|it| (it.left < section.left) == is_left))
                .count()
        });
        let fewest = lines[0].min(lines[1]);
        // Labels seldom have digits, and addresses do.
        let with_digits = left.iter().filter(|span| span.text.contains(char::is_numeric)).count();
        let are_two_texts = lines == [left.len(), right.len()] && with_digits * 3 >= left.len();
        (fewest > 1 && are_two_texts) || (fewest >= FEWEST_LINES && !are_in_step(rows, section))
    })
}

fn mostly(side: &[&Span], test: fn(&str) -> bool) -> bool {
    side.iter().filter(|span| test(&span.text)).count() * 2 > side.len()
}

/// Whether the two sides' lines line up. A form's values stand a little off their labels' lines, but all by
/// the same distance.
fn are_in_step(rows: &[Row], gutter: &Gutter) -> bool {
    let offsets = rows.iter().filter_map(|row| {
        let (first, last) = row.spans.first().zip(row.spans.last())?;
        let is_on_both_sides = first.left < gutter.left && last.left >= gutter.left;
        is_on_both_sides.then_some((last.baseline - first.baseline) / row.size)
    });
    offsets.collect::<Vec<_>>().windows(2).any(|pair| (pair[0] - pair[1]).abs() < 0.1)
}
