//! Rebuilds one run tree's history, result and spend from its audit entries.

use std::collections::{BTreeMap, HashMap};

use lazaret_core::{Error, Setting, Spend};
use lazaret_engine::Sha;
use lazaret_kernel::{CallId, ResultRow, Rows, RunId, TranscriptRow, UNFINISHED};
use rusqlite::Connection;
use serde_json::{Map, Value, json};

use crate::about::about;
use crate::error::JournalError;
use crate::{Journal, root_of, rows};

pub(super) type AuditEntry = Map<String, Value>;

impl Journal {
    /// The whole tree that a run belongs to, as `lazaret show --json` prints it. Any recorded content in it
    /// is untrusted text.
    pub fn history(&self, run: RunId) -> Result<Value, Error> {
        self.read(|database| {
            let tree = root_of(database, run)?;
            let entries = entries(database, tree)?;
            let (content, unconfirmed) = (content(&entries), unconfirmed(&entries));
            let mut root = assemble(entries, rows::all(database, tree)?).ok_or_else(|| {
                JournalError::Unusable(format!("the start of the run {tree} is missing"))
            })?;
            root["content"] = content.into();
            root["unconfirmed_writes"] = unconfirmed
                .into_iter()
                .map(|(call, target)| json!({"call": call, "target": target}))
                .collect();
            root["source"] = Value::Null;
            json!(about(database, tree)?)
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, text)| root[key] = text.clone());
            root["result"] = json!(concluded(database, tree)?.map(|it| it.line));
            Ok(root)
        })
    }

    /// The final result line of a recorded run, or `None` if the run can still be resumed.
    pub fn result(&self, run: RunId) -> Result<Option<Value>, Error> {
        self.read(|database| {
            let tree = recorded_root_of(database, run)?;
            Ok(concluded(database, tree)?.filter(|it| it.is_final).map(|it| it.line))
        })
    }

    /// The note that was attached to the run with `Task::noting`.
    #[doc(hidden)]
    pub fn note(&self, run: RunId) -> Result<Value, Error> {
        self.read(|database| {
            Ok(rows::note(database, recorded_root_of(database, run)?)?.unwrap_or_default())
        })
    }
}

pub(crate) fn entries(database: &Connection, tree: RunId) -> Result<Vec<AuditEntry>, JournalError> {
    let mut query =
        database.prepare_cached("SELECT body FROM entries WHERE tree = ? ORDER BY seq")?;
    let bodies = query
        .query_and_then([tree.bytes()], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?));
    bodies?.collect()
}

pub(crate) fn text<'a>(entry: &'a AuditEntry, key: &str) -> &'a str {
    entry.get(key).and_then(Value::as_str).unwrap_or_default()
}

pub(crate) fn content(entries: &[AuditEntry]) -> &'static str {
    match entries.first().and_then(|start| start.get("recorded")) {
        Some(Value::Bool(true)) if entries.iter().any(|it| text(it, "event") == "erased") => {
            "erased"
        }
        Some(Value::Bool(true)) => "recorded",
        _ => "none",
    }
}

/// A recorded tree's latest result, unless it was resumed since. Checked against the audit chain.
pub(crate) fn concluded(
    database: &Connection,
    tree: RunId,
) -> Result<Option<ResultRow>, JournalError> {
    let query = "SELECT body FROM trees JOIN entries ON seq = latest WHERE trees.tree = ?";
    let latest: Value =
        serde_json::from_str(
            &database.query_row(query, [tree.bytes()], |row| row.get::<_, String>(0))?,
        )?;
    let concluded = rows::only::<ResultRow>(database, tree)?.filter(|_| latest["event"] == "ended");
    let agrees = |ResultRow { line, .. }: &ResultRow| {
        (&line["status"], &line["spend"], &line["error"]["code"])
            == (&latest["status"], &latest["spend"], &latest["code"])
            && json!(line.get("output").map(Sha::of_json)) == latest["output_sha256"]
    };
    match concluded.as_ref().is_none_or(agrees) {
        true => Ok(concluded),
        false => Err(JournalError::Unusable(format!(
            "the stored result of the run {tree} is not the one in the audit"
        ))),
    }
}

