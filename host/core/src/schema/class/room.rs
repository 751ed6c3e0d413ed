//! Finds where a new schema allows more than an old one. Bit counts cannot compare two unbounded fields.

use std::collections::BTreeSet;

use serde_json::Value;

use super::bits::Bits;
use super::shape::{Arrays, Inner, Objects, Shape};
use super::{push_key, shape_of_all, too_complex};
use crate::schema::{BadSchema, Schema};

const MAX_STEPS: usize = 200_000;

/// String restrictions that a shape does not record, so they are compared separately.
const MARKS: [&str; 3] = ["pattern", "format", "x-quote"];

/// A place at which `new` allows what `old` did not.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Widening {
    /// A JSON pointer, with `*` for any array index.
    pub pointer: String,
    /// The keyword that was removed or changed, or `None` if the value's type or size was widened.
    pub keyword: Option<&'static str>,
}

/// One use of such a keyword: the field's JSON pointer, the keyword and its value.
type Mark = (String, &'static str, String);

#[derive(Default)]
struct Search {
    steps: usize,
    old_marks: BTreeSet<Mark>,
    new_marks: BTreeSet<Mark>,
    found: BTreeSet<Widening>,
}

/// Each place at which values that fit all of `new` can hold more than those that fit all of `old`.
pub fn widenings(old: &[Schema], new: &[Schema]) -> Result<BTreeSet<Widening>, BadSchema> {
    let mut search = Search::default();
    (search.old_marks, search.new_marks) = (search.marks(old)?, search.marks(new)?);
    search.compare(&*shape_of_all(old)?, &*shape_of_all(new)?, "")?;
    Ok(search.found)
}

fn below(pointer: &str, key: &str) -> String {
    let mut pointer = pointer.to_owned();
    push_key(&mut pointer, key);
    pointer
}

impl Search {
    fn step(&mut self, pointer: &str) -> Result<(), BadSchema> {
        self.steps = self.steps.saturating_add(pointer.len().div_ceil(64).max(1));
        if self.steps > MAX_STEPS { Err(too_complex(MAX_STEPS, "parts")) } else { Ok(()) }
    }

    fn marks(&mut self, schemas: &[Schema]) -> Result<BTreeSet<Mark>, BadSchema> {
        let mut marks = BTreeSet::new();
        for root in schemas.iter().map(Schema::as_json) {
            let mut pending: Vec<(&Value, String, Vec<&str>)> =
                vec![(root, String::new(), Vec::new())];
            while let Some((schema, pointer, mut followed)) = pending.pop() {
                self.step(&pointer)?;
                let stated = |key| {
                    Some((
                        pointer.clone(),
                        key,
                        schema.get(key).filter(|it| **it != false)?.to_string(),
                    ))
                };
                marks.extend(MARKS.into_iter().filter_map(stated));
                let mut inner = Vec::new();
                if let Some(target) = schema["$ref"].as_str().filter(|it| !followed.contains(it)) {
                    followed.push(target);
                    inner.extend(
                        root.pointer(target.trim_start_matches('#'))
                            .map(|it| (it, pointer.clone())),
                    );
                }
                let combined = ["allOf", "anyOf", "oneOf"]
                    .into_iter()
                    .filter_map(|key| schema[key].as_array());
                inner.extend(combined.flatten().map(|it| (it, pointer.clone())));
                inner.extend(
                    schema["properties"]
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(|(key, it)| (it, below(&pointer, key))),
                );
                inner.extend(schema.get("items").map(|it| (it, below(&pointer, "*"))));
                pending
                    .extend(inner.into_iter().map(|(it, pointer)| (it, pointer, followed.clone())));
            }
        }
        Ok(marks)
    }

    fn compare(&mut self, old: &Shape, new: &Shape, pointer: &str) -> Result<(), BadSchema> {
        self.step(pointer)?;
        let here = (pointer.to_owned(), "", String::new());
        let marks =
            Vec::from_iter(self.old_marks.range(here..).take_while(|mark| mark.0 == pointer));
        let is_free_text = old.strings == Bits::UNBOUNDED && old.longest.is_infinite();
        if is_free_text && marks.is_empty() {
            return Ok(());
        }
        let opening = |keyword| Widening { pointer: pointer.to_owned(), keyword };
        if new.strings == Bits::UNBOUNDED
            || marks.iter().any(|mark| mark.1 == "x-quote") && new.strings > Bits::ONE
        {
            let dropped = marks.into_iter().filter(|mark| !self.new_marks.contains(*mark));
            self.found.extend(dropped.map(|mark| opening(Some(mark.1))));
        }
        let held_anything =
            old.arrays.as_ref().is_some_and(|it| it.most.is_infinite() && it.rest.is_none())
                || old.objects.as_ref().is_some_and(|it| it.is_open);
        let is_longer = new.strings > old.strings
            || new.strings == Bits::UNBOUNDED && new.longest > old.longest;
        let has_more = is_longer && !held_anything
            || new.numbers.count() > old.numbers.count().or(old.strings)
            || new
                .arrays
                .as_ref()
                .is_some_and(|new| old.arrays.as_ref().is_none_or(|old| new.most > old.most))
            || new.objects.as_ref().is_some_and(|new| {
                old.objects.as_ref().is_none_or(|old| new.is_open && !old.is_open)
            });
        self.found.extend(has_more.then(|| opening(None)));
        if let (Some(old), Some(new)) = (&old.arrays, &new.arrays) {
            self.items(old, new, pointer)?;
        }
        if let (Some(old), Some(new)) = (&old.objects, &new.objects) {
            self.members(old, new, pointer)?;
        }
        Ok(())
    }

    fn inner(&mut self, old: &Inner, new: &Inner, pointer: &str) -> Result<(), BadSchema> {
        let Some(old) = old else { return Ok(()) };
        self.compare(old, new.as_deref().unwrap_or(&Shape::ANYTHING), pointer)
    }

    fn items(&mut self, old: &Arrays, new: &Arrays, pointer: &str) -> Result<(), BadSchema> {
        let leading = old.leading.len().max(new.leading.len());
        for index in (0..=leading).take(new.most.min(old.most) as usize) {
            let key = if index == leading { "*".to_owned() } else { index.to_string() };
            let (old, new) = (
                old.leading.get(index).unwrap_or(&old.rest),
                new.leading.get(index).unwrap_or(&new.rest),
            );
            self.inner(old, new, &below(pointer, &key))?;
        }
        Ok(())
    }

    fn members(&mut self, old: &Objects, new: &Objects, pointer: &str) -> Result<(), BadSchema> {
        for (key, member) in &new.named {
            match old.named.get(key) {
                Some(before) => self.inner(before, member, &below(pointer, key))?,
                None if old.is_open => {}
                None => {
                    _ = self.found.insert(Widening { pointer: below(pointer, key), keyword: None })
                }
            }
        }
        Ok(())
    }
}
