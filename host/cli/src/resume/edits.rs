//! A result that replaces an earlier one is appended like any other, so that a kill loses neither.
//! When the batch closes, the new row is moved to the earlier row's position.

use std::collections::BTreeMap;
use std::ops::Range;

/// A row of the result file.
#[derive(Clone)]
pub(super) struct Row {
    pub(super) run: String,
    range: Range<u64>,
    /// The offset where the row belongs, which is that of its input's first row.
    pub(super) position: u64,
}

#[derive(Default)]
pub(super) struct Edits {
    /// The rows to move or delete, by start offset. Each has its new position, or `None` if it is deleted.
    leaving: BTreeMap<u64, (Range<u64>, Option<u64>)>,
    /// The runs that have no row once the edits are made.
    pub(super) replaced_runs: Vec<String>,
}

impl Row {
    pub(super) fn new(run: String, range: Range<u64>) -> Self {
        Self { run, position: range.start, range }
    }
}

impl Edits {
    /// Records that `new` replaces `old`. Returns `new` with the position of `old`.
    pub(super) fn replace(&mut self, old: Row, new: Row) -> Row {
        self.leaving.insert(old.range.start, (old.range, None));
        self.leaving.insert(new.range.start, (new.range.clone(), Some(old.position)));
        self.replaced_runs.extend(Some(old.run).filter(|run| *run != new.run));
        Row { position: old.position, ..new }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.leaving.is_empty()
    }

    /// The byte ranges of the current file that make up the edited file, in order.
    pub(super) fn byte_ranges(&self, length: u64) -> impl Iterator<Item = Range<u64>> {
        let (mut by_position, mut start) = (BTreeMap::new(), 0);
        for (range, position) in self.leaving.values().chain([&(length..length, None)]) {
            by_position.extend((start < range.start).then_some((start, start..range.start)));
            by_position.extend(position.map(|position| (position, range.clone())));
            start = range.end;
        }
        by_position.into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_of_each_input_takes_the_place_of_its_first() {
        let file = "aAbBcCdDeEfF";
        let row = |number: u64| Row::new(number.to_string(), 2 * number..2 * number + 2);
        let mut edits = Edits::default();
        let second_try = edits.replace(row(0), row(3));
        edits.replace(row(2), row(4));
        edits.replace(second_try, row(5));
        let edited: String =
            edits.byte_ranges(12).map(|it| &file[it.start as usize..it.end as usize]).collect();
        assert_eq!(edited, "fFbBeE");
        assert_eq!(edits.replaced_runs, ["0", "2", "3"]);
    }
}
