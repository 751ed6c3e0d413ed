//! The audit, replay, and runs that outlive their process.

mod audit;
mod faults;
mod fixture;
mod kills;
mod looking_back;
mod packed;
mod replay;
mod resume;
mod retention;
pub mod shop;
mod suspend;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use self::shop::Shop;
use crate::support::{Desk, Ran, ran};

const KEY: &str = "sk-THE-KEY";

/// A desk with a journal of its own, and the compiled code that all tests share.
struct Office(Desk);

impl Office {
    fn new(desk: Desk) -> Self {
        Self(desk.at_home())
    }

    /// With the shop's config, and `script.json` for its agents. `more` goes into `[tools.pay]`.
    fn of(shop: &Shop, more: &str, script: &Value) -> Self {
        Self::new(
            Desk::new()
                .with("lazaret.toml", shop.config(more))
                .with("script.json", script.to_string()),
        )
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(arguments);
        command.env("SHOP_KEY", KEY);
        command
    }

    fn ask(&self, arguments: &str) -> Ran {
        ran(&mut self.command(arguments), b"")
    }

    /// Runs the desk on `a.eml`, recorded.
    fn record(&self) -> Ran {
        self.ask("run desk a.eml --input @script.json --record")
    }

    fn edit_config(&self, old: &str, new: &str) {
        let config = std::fs::read_to_string(self.0.path("lazaret.toml")).unwrap();
        assert!(config.contains(old));
        std::fs::write(self.0.path("lazaret.toml"), config.replacen(old, new, 1)).unwrap();
    }

    fn journal(&self) -> PathBuf {
        self.0.path("home/journal.sqlite")
    }

    fn sql(&self, statements: &str) {
        rusqlite::Connection::open(self.journal()).unwrap().execute_batch(statements).unwrap();
    }

    fn runs(&self, filter: &str) -> Vec<Value> {
        self.ask(&format!("runs --json {filter}")).line()["runs"].as_array().unwrap().clone()
    }

    fn show(&self, run: &Value) -> Value {
        self.ask(&format!("show {} --json", id(run))).line()
    }

    fn entries(&self) -> Vec<Value> {
        self.ask("audit export").lines().into_iter().map(|mut line| line["entry"].take()).collect()
    }

    #[track_caller]
    fn verifies(&self) {
        let verified = self.ask("audit verify");
        assert_eq!(verified.code, 0, "{verified:?}");
    }

    /// Whether the journal's file, or its log, has these words, even in Base64 or compressed.
    fn holds(&self, words: &str) -> bool {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let encoded = (0..3).map(|skip| {
            BASE64_STANDARD.encode(&words.as_bytes()[skip..][..(words.len() - 2) / 3 * 3])
        });
        let forms: Vec<_> = encoded.chain([words.to_owned()]).collect();
        let packed = ["content", "documents"].into_iter().flat_map(|table| self.packed(table));
        ["", "-wal"]
            .iter()
            .filter_map(|end| std::fs::read(self.0.path(&format!("home/journal.sqlite{end}"))).ok())
            .chain(packed.map(|it| it.plain))
            .any(|bytes| {
                forms.iter().any(|form| String::from_utf8_lossy(&bytes).contains(form.as_str()))
            })
    }
}

fn id(line: &Value) -> &str {
    line["run"].as_str().unwrap()
}

/// The desk has the clerk read the mail, pays with the clerk's sealed note, and says that note.
fn paying() -> Value {
    let clerk = json!(["clerk", {"say": {"note": "the customer's own words"}}]);
    json!({"turns": [[clerk], [["pay", {"amount": 20, "note": "@/0/note"}]]], "say": {"note": "@/0/note", "paid": "@/1"}})
}
