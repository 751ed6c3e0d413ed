//! Lays results out as the rows and columns of a table, for CSV files and workbooks.

use anyhow::ensure;
use lazaret::{Report, Schema};
use lazaret_core::schema::Shape;
use lazaret_core::text::excerpt;
use serde_json::{Map, Value, json};

pub(crate) const LEADING: [&str; 2] = ["source", "status"];
pub(crate) const TRAILING: [&str; 7] =
    ["error_code", "error_message", "caveats", "agent", "run", "fuel", "cost_usd"];

/// The column for any output that has no column of its own.
pub(crate) const REST: &str = "output";

/// A schema that refers to itself could otherwise give more columns than a spreadsheet has.
const MAX_COLUMNS: usize = 2_000;

pub(crate) struct Sheet {
    fields: Vec<Field>,
    has_rest: bool,
    /// The pointer to the list whose items each get a row.
    list: Option<String>,
    /// These come after the usual columns, and repeat a part of one of `fields`.
    appended: Vec<Field>,
}

struct Field {
    name: String,
    /// It points into the output, where the list has been replaced by one of its items.
    pointer: String,
    is_date: bool,
}

pub(crate) enum Cell {
    Plain(Value),
    /// Text that the schema says is a date.
    Date(String),
    /// In millionths of a dollar.
    Cost(u64),
}

impl Field {
    fn root() -> Self {
        Self { name: String::new(), pointer: String::new(), is_date: false }
    }

    fn member(&self, key: &str) -> Self {
        let name =
            if self.pointer.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) };
        Self { name, pointer: format!("{}/{}", self.pointer, escape_key(key)), is_date: false }
    }
}

/// A key as a step of a JSON pointer.
pub(crate) fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

impl Sheet {
    /// Each field of a nested object has a column. With `list`, so has each field of that list's items.
    pub(crate) fn nested(schema: Option<&Schema>, list: Option<&str>) -> anyhow::Result<Self> {
        let as_pointer = |list: &str| {
            if list.is_empty() || list.starts_with('/') {
                list.to_owned()
            } else {
                format!("/{list}")
            }
        };
        let mut sheet = Self {
            fields: Vec::new(),
            has_rest: false,
            list: list.map(as_pointer),
            appended: Vec::new(),
        };
        let mut lists = Vec::new();
        sheet.add(Field::root(), Shape::of(schema), &mut lists);
        if let Some(list) = &sheet.list {
            let others = if lists.is_empty() {
                "it has none".to_owned()
            } else {
                format!("it has {}", lists.join(", "))
            };
            ensure!(
                lists.contains(list),
                "--rows: the output's schema has no list at `{}`; {others}",
                excerpt(list)
            );
        }
        Ok(sheet)
    }

    fn add(&mut self, field: Field, mut shape: Shape<'_>, lists: &mut Vec<String>) {
        lists.extend(shape.is_list().then(|| field.pointer.clone()));
        if shape.is_list() && self.list.as_ref() == Some(&field.pointer) {
            shape = shape.items();
        }
        let members = shape.properties();
        if field.pointer.is_empty() || !members.is_empty() && self.fields.len() < MAX_COLUMNS {
            self.has_rest |= !shape.is_closed();
            members.into_iter().for_each(|(key, shape)| self.add(field.member(key), shape, lists));
        } else {
            self.fields.push(Field { is_date: shape.is_date(), ..field });
        }
    }

    /// The columns of version 0.1.0, in which a nested object is JSON in one cell. Programs may read those by
    /// their places, so the columns of nested fields come after all of them.
    pub(crate) fn with_nested_last(schema: Option<&Schema>) -> anyhow::Result<Self> {
        let nested = Self::nested(schema, None)?
            .fields
            .into_iter()
            .filter(|it| it.pointer.matches('/').count() > 1);
        let schema = schema.map_or(&Value::Null, Schema::as_json);
        let named = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut fields: Vec<Field> = Vec::new();
        for key in required.chain(named.map(String::as_str)) {
            fields.extend(
                fields.iter().all(|known| known.name != key).then(|| Field::root().member(key)),
            );
        }
        let is_closed = schema["type"] == "object"
            && schema["additionalProperties"] == false
            && schema.get("patternProperties").is_none();
        Ok(Self { fields, has_rest: !is_closed, list: None, appended: nested.collect() })
    }

