//! Files that version 0.1.0 stored still open and work.

use std::io::Read;

use serde_json::{Value, json};

use super::released;
use crate::support::{Desk, Ran, column, ran};

/// A copy of those files, with the journal in the desk's home.
struct OldDesk {
    desk: Desk,
    expected: Value,
}

impl OldDesk {
    fn new() -> Self {
        let (desk, folder) = (Desk::new().at_home(), released("0.1/desk"));
        ran(desk.program("cp").arg("-R").arg(folder.join(".")).arg("."), b"").exited(0, &[]);
        let (packed, mut journal) =
            (std::fs::File::open(folder.join("journal.sqlite.gz")).unwrap(), Vec::new());
        flate2::read::GzDecoder::new(packed).read_to_end(&mut journal).unwrap();
        desk.write("home/journal.sqlite", journal);
        Self { expected: serde_json::from_str(&desk.read("expected.json")).unwrap(), desk }
    }

    fn lazaret(&self, arguments: &str) -> Ran {
        ran(self.desk.command(arguments).env("KIT_KEY", "unused").env("KIT_TOKEN", "t"), b"")
    }

    fn id(&self, run: &str) -> &str {
        self.expected["runs"][run].as_str().unwrap()
    }
}

fn verdict() -> Value {
    json!({"order": "55107", "cents": 18_420, "verdict": "ok"})
}

#[test]
fn the_lock_holds_its_config_and_no_wider_one() {
    let old = OldDesk::new();
    old.lazaret("check").exited(0, &[]);
    old.desk.edit("lazaret.toml", "\"when_tainted\"", "\"never\"");
    old.lazaret("check").exited(1, &["approval"]);
}

#[test]
fn the_journals_runs_are_shown_replayed_approved_and_resumed() {
    let old = OldDesk::new();
    for (run, status) in [
        ("done", "answered"),
        ("failed", "failed"),
        ("parked", "suspended"),
        ("killed", "unfinished"),
    ] {
        assert_eq!(old.lazaret(&format!("show {} --json", old.id(run))).line()["status"], status);
    }
    assert_eq!(old.lazaret(&format!("replay {}", old.id("recorded"))).output(), verdict());

    let call = old.lazaret("approvals --json").line()["call"].take();
    let approved =
        old.lazaret(&format!("approve {} --config lazaret.toml", call.as_str().unwrap()));
    assert_eq!(approved.output(), json!({"paid": true}));
    assert_eq!(old.desk.read("refunds.log").lines().count(), 1);

    let resumed = old.lazaret(&format!("resume {} --config lazaret.toml", old.id("killed")));
    assert_eq!(resumed.output(), json!({"order": "55107", "cents": 18_420}));
    let head = old.expected["audit_head"].as_str().unwrap();
    old.lazaret(&format!("audit verify --head {head}")).exited(0, &[]);
}

#[test]
fn the_half_finished_batches_are_finished() {
    let old = OldDesk::new();
    let finish = |agent: &str, file: &str| {
        let before = old.desk.read(file);
        old.lazaret(&format!("run {agent} inbox --total-cost 1 --out {file} --resume"))
            .exited(0, &[]);
        Some(old.desk.read(file)).filter(|after| after.starts_with(&before)).unwrap()
    };
    let sources = Vec::from_iter((1..=6).map(|number| format!("inbox/0{number}.eml")));
    let lines = finish("slow_claims", "batch.jsonl");
    let lines: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(column(&lines, "/source"), sources);
    assert!(lines.iter().all(|line| line["output"] == verdict()));

    let rows = finish("slow", "batch.csv");
    let firsts = rows.lines().skip(1).map(|row| row.split(',').next().unwrap());
    assert_eq!(Vec::from_iter(firsts), sources);
    assert_eq!(rows.matches("55107").count(), 6);
}
