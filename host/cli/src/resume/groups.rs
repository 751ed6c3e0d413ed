//! Joins the rows of one input, which has several under `--rows` or `--each-attachment`.

use std::collections::HashSet;
use std::ops::Range;

use super::rows::Fields;

pub(super) struct RowGroup {
    /// Those of its first row that did not answer, or else of its first row.
    pub(super) fields: Fields,
    pub(super) range: Range<u64>,
    pub(super) count: usize,
    sources: HashSet<String>,
    last_source: String,
    has_last_answered: bool,
}

impl RowGroup {
    pub(super) fn new(fields: Fields, range: Range<u64>) -> Self {
        let (last_source, has_last_answered) = (fields.source.clone(), fields.is_answered());
        Self { fields, range, count: 1, sources: HashSet::new(), last_source, has_last_answered }
    }

    /// After a kill, a resumed run's new rows can follow its old ones, which have the same run id.
    pub(super) fn goes_on_with(&self, row: &Fields) -> bool {
        let is_its_next = match row.source == self.last_source {
            true => self.has_last_answered && row.is_answered(),
            false => {
                mail_of(&row.source) == mail_of(&self.last_source)
                    && mail_of(&row.source) != self.last_source
                    && !self.sources.contains(&row.source)
            }
        };
        row.run == self.fields.run && is_its_next
    }

    pub(super) fn add(&mut self, row: Fields, range: Range<u64>) {
        self.sources.insert(std::mem::replace(&mut self.last_source, row.source.clone()));
        (self.range.end, self.count, self.has_last_answered) =
            (range.end, self.count + 1, row.is_answered());
        if self.fields.is_answered() {
            self.fields = row;
        }
    }
}

/// The source of the mail, given that of one of its attachments. A number is a message of an mbox.
pub(crate) fn mail_of(source: &str) -> &str {
    source
        .rsplit_once('#')
        .filter(|(_, name)| !name.chars().all(|it| it.is_ascii_digit()))
        .map_or(source, |(mail, _)| mail)
}