    /// Goes on with a file that has this many columns, which version 0.1.0 began without the nested ones.
    pub(crate) fn fit_to(&mut self, columns: usize) {
        if columns + self.appended.len() == self.heading().len() {
            self.appended.clear();
        }
    }

    pub(crate) fn heading(&self) -> Vec<String> {
        let is_taken =
            |name: &str| LEADING.contains(&name) || TRAILING.contains(&name) || name == REST;
        let name = |Field { name, .. }: &Field| {
            if is_taken(name) { format!("{REST}.{name}") } else { name.clone() }
        };
        (LEADING.map(String::from).into_iter())
            .chain(self.fields.iter().map(name))
            .chain(self.has_rest.then(|| REST.to_owned()))
            .chain(TRAILING.map(String::from))
            .chain(self.appended.iter().map(name))
            .collect()
    }

    /// The rows of one result. It has one even if its list is empty. Only the first has its fuel and cost, so
    /// that those columns add up.
    pub(crate) fn rows<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = Vec<Cell>> + 'a {
        let mut output = report.outcome.as_ref().map_or(Value::Null, |it| it.output().clone());
        let list = self.list.as_ref().and_then(|list| output.pointer_mut(list));
        let mut items = match list.map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        };
        items.extend(items.is_empty().then_some(Value::Null));
        items.into_iter().enumerate().map(move |(index, item)| {
            let mut output = output.clone();
            self.list
                .as_ref()
                .and_then(|list| output.pointer_mut(list))
                .into_iter()
                .for_each(|place| place.clone_from(&item));
            self.row(report, output, index == 0)
        })
    }

    fn row(&self, report: &Report, mut output: Value, is_first: bool) -> Vec<Cell> {
        let cell = |field: &Field, value: Option<Value>| match value.unwrap_or_default() {
            Value::String(date) if field.is_date => Cell::Date(date),
            value => Cell::Plain(value),
        };
        let appended = Vec::from_iter(
            self.appended.iter().map(|it| cell(it, output.pointer(&it.pointer).cloned())),
        );
        let mut cells =
            vec![Cell::Plain(json!(report.source)), Cell::Plain(json!(report.status()))];
        cells.extend(self.fields.iter().map(|it| cell(it, remove(&mut output, &it.pointer))));
        cells.extend(
            self.has_rest
                .then(|| Cell::Plain(if output == json!({}) { Value::Null } else { output })),
        );
        let (failure, spend) = (
            report.outcome.as_ref().err(),
            if is_first { report.spend } else { Default::default() },
        );
        let trailing = [
            json!(failure.map(|it| &it.code)),
            json!(failure.map(|it| &it.message)),
            report.caveats.iter().map(|caveat| &*caveat.message).collect(),
            json!(report.agent),
            json!(report.run),
            json!(spend.fuel),
        ];
        cells.extend(
            trailing
                .map(Cell::Plain)
                .into_iter()
                .chain([Cell::Cost(spend.cost_micros)])
                .chain(appended),
        );
        cells
    }
}

/// Takes a member out, and with it each object that then has nothing left in it.
fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let steps = pointer.strip_prefix('/')?;
    let (key, rest) = steps.split_at(steps.find('/').unwrap_or(steps.len()));
    let (key, members) = (key.replace("~1", "/").replace("~0", "~"), value.as_object_mut()?);
    if rest.is_empty() {
        return members.remove(&key);
    }
    let inner = members.get_mut(&key)?;
    let removed = remove(inner, rest);
    if inner.is_null() || *inner == json!({}) {
        members.remove(&key);
    }
    removed
}

/// A list of plain values has commas between them. Anything else that is not text is written as JSON.
pub(crate) fn as_text(value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null => String::new(),
        Value::Array(items) if !items.iter().any(|item| item.is_array() || item.is_object()) => {
            Vec::from_iter(items.iter().map(plain)).join(", ")
        }
        _ => plain(value),
    }
}
