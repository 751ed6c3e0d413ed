//! Verifies and exports the audit log, which is a hash chain of entries.

use std::str::FromStr;
use std::time::SystemTime;
use std::{fmt, io};

use lazaret_core::Error;
use lazaret_engine::Sha;
use lazaret_kernel::{PRUNED, RunId, UNFINISHED, unix_ms};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize, Serializer};

use crate::error::JournalError;
use crate::{Involvement, Journal};

/// An entry's number and hash, written `NUMBER:HASH`. The hash covers every entry up to that one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub(super) seq: u64,
    pub(super) hash: Sha,
}

/// The result of verifying the audit chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// How many entries passed the check.
    pub entries: u64,
    /// The last entry that passed.
    pub head: Head,
    /// The first thing that is wrong, if anything is.
    pub fault: Option<String>,
}

/// The fields of an entry that verification reads.
#[derive(Deserialize)]
struct EntryFields {
    event: String,
    run: Option<RunId>,
    tree: Option<RunId>,
    agent: Option<String>,
    caller: Option<String>,
    status: Option<String>,
    through: Option<u64>,
    sha256: Option<Sha>,
}

struct ChainCheck<'a> {
    database: &'a Connection,
    kept: Option<Head>,
    head: Head,
    entries: u64,
    /// How many rows of `trees` have been matched to their latest entry.
    listed: u64,
}

impl Head {
    pub(super) const EMPTY: Self = Self { seq: 0, hash: Sha([0; 32]) };

    pub(super) fn after(self, body: &str) -> Self {
        Self { seq: self.seq.saturating_add(1), hash: Sha::of(&[&self.hash.0, body.as_bytes()]) }
    }
}

impl Journal {
    /// Looks for an entry that was edited, removed or moved. To detect a truncated or wholly rewritten chain,
    /// pass as `kept` a head that was saved elsewhere.
    pub fn verify(&self, kept: Option<Head>) -> Result<Verified, Error> {
        self.read(|database| {
            let mut check = ChainCheck { database, kept, head: Head::EMPTY, entries: 0, listed: 0 };
            let fault = check.first_fault()?;
            Ok(Verified { entries: check.entries, head: check.head, fault })
        })
    }

    /// Writes the audit as JSON lines. Each has `seq`, `sha256`, and last the `entry` just as it was hashed.
    pub fn export(&self, out: &mut impl io::Write) -> Result<io::Result<()>, Error> {
        self.export_part(out, None, None, &Involvement::default())
    }

    /// Like [`export`](Self::export), for the entries of that period in the trees that `involves` finds.
    #[doc(hidden)]
    pub fn export_part(
        &self,
        out: &mut impl io::Write,
        since: Option<SystemTime>,
        until: Option<SystemTime>,
        involves: &Involvement,
    ) -> Result<io::Result<()>, Error> {
        let (mut query, mut values) =
            ("SELECT seq, hash, body FROM entries WHERE true".to_owned(), Vec::new());
        for (comparison, time) in [(">=", since), ("<", until)] {
            query.extend(
                time.map(|it| format!(" AND body ->> 'unix_ms' {comparison} {}", unix_ms(it))),
            );
        }
        for (condition, more) in involves.conditions() {
            query += &format!(" AND tree IN (SELECT tree FROM entries AS it WHERE {condition})");
            values.extend(more);
        }
        self.read(|database| {
            let mut query = database.prepare(&format!("{query} ORDER BY seq"))?;
            let values = rusqlite::params_from_iter(values);
            for row in query.query_map(values, |row| <(u64, _, String)>::try_from(row))? {
                let (seq, hash, body) = row?;
                serde_json::from_str::<serde::de::IgnoredAny>(&body)?;
                if let Err(error) =
                    writeln!(out, r#"{{"seq":{seq},"sha256":"{}","entry":{body}}}"#, Sha(hash))
                {
                    return Ok(Err(error));
                }
            }
            Ok(out.flush())
        })
    }
}

impl ChainCheck<'_> {
    fn first_fault(&mut self) -> Result<Option<String>, JournalError> {
        let soundness: String =
            self.database.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if soundness != "ok" {
            return Ok(Some(format!(
                "the file is damaged: {}",
                lazaret_core::text::excerpt(&soundness)
            )));
        }
        self.head = self.anchor()?;
        if self.kept.is_some_and(|kept| kept.seq < self.head.seq) {
            return Ok(Some(format!(
                "the entries up to {} were pruned, so the head that you kept cannot be checked",
                self.head.seq
            )));
        }
        let mut query =
            self.database.prepare("SELECT seq, tree, body, hash FROM entries ORDER BY seq")?;
        let mut rows = query.query([])?;
        loop {
            if self.kept.is_some_and(|kept| kept.seq == self.head.seq && kept != self.head) {
                return Ok(Some(format!(
                    "the chain up to entry {} is not the one whose head you kept",
                    self.head.seq
                )));
            }
            let Some(row) = rows.next()? else { return self.fault_at_the_end() };
            if let Some(fault) = self.fault_in(row.try_into()?)? {
                return Ok(Some(fault));
            }
        }
    }

