//! A journal of each released format, which every later version must open whole.
//!
//! `tests/journals/README.md` says what is in them.

use serde_json::{Value, json};

use super::{Office, id};
use crate::support::{Desk, column, repository};

#[test]
fn a_journal_of_format_1_verifies_shows_replays_and_resumes() {
    let folder = repository().join("tests/journals/1");
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let office =
        Office::new(Desk::new().with("lazaret.toml", read("lazaret.toml")).with("notes/old", ""));
    std::fs::write(office.journal(), read("journal.sqlite")).unwrap();
    let lines: Vec<Value> = serde_json::Deserializer::from_slice(&read("results.jsonl"))
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let head = String::from_utf8(read("head")).unwrap();

    assert_eq!(office.ask(&format!("audit verify --head {head}")).code, 0);
    let mut listed = office.runs("");
    listed.reverse();
    assert_eq!(column(&listed, "/run"), column(&lines, "/run"));
    let contents: Vec<_> = lines.iter().map(|line| office.show(line)).collect();
    assert_eq!(column(&contents, "/content"), ["none", "erased", "recorded", "recorded"]);
    for (line, shown) in lines.iter().zip(&contents) {
        assert_eq!((&shown["status"], &shown["spend"]), (&line["status"], &line["spend"]));
    }
    let replayed = office.ask(&format!("replay {}", id(&lines[2]))).line();
    assert_eq!(replayed["output"], lines[2]["output"]);

    assert_eq!(
        office.ask("approvals --json").line()["arguments"],
        json!({"path": "note", "text": "kept"})
    );
    let resumed = office.ask(&format!("approve {} --config lazaret.toml", id(&lines[3])));
    assert_eq!(resumed.output(), lines[2]["output"]);
    assert_eq!(std::fs::read(office.0.path("notes/note")).unwrap(), b"kept");
    office.verifies();
}
