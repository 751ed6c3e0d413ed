//! Turns the rows of a file of labels into the values that each source's result should have.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use lazaret_core::json;
use lazaret_core::schema::Shape;
use lazaret_core::text::excerpt;
use serde_json::Value;

use super::cell::{self, DecimalMark};
use super::table::{Row, Table};
use crate::output::sheet::{LEADING, REST, TRAILING, as_text, escape_key};

/// The pointers of the calls that would have been made begin with this.
const CALLS: &str = "/calls";

/// A label that is not checked.
const UNKNOWN: &str = "?";

/// The keys of a result line that are neither its output nor columns of a result table.
const OF_A_LINE: [&str; 6] =
    ["error", "untrusted", "quotes", "spend", "children", "withheld_calls"];

pub(super) struct Labels {
    pub(super) labels: Vec<Label>,
    pub(super) unknown_columns: Vec<String>,
    pub(super) is_a_result_file: bool,
}

#[derive(Default)]
pub(super) struct Label {
    pub(super) source: String,
    /// Null means that the result should have no value there.
    pub(super) values: BTreeMap<Place, Value>,
    /// The lists of which it has every item, each with how many that is.
    pub(super) lists: BTreeMap<Place, usize>,
    /// Those of them that can have more items, since one of their rows checks nothing.
    pub(super) open_lists: BTreeSet<Place>,
}

/// Where a value is in a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) is_a_call: bool,
    /// The pointer under which it is counted, which has `*` for any item of a list.
    pub(super) field: String,
    pub(super) pointer: String,
    pub(super) is_an_enum: bool,
}

/// What a heading names. The shape is that of the whole column, or of one item for a row of a list.
#[derive(Clone)]
struct Column<'a> {
    place: Place,
    shape: Shape<'a>,
    /// The list that has an item in each row. The column's pointer then starts from that item.
    list: Option<Place>,
}

impl Place {
    /// Whether it is how many calls there are to a tool.
    pub(super) fn is_a_count(&self) -> bool {
        self.is_a_call && self.field.matches('/').count() == 2
    }

    pub(super) fn member(&self, key: &str) -> Self {
        let step = escape_key(key);
        Self {
            field: format!("{}/{step}", self.field),
            pointer: format!("{}/{step}", self.pointer),
            ..self.clone()
        }
    }

    pub(super) fn item(&self, index: usize) -> Self {
        Self {
            field: format!("{}/*", self.field),
            pointer: format!("{}/{index}", self.pointer),
            ..self.clone()
        }
    }
}

fn loosely(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-'], "")
}

