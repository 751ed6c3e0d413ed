//! The results that earlier runs of a batch left, each found by its input's name and content.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use anyhow::Context;
use lazaret::{Input, Report, Size};
use serde::Deserialize;
use serde_json::Value;

use super::edits::{Edits, Row};
use super::groups::{RowGroup, mail_of};
use super::names::Names;
use super::note::{InputContent, Note, Rerun};
use super::records::{RunStates, SENT, SavedResult};
use super::rows::{self, Fields};
use super::sidecar::Sidecar;
use crate::args::STDIN;
use crate::output::Format;

const DAMAGED: &str = "a kept result is damaged";

type Key = (OsString, InputContent);

#[derive(Default)]
pub(crate) struct EarlierResults {
    /// A key can have several results, since the same path can be given twice.
    entries: BTreeMap<Key, Vec<Entry>>,
    names: Names,
    /// The position of the last row that answered.
    pub(super) last_answer: u64,
}

pub(super) enum Entry {
    /// The run id of a row that answered. This result is final.
    Answered(Box<str>),
    Open(Box<OpenResult>),
}

/// An input whose latest result is a failure, or is not in the result file yet.
pub(super) struct OpenResult {
    pub(super) fields: Fields,
    pub(super) note: Note,
    /// The input's current row in the result file.
    pub(super) row: Option<Row>,
    /// The latest result, if the result file does not have it yet.
    pub(super) unwritten: Option<Value>,
    /// A later result for the same input replaces it.
    was_retried: bool,
}

impl EarlierResults {
    /// Reads the earlier results. Also returns the edits that a kill left pending, and the length of the
    /// file's complete rows.
    pub(super) fn read(
        file: &File,
        format: &Format,
        has_groups: bool,
        sidecar: &Sidecar,
        runs: RunStates,
    ) -> anyhow::Result<(Self, Edits, u64)> {
        let RunStates { mut notes, mut kept, mut retried } = runs;
        let folders = sidecar.settings().into_iter().flat_map(|it| it.folders).map(Into::into);
        let mut earlier = Self { names: Names::new(format, folders)?, ..Self::default() };
        let (mut edits, mut needed, mut in_file) =
            (Edits::default(), HashSet::new(), HashSet::new());
        let mut take = |RowGroup { mut fields, range, .. }: RowGroup, kept: &mut BTreeMap<_, _>| {
            let note = notes.get(&fields.run).copied().unwrap_or_else(|| guess_note(&fields));
            if kept.remove(&fields.run).is_some() && note.is_resumable {
                needed.insert(fields.run.clone());
            }
            if note.is_by_attachment {
                fields.source = mail_of(&fields.source).to_owned();
            }
            in_file.insert(fields.run.clone());
            let (was_retried, row) =
                (retried.contains(&fields.run), Row::new(fields.run.clone(), range));
            earlier.add(
                OpenResult { fields, note, row: Some(row), unwritten: None, was_retried },
                &mut edits,
            );
        };
        let mut last: Option<RowGroup> = None;
        let mut length = rows::read(file, format, |fields, range| match &mut last {
            Some(group) if has_groups && group.goes_on_with(&fields) => group.add(fields, range),
            last => last
                .replace(RowGroup::new(fields, range))
                .into_iter()
                .for_each(|group| take(group, &mut kept)),
        })?;
        // A kill can cut the last input's rows short. If its result cannot be had again, a person deleted them.
        let is_torn = |RowGroup { fields, count, .. }: &RowGroup| {
            notes.get(&fields.run).is_some_and(|note| {
                *count < note.rows && (note.is_repeatable || kept.contains_key(&fields.run))
            })
        };
        match last {
            Some(group) if is_torn(&group) => length = group.range.start,
            last => last.into_iter().for_each(|group| take(group, &mut kept)),
        }
        // A user deletes a failed row to have its input run again. Failures that had no row yet are then
        // run again too, since the user could not see them.
        // A result that is still kept may have lost its row in a kill, so it is no sign of that.
        let has_deleted_rows = notes.iter().any(|(run, note)| {
            let is_gone =
                !in_file.contains(run) && !kept.contains_key(run) && !retried.contains(run);
            is_gone && note.rerun != Rerun::Never
        });
        for (run, SavedResult { result, was_written }) in kept {
            let fields = Fields::deserialize(&result).context(DAMAGED)?;
            if matches!(format, Format::Csv(_)) && fields.status != SENT {
                Report::from_stored(&result).context(DAMAGED)?;
            }
            let note = notes.get(&run).copied().unwrap_or_else(|| guess_note(&fields));
            // A kill can also lose a row, so a result that is unsafe to rerun is written again instead.
            let was_deleted = (was_written || has_deleted_rows) && note.rerun != Rerun::Never;
            if !was_deleted && !retried.contains(&run) {
                needed.insert(run);
                let unwritten = Some(result);
                earlier.add(
                    OpenResult { fields, note, row: None, unwritten, was_retried: false },
                    &mut edits,
                );
            }
        }
        let known = notes.drain().map(|(run, _)| run).chain(retried.drain());
        let obsolete =
            known.filter(|run| !in_file.contains(run) && !needed.contains(run)).collect();
        sidecar.set_run_sets(needed, obsolete);
        Ok((earlier, edits, length))
    }