    /// The head that precedes the first entry: the last pruned entry, or the empty head.
    fn anchor(&self) -> Result<Head, JournalError> {
        let query = "SELECT body FROM entries WHERE tree IS NULL AND instr(body, ?) ORDER BY seq DESC LIMIT 1";
        let body: Option<String> =
            self.database.query_row(query, [PRUNED], |row| row.get(0)).optional()?;
        let pruned = body.and_then(|body| serde_json::from_str::<EntryFields>(&body).ok());
        Ok(pruned
            .and_then(|it| Some(Head { seq: it.through?, hash: it.sha256? }))
            .unwrap_or(Head::EMPTY))
    }

    fn fault_in(
        &mut self,
        (seq, tree, body, hash): (i64, Option<Vec<u8>>, String, Vec<u8>),
    ) -> Result<Option<String>, JournalError> {
        let next = self.head.after(&body);
        if u64::try_from(seq) != Ok(next.seq) {
            return Ok(Some(format!("entry {} is missing", next.seq)));
        }
        let is_filed =
            |gist: &EntryFields| gist.tree.or(gist.run).map(|it| it.bytes().to_vec()) == tree;
        let gist =
            serde_json::from_str(&body).ok().filter(|gist| hash == next.hash.0 && is_filed(gist));
        let Some(gist) = gist else { return Ok(Some(format!("entry {seq} was edited or moved"))) };
        if !self.is_listed_rightly(next.seq, &gist)? {
            return Ok(Some(format!("the list of runs does not agree with entry {seq}")));
        }
        (self.head, self.entries) = (next, self.entries + 1);
        Ok(None)
    }

    /// Checks an entry against `trees`. `lazaret runs` reads that table, so editing it could hide a run.
    fn is_listed_rightly(&mut self, seq: u64, gist: &EntryFields) -> Result<bool, JournalError> {
        let is_listed =
            gist.tree.is_none() && ["started", "resumed", "ended"].contains(&&*gist.event);
        let Some(tree) = gist.run.filter(|_| is_listed) else { return Ok(true) };
        let mut query = self.database.prepare_cached(
            "SELECT agent, caller, status, first, latest FROM trees WHERE tree = ?",
        )?;
        let row = query.query_row([tree.bytes()], |row| {
            <(String, Option<String>, String, u64, u64)>::try_from(row)
        });
        // A tree that began among the pruned entries can have later ones.
        let Some((agent, caller, status, first, latest)) = row.optional()? else {
            return Ok(gist.event != "started");
        };
        self.listed += u64::from(seq == latest);
        Ok(gist
            .agent
            .as_ref()
            .is_none_or(|named| *named == agent && gist.caller == caller && seq == first)
            && (seq < latest
                || seq == latest && gist.status.as_deref().unwrap_or(UNFINISHED) == status))
    }

    fn fault_at_the_end(&self) -> Result<Option<String>, JournalError> {
        let trees: u64 =
            self.database.query_row("SELECT count(*) FROM trees", [], |row| row.get(0))?;
        let last = self.head.seq;
        Ok(match self.kept {
            Some(kept) if kept.seq > last => Some(format!(
                "the chain ends at entry {last}, and the head that you kept is entry {}",
                kept.seq
            )),
            _ if trees != self.listed => Some(format!(
                "the list of runs refers to an entry that is missing; the chain ends at {last}"
            )),
            _ => None,
        })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Head {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(seq, hash): (&str, &str)| {
            Some(Self { seq: seq.parse().ok()?, hash: hash.parse().ok()? })
        };
        (text.trim().split_once(':').and_then(parse))
            .ok_or_else(|| Error::new("a head is NUMBER:HASH, as `lazaret audit verify` prints it"))
    }
}

impl Serialize for Head {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