impl Labels {
    pub(super) fn new(
        Table { rows, has_semicolons }: Table,
        shape: Shape<'_>,
        is_a_tool: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<Self> {
        let headings = BTreeSet::from_iter(rows.iter().flat_map(|row| row.cells.keys()).cloned());
        let has = |name: &str| headings.iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_a_field = |name: &str| shape.properties().iter().any(|(key, _)| *key == name);
        // A person may have deleted some of a result file's own columns.
        let is_a_result_file = has("status")
            && ["run", "error_code", "cost_usd"].iter().any(|it| has(it) && !is_a_field(it));
        let is_bookkeeping = |heading: &str| {
            heading.eq_ignore_ascii_case("source")
                || is_a_result_file
                    && [&LEADING[..], &TRAILING, &OF_A_LINE]
                        .concat()
                        .contains(&&*heading.to_lowercase())
        };
        let (mut columns, mut unknown_columns) = (BTreeMap::new(), Vec::new());
        for heading in headings.iter().filter(|it| !is_bookkeeping(it)) {
            match Column::named(heading, shape, is_a_tool) {
                Some(column) => _ = columns.insert(heading, column),
                None => unknown_columns.push(heading.clone()),
            }
        }
        // A CSV result has a nested object both as JSON and as columns, and people correct the columns.
        let fields = Vec::from_iter(columns.values().map(|it| it.place.field.clone()));
        let is_repeated = |field: &str| {
            !field.is_empty() && fields.iter().any(|other| other.starts_with(&format!("{field}/")))
        };
        columns.retain(|_, it| {
            !is_a_result_file || it.place.is_a_call || !is_repeated(&it.place.field)
        });

        let numbers = rows.iter().flat_map(|row| &row.cells).filter_map(|(heading, cell)| {
            let shape = columns.get(heading)?.shape;
            cell.as_str()
                .filter(|_| shape.is("number") || shape.is("integer") || shape.is_unknown())
        });
        let decimal_mark = DecimalMark::of(numbers, has_semicolons);

        let (mut labels, mut by_source) = (Vec::<Label>::new(), BTreeMap::new());
        for Row { number, cells } in rows {
            let cell = |wanted: &str| {
                cells
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                    .map(|(_, it)| as_text(it))
            };
            let source = cell("source")
                .filter(|it| !it.is_empty())
                .with_context(|| format!("row {number} has no `source`"))?;
            let filled = Vec::from_iter(
                cells.iter().filter_map(|(name, cell)| Some((name, columns.get(name)?, cell))),
            );
            let has_failed = is_a_result_file
                && cell("status").is_some_and(|it| !it.eq_ignore_ascii_case("answered"));
            if has_failed && filled.iter().all(|(.., cell)| cell.is_null()) {
                continue;
            }
            let index = *by_source.entry(source.clone()).or_insert(labels.len());
            labels.extend((index == labels.len()).then(|| Label { source, ..Label::default() }));
            labels[index]
                .add_row(&filled, decimal_mark)
                .with_context(|| format!("row {number}"))?;
        }
        labels.retain(|label| !label.values.is_empty() || !label.lists.is_empty());
        if labels.is_empty() {
            let known =
                Vec::from_iter(shape.properties().into_iter().map(|(key, _)| key)).join(", ");
            ensure!(
                !unknown_columns.is_empty(),
                "it has no label; give it a row for each file, and a column for each field to check"
            );
            bail!(
                "none of its columns (`{}`) is a field of the output, which has: {known}",
                excerpt(&unknown_columns.join("`, `"))
            );
        }
        Ok(Self { labels, unknown_columns, is_a_result_file })
    }
}

impl<'a> Column<'a> {
    /// A heading is a JSON pointer, or keys with points between them.
    fn named(heading: &str, shape: Shape<'a>, is_a_tool: &dyn Fn(&str) -> bool) -> Option<Self> {
        let steps = match heading.strip_prefix('/') {
            Some(pointer) => Vec::from_iter(
                pointer.split('/').map(|it| it.replace("~1", "/").replace("~0", "~")),
            ),
            None => Vec::from_iter(heading.split('.').map(|it| it.trim().to_owned())),
        };
        let (root, (first, rest)) =
            (Self { place: Place::default(), shape, list: None }, steps.split_first()?);
        let is_own = shape.properties().iter().any(|(key, _)| loosely(key) == loosely(first));
        match &*first.to_lowercase() {
            REST if !is_own || !rest.is_empty() || heading == REST => {
                root.clone().down(rest).or_else(|| root.down(&steps))
            }
            "calls" if !is_own => Self::of_calls(rest, is_a_tool),
            _ => root.down(&steps),
        }
    }

    fn down(self, steps: &[String]) -> Option<Self> {
        let Some((step, rest)) = steps.split_first() else { return Some(self) };
        let Self { place, shape, list } = self;
        if let Ok(index) = step.parse::<usize>()
            && (shape.is_list() || shape.is_unknown())
        {
            return Self { place: place.member(&index.to_string()), shape: shape.items(), list }
                .down(rest);
        }
        if shape.is_list() && list.is_none() {
            let item = Self {
                place: Place { pointer: String::new(), ..place.item(0) },
                shape: shape.items(),
                list: Some(place),
            };
            return item.down(if step == "*" { rest } else { steps });
        }
        let members = shape.properties();
        // A key can have a point in it.
        let named = (1..=steps.len()).find_map(|count| {
            let (key, rest) = (steps[..count].join("."), &steps[count..]);
            let member = members
                .iter()
                .find(|it| it.0 == key)
                .or_else(|| members.iter().find(|it| loosely(it.0) == loosely(&key)));
            member.map(|(key, shape)| (*key, *shape, rest))
        });
        let is_open =
            members.is_empty() && (shape.is_unknown() || shape.is("object") && !shape.is_closed());
        let (key, shape, rest) = named.or(is_open.then(|| (&**step, shape.member(step), rest)))?;
        Self { place: place.member(key), shape, list }.down(rest)
    }

