//! `FILE.resume`: what a result file cannot say of its batch.
//!
//! It is JSON lines. The first names the task. Each later one is the money spent so far, an mbox, or a result
//! that took a model or a tool, which may have to wait long for its turn in the result file. A later
//! result for the same run replaces an earlier one. With workers there is the batch's id, and each input
//! that has been sent has a result whose status is `sent`.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, bail, ensure};
use lazaret::{Hashing, Report, RunId, Usd, lock};
use serde_json::{Value, json};

use crate::output::{replace, shown};

const FORMAT: u64 = 1;
const SENT: &str = "sent";

pub(crate) struct Sidecar {
    path: PathBuf,
    task: String,
    file: Mutex<(File, Usd)>,
    remote_batch: OnceLock<RunId>,
    /// Each mbox as it was when its messages were numbered.
    mailboxes: Mutex<BTreeMap<String, Value>>,
}

pub(crate) fn sidecar_path(results: &Path) -> PathBuf {
    results.with_added_extension("resume")
}

/// The run that a kept result stands in for, if its input is with the workers.
pub(super) fn sent_as(kept: &Value) -> Option<RunId> {
    kept["run"].as_str().filter(|_| kept["status"] == SENT)?.parse().ok()
}

impl Sidecar {
    /// Also gives the results that it kept.
    pub(super) fn open(
        results: &Path,
        task: &str,
        resume: bool,
        has_results: bool,
    ) -> anyhow::Result<(Self, Vec<Value>)> {
        let (path, name) = (sidecar_path(results), shown(results));
        let mut file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(!has_results)
            .open(&path)
            .with_context(|| match has_results {
                true => format!(
                    "{name}: without {} there is no telling what made it, so it cannot be resumed",
                    shown(&path)
                ),
                false => format!("{}: cannot create it", shown(&path)),
            })?;

        let (mut spent, mut kept, mut whole) = (Usd(0), BTreeMap::new(), 0);
        let (mut mailboxes, remote_batch) = (BTreeMap::new(), OnceLock::new());
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        while resume && reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let mut entry: Value = serde_json::from_slice(&line)
                .with_context(|| format!("{} is damaged", shown(&path)))?;
            if whole == 0 {
                ensure!(
                    entry["format"] == FORMAT,
                    "{}: it is from another version of Lazaret",
                    shown(&path)
                );
                ensure!(
                    entry["task"] == task,
                    "{name}: it was begun with another agent, schema or input; use the same, or another --out"
                );
            }
            spent = entry["spent_micros"].as_u64().map_or(spent, Usd);
            _ = entry["remote_batch"]
                .as_str()
                .and_then(|id| remote_batch.set(id.parse().ok()?).ok());
            mailboxes.extend(entry["mbox"].as_str().map(|path| (path.to_owned(), entry.clone())));
            kept.extend(
                entry.get_mut("result").map(|result| (result["run"].to_string(), result.take())),
            );
            whole += std::mem::take(&mut line).len() as u64;
        }
        for (path, noted) in &mailboxes {
            let is_changed =
                describe(path, noted["length"].as_u64()).is_ok_and(|now| now != *noted);
            ensure!(
                !is_changed,
                "{}: it has changed other than by growing, so its messages' numbers no longer hold; use another --out",
                shown(Path::new(path))
            );
        }
        file.set_len(whole)?;
        match whole {
            0 if has_results => bail!("{} is damaged", shown(&path)),
            0 => writeln!(file, "{}", json!({"format": FORMAT, "task": task}))?,
            _ => {}
        }
        Ok((
            Self {
                path,
                task: task.to_owned(),
                file: Mutex::new((file, spent)),
                remote_batch,
                mailboxes: Mutex::new(mailboxes),
            },
            kept.into_values().collect(),
        ))
    }

    pub(crate) fn spent(&self) -> Usd {
        lock(&self.file).1
    }

    /// One write for each line, so that a kill tears at most the last.
    fn add(&self, entry: &Value, spent: Option<Usd>) -> io::Result<()> {
        let mut state = lock(&self.file);
        state.1 = spent.unwrap_or(state.1);
        state.0.write_all(format!("{entry}\n").as_bytes())
    }

    pub(crate) fn record_spend(&self, total: Usd) -> io::Result<()> {
        self.add(&json!({"spent_micros": total.0}), Some(total))
    }

    /// The id under which workers add up the batch's spend, once it has been sent to any.
    pub(crate) fn remote_batch(&self) -> Option<RunId> {
        self.remote_batch.get().copied()
    }

    pub(crate) fn become_remote(&self) -> io::Result<RunId> {
        let id = *self.remote_batch.get_or_init(RunId::fresh);
        self.add(&json!({"remote_batch": id}), None)?;
        self.sync().map(|()| id)
    }

    /// Comes before the input is sent, so that a resume asks for this run and starts no other.
    pub(crate) fn note_sent(&self, source: &str, run: RunId, may_write: bool) -> io::Result<()> {
        self.add(&json!({"result": {"source": source, "run": run, "status": SENT}}), None)?;
        if may_write { self.sync() } else { Ok(()) }
    }

    /// Notes the mbox that `source` is the first message of, if it is one.
    pub(crate) fn note_mailbox(&self, source: &str) -> io::Result<()> {
        let Some(path) = source.strip_suffix("#1").filter(|path| Path::new(path).is_file()) else {
            return Ok(());
        };
        let path = std::path::absolute(path)?.to_string_lossy().into_owned();
        let entry = describe(&path, None)?;
        self.add(&entry, None)?;
        lock(&self.mailboxes).insert(path, entry);
        Ok(())
    }

    /// Any other result is quicker to make again than to keep.
    pub(crate) fn keep(&self, report: &Report) -> io::Result<()> {
        if report.spend.model_calls > 0 || report.spend.tool_calls > 0 {
            self.add(&json!({"result": report}), None)
        } else {
            Ok(())
        }
    }

    /// Keeps a result where not even a power cut loses it.
    pub(crate) fn keep_for_certain(&self, report: &Report) -> io::Result<()> {
        self.add(&json!({"result": report}), None)?;
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        lock(&self.file).0.sync_data()
    }

    /// Once every result is in the result file, the results here are no longer needed.
    pub(crate) fn shrink(&self) -> io::Result<()> {
        let mut entries =
            vec![json!({"format": FORMAT, "task": self.task, "spent_micros": self.spent().0})];
        entries.extend(self.remote_batch.get().map(|id| json!({"remote_batch": id})));
        entries.extend(lock(&self.mailboxes).values().cloned());
        replace(&self.path, |file| entries.iter().try_for_each(|entry| writeln!(file, "{entry}")))
            .map(drop)
    }
}

/// The sidecar's entry for the first `length` bytes of an mbox, or for all of it.
fn describe(path: &str, length: Option<u64>) -> io::Result<Value> {
    let (digest, length) = digest_of(File::open(path)?.take(length.unwrap_or(u64::MAX)))?;
    Ok(json!({"mbox": path, "length": length, "sha256": digest}))
}

/// A file's SHA-256 in hexadecimal, and its length.
pub(crate) fn digest_of(file: impl Read) -> io::Result<(String, u64)> {
    let mut hashing = Hashing::default();
    let length = io::copy(&mut BufReader::with_capacity(1 << 16, file), &mut hashing)?;
    Ok((hashing.finish().to_string(), length))
}
