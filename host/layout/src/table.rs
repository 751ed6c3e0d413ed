//! Writes rows as lines. Cells that stand below one another share a column, so an empty cell keeps its tab.

use crate::rows::{Cell, Row};

/// Rows further apart than this have an empty line between them.
const PARAGRAPH_GAP: f64 = 2.0;

/// Rows further apart than this are not in one table.
const TABLE_GAP: f64 = 6.0;

/// How many rows above and below a row are compared with it.
const NEARBY: usize = 4;

const MOST_COLUMNS: usize = 64;

#[derive(Clone, Copy)]
struct Column {
    /// Stays the same when a column is inserted before it.
    id: usize,
    left: f64,
    right: f64,
}

#[derive(Default)]
struct Table {
    /// From the left.
    columns: Vec<Column>,
    /// Whether its first row is headings, and so names every column.
    has_headings: bool,
    lines: Vec<Line>,
}

struct Line {
    is_after_gap: bool,
    /// Each with the id of its column, if it is in one.
    cells: Vec<(Option<usize>, String)>,
}

pub(crate) fn write(rows: &[Row], is_mirrored: bool) -> String {
    let (mut text, mut table, mut above) = (String::new(), Table::default(), None);
    for (index, row) in rows.iter().enumerate() {
        let distance = above.replace(row).map_or(0.0, |above| row.distance_from(above));
        let cells = row.cells(
            &rows[index.saturating_sub(NEARBY)..rows.len().min(index + NEARBY + 1)],
            is_mirrored,
        );
        let placed = (distance <= TABLE_GAP).then(|| table.place(&cells)).flatten();
        let ids = placed.unwrap_or_else(|| {
            std::mem::take(&mut table).write_to(&mut text);
            table.begin(&cells)
        });
        let cells = ids.into_iter().zip(cells).map(|(id, cell)| (id, cell.text)).collect();
        table.lines.push(Line { is_after_gap: distance > PARAGRAPH_GAP, cells });
    }
    table.write_to(&mut text);
    text.truncate(text.trim_end().len());
    text
}

/// Whether text is mostly digits, as an amount or a date is.
pub(crate) fn is_number(text: &str) -> bool {
    let count = |is_it: fn(char) -> bool| text.chars().filter(|it| is_it(*it)).count();
    count(char::is_numeric) > count(char::is_alphabetic)
}

fn are_headings(cells: &[Cell]) -> bool {
    cells.len() >= 3 && !cells.iter().any(|cell| is_number(&cell.text))
}

impl Column {
    fn overlap(&self, cell: &Cell) -> f64 {
        self.right.min(cell.right) - self.left.max(cell.left)
    }
}

impl Table {
    /// Makes a column for each cell of the first row.
    fn begin(&mut self, cells: &[Cell]) -> Vec<Option<usize>> {
        if !(2..=MOST_COLUMNS).contains(&cells.len()) {
            return vec![None; cells.len()];
        }
        self.has_headings = are_headings(cells);
        let column = |(id, cell): (_, &Cell)| Column { id, left: cell.left, right: cell.right };
        self.columns = cells.iter().enumerate().map(column).collect();
        (0..cells.len()).map(Some).collect()
    }

    /// The column of each cell, or `None` if the row starts another table.
    fn place(&mut self, cells: &[Cell]) -> Option<Vec<Option<usize>>> {
        let touched = |cell: &Cell| self.columns.iter().filter(|it| it.overlap(cell) > 0.0).count();
        if let [cell] = cells {
            // A line across several columns is a heading or a paragraph, and gets no tabs.
            let is_in_a_column = self.columns.len() >= 3 && touched(cell) == 1;
            let column = self.columns.iter().find(|it| is_in_a_column && it.overlap(cell) > 0.0);
            return Some(vec![column.map(|column| column.id)]);
        }
        let new = cells.iter().filter(|cell| touched(cell) == 0).count();
        let is_other_headings = are_headings(cells)
            && (cells.iter().any(|cell| touched(cell) > 1) || (new > 0 && !self.has_headings));
        let is_unrelated = new > 1 && !self.has_headings;
        if is_other_headings || is_unrelated || self.columns.len() + new > MOST_COLUMNS {
            return None;
        }
        let (mut columns, mut ids, mut first_free) = (self.columns.clone(), Vec::new(), 0);
        for (index, cell) in cells.iter().enumerate() {
            let place = self.column_for(&mut columns, first_free, cell, cells.get(index + 1))?;
            ids.push(Some(columns[place].id));
            first_free = place + 1;
        }
        self.columns = columns;
        Some(ids)
    }

    /// Finds or makes the cell's column, which must be at `first_free` or after it.
    fn column_for(
        &self,
        columns: &mut Vec<Column>,
        first_free: usize,
        cell: &Cell,
        next: Option<&Cell>,
    ) -> Option<usize> {
        let mut touched = (first_free..columns.len()).filter(|&it| columns[it].overlap(cell) > 0.0);
        let place = match (touched.next(), touched.next_back()) {
            // Numbers are set flush right, so a long one reaches into the column on its left.
            (Some(_), Some(last)) if is_number(&cell.text) && next.is_none() => return Some(last),
            (Some(first), Some(_)) => return Some(first),
            (Some(only), None) => only,
            // Two headings that stand close together were taken for one.
            (None, _)
                if let Some(shared) = columns.iter().rposition(|it| it.overlap(cell) > 0.0) =>
            {
                if !self.has_headings || self.lines.len() > 3 || shared + 1 != first_free {
                    return None;
                }
                let right = std::mem::replace(&mut columns[shared].right, cell.left);
                columns.insert(first_free, Column { id: columns.len(), left: cell.left, right });
                first_free
            }
            (None, _) => {
                let after = columns.partition_point(|column| column.left < cell.left);
                let is_free = |place: &usize| {
                    let is_wanted = |it: &Column| next.is_some_and(|next| it.overlap(next) > 0.0);
                    *place >= first_free && columns.get(*place).is_some_and(|it| !is_wanted(it))
                };
                // A short cell need not be below its heading. A number then stands to the right of it.
                let beside = [after.checked_sub(1), Some(after)].into_iter().flatten();
                // With no headings, a number that is below no other starts a column.
                let is_new = !self.has_headings && is_number(&cell.text);
                let mut beside = beside.filter(|place| !is_new && is_free(place));
                let nearest = match is_number(&cell.text) {
                    true => beside.next(),
                    false => beside.max_by(|&a, &b| {
                        columns[a].overlap(cell).total_cmp(&columns[b].overlap(cell))
                    }),
                };
                nearest.unwrap_or_else(|| {
                    let place = after.max(first_free);
                    let id = columns.len();
                    columns.insert(place, Column { id, left: cell.left, right: cell.right });
                    place
                })
            }
        };
        let column = &mut columns[place];
        (column.left, column.right) = (column.left.min(cell.left), column.right.max(cell.right));
        Some(place)
    }

    fn write_to(self, text: &mut String) {
        for line in self.lines {
            text.extend((line.is_after_gap && !text.is_empty()).then_some('\n'));
            let mut tabs = 0;
            for (index, (id, cell)) in line.cells.into_iter().enumerate() {
                let place = self.columns.iter().position(|column| Some(column.id) == id);
                let wanted = place.unwrap_or(index).max(tabs + usize::from(index > 0));
                text.extend(std::iter::repeat_n('\t', wanted - tabs));
                text.push_str(&cell);
                tabs = wanted;
            }
            text.push('\n');
        }
    }
}