    /// `calls.refund` is how many calls there are, and `calls.refund.amount` is an argument of the first.
    fn of_calls(steps: &[String], is_a_tool: &dyn Fn(&str) -> bool) -> Option<Self> {
        let (tool, rest) = steps.split_first()?;
        let tool = [tool.clone(), tool.to_lowercase()].into_iter().find(|it| is_a_tool(it))?;
        let calls = Place { is_a_call: true, field: CALLS.to_owned(), ..Place::default() };
        let mut place = calls.member(&tool);
        match rest.first() {
            None => place.pointer += "/count",
            Some(step) if step.parse::<usize>().is_ok() => place.pointer += "/arguments",
            Some(_) => place.pointer += "/arguments/0",
        }
        Some(Self {
            place: rest.iter().fold(place, |place, key| place.member(key)),
            shape: Shape::of(None),
            list: None,
        })
    }
}

impl Label {
    fn add_row(
        &mut self,
        cells: &[(&String, &Column<'_>, &Value)],
        mark: DecimalMark,
    ) -> anyhow::Result<()> {
        let before = self.lists.clone();
        for (heading, Column { place, shape, list }, cell) in cells {
            let mut place = place.clone();
            if let Some(list) = list {
                let index = before.get(list).copied().unwrap_or(0);
                let mut of_the_item =
                    cells.iter().filter(|(_, other, _)| other.list.as_ref() == Some(list));
                let has_an_item = of_the_item.clone().any(|(.., cell)| !cell.is_null());
                if of_the_item.all(|(.., cell)| *cell == UNKNOWN) {
                    self.open_lists.insert(list.clone());
                }
                self.lists.insert(list.clone(), index + usize::from(has_an_item));
                place.pointer = format!("{}/{index}{}", list.pointer, place.pointer);
                if !has_an_item {
                    continue;
                }
            }
            // Beside a schema's own columns, an empty `output` says only that there was nothing else.
            let is_the_rest =
                place.field.is_empty() && !shape.properties().is_empty() && !cell.is_object();
            let shape = if is_the_rest { Shape::of(None) } else { *shape };
            if !(is_the_rest && cell.is_null()) {
                self.add(place, shape, cell, mark)
                    .with_context(|| format!("column `{}`", excerpt(heading)))?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        place: Place,
        shape: Shape<'_>,
        cell: &Value,
        mark: DecimalMark,
    ) -> anyhow::Result<()> {
        let (members, is_compound) =
            (shape.properties(), |it: &Value| it.is_object() || it.is_array());
        let as_json = cell
            .as_str()
            .filter(|text| !shape.is("string") && text.starts_with(['{', '[']))
            .and_then(|it| json::parse(it).ok());
        match as_json.as_ref().unwrap_or(cell) {
            cell if cell == UNKNOWN => Ok(()),
            cell @ (Value::Object(_) | Value::Null) if cell.is_object() || !members.is_empty() => {
                let given =
                    cell.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str));
                let keys = BTreeSet::from_iter(given.chain(members.iter().map(|(key, _)| *key)));
                keys.into_iter().try_for_each(|key| {
                    self.add(place.member(key), shape.member(key), &cell[key], mark)
                })
            }
            cell @ (Value::Array(_) | Value::Null)
                if !shape.items().properties().is_empty()
                    || cell.as_array().is_some_and(|all| all.iter().any(is_compound)) =>
            {
                let items = cell.as_array().map_or(&[][..], Vec::as_slice);
                self.lists.insert(place.clone(), items.len());
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.add(place.item(index), shape.items(), item, mark)
                })
            }
            cell if place.is_a_count() => {
                let text = as_text(cell);
                let count = text
                    .parse::<u64>()
                    .ok()
                    .or(cell::truth(&text).or(cell.is_null().then_some(false)).map(u64::from));
                self.set(
                    place,
                    count.context("it is how many calls there should be, such as 0 or 1")?.into(),
                    false,
                )
            }
            cell => {
                let (choices, value) = (shape.choices(), cell::value(cell, shape, mark)?);
                if !choices.is_empty() && !value.is_null() && !choices.contains(&&value) {
                    let (source, label) = (excerpt(&self.source), excerpt(&as_text(&value)));
                    tracing::warn!(
                        "no answer can match the label `{label}` of `{source}`, which is not among the values of {}",
                        place.field
                    );
                }
                let is_an_enum = !choices.is_empty() || shape.is("boolean");
                self.set(Place { is_an_enum, ..place }, value, shape.is_list())
            }
        }
    }

    /// The rows of one source repeat each value, except that they can each have an item of a list.
    fn set(&mut self, place: Place, value: Value, is_a_list: bool) -> anyhow::Result<()> {
        match self.values.get_mut(&place) {
            None => _ = self.values.insert(place, value),
            Some(earlier) if value.is_null() || cell::agrees(earlier, &value) => {}
            Some(earlier) if is_a_list => {
                *earlier = format!("{}, {}", as_text(earlier), as_text(&value)).into()
            }
            Some(earlier) => bail!(
                "an earlier row for `{}` has `{}` here",
                excerpt(&self.source),
                excerpt(&as_text(earlier))
            ),
        }
        Ok(())
    }
}