    /// Results have to be added in the order in which they were made.
    fn add(&mut self, mut new: OpenResult, edits: &mut Edits) {
        let names = self.names.of_result(&new.fields.source);
        let content = new.note.content.sha256().map_or(InputContent::Unknown, InputContent::Sha256);
        let is_replaced = |entry: &Entry| matches!(entry, Entry::Open(old) if old.was_retried || old.fields.run == new.fields.run);
        if let Some((_, Entry::Open(old))) = self.remove(&names, content, is_replaced) {
            new.row = match (old.row, new.row) {
                (Some(old), Some(new)) => Some(edits.replace(old, new)),
                (old, new) => old.or(new),
            };
        }
        let key = (self.names.of(&new.fields.source), new.note.content);
        let entry = match &new.row {
            Some(row) if new.unwritten.is_none() && new.fields.is_answered() => {
                self.last_answer = self.last_answer.max(row.position);
                Entry::Answered(new.fields.run.into())
            }
            _ => Entry::Open(Box::new(new)),
        };
        self.entries.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(entry);
    }

    /// Removes and returns this input's result, with the input's recorded and current content.
    /// The input is read only if some result has its name.
    pub(super) fn take(
        &mut self,
        input: &mut Input,
        limit: Size,
    ) -> Option<(Entry, InputContent, InputContent)> {
        let mut names = (!self.entries.is_empty()).then(|| self.names.of_input(input.source()))?;
        names.retain(|name| self.contents_of(name).next().is_some());
        names.first()?;
        let now = match input.content_sha256(limit) {
            Some(digest) => InputContent::Sha256(digest),
            None if has_gone(input.source()) => InputContent::Unknown,
            None => InputContent::Unreadable,
        };
        let (noted, entry) = self.remove(&names, now, |_| true)?;
        Some((entry, noted, now))
    }

    /// Removes the results that matched no input and may still need writing or updating from the journal.
    pub(super) fn take_the_rest(&mut self) -> impl Iterator<Item = OpenResult> + use<> {
        std::mem::take(&mut self.entries).into_values().flatten().filter_map(|entry| match entry {
            Entry::Open(open) => Some(*open),
            Entry::Answered(_) => None,
        })
    }

    /// Removes a matching entry, preferring the same content. If either content is unknown, the
    /// name is enough.
    fn remove(
        &mut self,
        names: &[OsString],
        content: InputContent,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Option<(InputContent, Entry)> {
        let each_name = |content| names.iter().map(move |name| (name, content));
        let mut candidates = Vec::from_iter(
            [content, InputContent::Unknown, InputContent::Unreadable]
                .into_iter()
                .flat_map(each_name),
        );
        for name in names.iter().filter(|_| content == InputContent::Unknown) {
            candidates.extend(
                self.contents_of(name).find(|it| it.sha256().is_some()).map(|it| (name, it)),
            );
        }
        candidates.into_iter().find_map(|(name, content)| {
            let Slot::Occupied(mut slot) = self.entries.entry((name.clone(), content)) else {
                return None;
            };
            let index = slot.get().iter().position(&is_wanted)?;
            let entry = slot.get_mut().remove(index);
            if slot.get().is_empty() {
                slot.remove();
            }
            Some((content, entry))
        })
    }

    fn contents_of(&self, name: &OsString) -> impl Iterator<Item = InputContent> + use<'_> {
        let all = (name.clone(), InputContent::Unknown)..=(name.clone(), InputContent::LAST);
        self.entries.range(all).map(|((_, content), _)| *content)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether any result is final, so that its input will never be run again.
    pub(super) fn has_lasting_results(&self) -> bool {
        let may_rerun =
            |entry: &Entry| matches!(entry, Entry::Open(open) if open.note.rerun != Rerun::Never);
        !self.entries.values().flatten().all(may_rerun)
    }

    /// How many rows there are, and how many of them did not answer.
    pub(crate) fn rows(&self) -> (u64, u64) {
        self.entries.values().flatten().fold((0, 0), |(all, unanswered), entry| match entry {
            Entry::Answered(_) => (all + 1, unanswered),
            Entry::Open(open) if open.row.is_some() => (all + 1, unanswered + 1),
            Entry::Open(_) => (all, unanswered),
        })
    }
}

fn has_gone(source: &str) -> bool {
    source != STDIN && Path::new(source).symlink_metadata().is_err()
}

fn guess_note(fields: &Fields) -> Note {
    Note::guessed(fields.error.as_ref(), fields.has_written())
}