/// Whether a recorded tree has a final result, and so cannot be resumed.
pub(crate) fn has_ended(database: &Connection, tree: RunId) -> Result<bool, JournalError> {
    Ok(rows::only::<ResultRow>(database, tree)?.is_some_and(|it| it.is_final))
}

/// The root of a run's tree, provided that the journal has that tree's content.
pub(crate) fn recorded_root_of(database: &Connection, run: RunId) -> Result<RunId, JournalError> {
    let tree = root_of(database, run)?;
    let entries = entries(database, tree)?;
    let lack = match (content(&entries), unconfirmed(&entries).into_iter().next()) {
        ("recorded", _) => return Ok(tree),
        ("erased", _) => "has had its content erased".to_owned(),
        (_, None) => format!("was not recorded; run it with {}", Setting::Record),
        (_, Some((call, target))) => {
            format!("was not recorded, and its write {call} to `{target}` was never confirmed")
        }
    };
    Err(JournalError::refusal(format_args!("the run {tree} {lack}")))
}

/// The writes that began and have no known outcome: the tool did not confirm them, nor the operator settle
/// them.
pub(crate) fn unconfirmed(entries: &[AuditEntry]) -> BTreeMap<CallId, String> {
    let mut open = BTreeMap::new();
    for entry in entries {
        match (text(entry, "event"), text(entry, "call").parse()) {
            ("write_began", Ok(call)) => _ = open.insert(call, text(entry, "target").to_owned()),
            ("called" | "settled", Ok(call)) if text(entry, "code") != "outcome_unknown" => {
                _ = open.remove(&call)
            }
            _ => {}
        }
    }
    open
}

pub(crate) fn spend_so_far(entries: &[AuditEntry]) -> Spend {
    let mut spend = Spend::default();
    for entry in entries {
        spend.model_calls += u64::from(text(entry, "event") == "model_called");
        spend.tool_calls += u64::from(text(entry, "event") == "called");
        let cost = entry.get("cost_micros").and_then(Value::as_u64);
        spend.cost_micros = spend.cost_micros.saturating_add(cost.unwrap_or(0));
    }
    spend
}

/// Builds the tree as JSON. Each run merges its `started` entry with its latest `ended` entry, and lists its
/// other entries as `events`.
fn assemble(entries: Vec<AuditEntry>, lines: Rows<TranscriptRow>) -> Option<Value> {
    let (mut runs, mut places) = (Vec::<Value>::new(), HashMap::new());
    let unended = json!({"status": UNFINISHED, "code": null, "ended_unix_ms": null, "spend": null});
    let merge = |run: &mut Value, fields: &Value| {
        fields.as_object().into_iter().flatten().for_each(|(key, value)| run[key] = value.clone());
    };
    for mut entry in entries {
        let (id, event) = (text(&entry, "run").to_owned(), text(&entry, "event").to_owned());
        entry.remove("tree");
        if let Some(moment) =
            ["started", "ended"].contains(&&*event).then(|| entry.remove("unix_ms"))
        {
            entry.remove("event");
            entry.insert(format!("{event}_unix_ms"), moment?);
        }
        if event == "started" {
            places.insert(id.clone(), runs.len());
            runs.push(json!({"events": [], "transcript": [], "children": []}));
        }
        let run = runs.get_mut(*places.get(&id)?)?;
        if event == "started" || event == "resumed" {
            merge(run, &unended);
        }
        if event == "started" || event == "ended" {
            merge(run, &entry.into());
        } else {
            entry.remove("run");
            run["events"].as_array_mut()?.push(entry.into());
        }
    }
    for ((run, _), line) in lines {
        runs.get_mut(*places.get(&run.to_string())?)?["transcript"]
            .as_array_mut()?
            .push(json!(line));
    }
    // Children start after their parents, so in reverse order each run is complete before it is moved.
    loop {
        let mut run = runs.pop()?;
        run["children"].as_array_mut()?.reverse();
        let Some(parent) = run["parent"].as_str() else { return Some(run) };
        runs.get_mut(*places.get(parent)?)?["children"].as_array_mut()?.push(run);
    }
}
