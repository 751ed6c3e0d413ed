//! The journal's compressed rows, read here without the journal's own code.

use std::io::Read;

use flate2::Decompress;
use flate2::read::ZlibDecoder;
use rusqlite::Connection;

use super::{Office, id};
use crate::support::Desk;

const COMMON_WORDS: &[u8] = include_bytes!("../../../host/journal/src/version_4.dictionary");

/// One compressed row of `table`.
pub(super) struct Packed {
    rowid: i64,
    pub(super) bytes: Vec<u8>,
    pub(super) plain: Vec<u8>,
}

fn inflate(database: &Connection, bytes: &[u8], dictionary: Option<i64>) -> Vec<u8> {
    let document = dictionary.map(|id| {
        let query = "SELECT packed FROM documents WHERE id = ?";
        let packed: Vec<u8> = database.query_row(query, [id], |row| row.get(0)).unwrap();
        inflate(database, &packed, None)
    });
    let start = Vec::from_iter(document.into_iter().flatten().take(24 << 10));
    let (mut decompress, mut plain) = (Decompress::new(false), Vec::new());
    decompress.set_dictionary(&[COMMON_WORDS, &start].concat()).unwrap();
    ZlibDecoder::new_with_decompress(bytes, decompress).read_to_end(&mut plain).unwrap();
    plain
}

impl Office {
    pub(super) fn packed(&self, table: &str) -> Vec<Packed> {
        let database = Connection::open(self.journal()).unwrap();
        let query = format!("SELECT rowid, packed, dictionary FROM {table} WHERE packed NOT NULL");
        let mut query = database.prepare(&query).unwrap();
        let rows = query.query_map([], |row| {
            let (rowid, bytes, dictionary): (_, Vec<u8>, _) = row.try_into()?;
            Ok(Packed { rowid, plain: inflate(&database, &bytes, dictionary), bytes })
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// Stores each row as plain JSON, so that SQL can change it.
    pub(super) fn unpack_rows(&self) {
        let database = Connection::open(self.journal()).unwrap();
        for Packed { rowid, plain, .. } in self.packed("content") {
            let update = "UPDATE content SET value = ?, packed = NULL WHERE rowid = ?";
            database.execute(update, (String::from_utf8(plain).unwrap(), rowid)).unwrap();
        }
    }
}

/// The words are random, so they compress worse than a real mail's.
fn mail(random: &mut fastrand::Rng, words: usize) -> String {
    let word = |_| String::from_iter((0..random.usize(2..9)).map(|_| random.lowercase()));
    format!(
        "From: a@b.example\nSubject: Hello\n\n{}",
        Vec::from_iter((0..words).map(word)).join(" ")
    )
}

#[test]
fn a_recorded_mail_takes_less_than_twice_its_size() {
    let (office, mut random) = (Office::new(Desk::new()), fastrand::Rng::with_seed(1));
    office.ask("run read a.eml --record").output();
    let size = || office.journal().metadata().unwrap().len() as usize;
    let (before, mails) = (size(), Vec::from_iter((0..100).map(|_| mail(&mut random, 900))));
    for (number, mail) in mails.iter().enumerate() {
        office.0.write(&format!("inbox/{number}.eml"), mail);
    }
    let lines = office.ask("run read inbox --record").lines();
    let (stored, sent) = (size() - before, mails.iter().map(String::len).sum::<usize>());
    assert!(stored > sent / 2 && stored < 2 * sent, "{stored} for {sent}");
    assert_eq!(office.packed("documents").len(), 101);
    assert_eq!(office.ask(&format!("replay {}", id(&lines[7]))).output(), lines[7]["output"]);
}

#[test]
fn documents_of_any_size_replay_and_leave_no_bytes_when_erased() {
    let mut random = fastrand::Rng::with_seed(2);
    for words in [0, 3_000, 6_000, 30_000] {
        let office = Office::new(Desk::new().with("b.eml", mail(&mut random, words)));
        let line = office.ask("run triage b.eml --record").line();
        assert_eq!(office.ask(&format!("replay {}", id(&line))).output(), line["output"]);

        let packed = ["documents", "content"].map(|table| office.packed(table));
        let left = || {
            let file = std::fs::read(office.journal()).unwrap();
            let is_left = |it: &&Packed| file.windows(20).any(|bytes| *bytes == it.bytes[..20]);
            packed.iter().flatten().filter(is_left).count()
        };
        assert_eq!(left(), packed.iter().flatten().count());
        office.ask(&format!("erase {}", id(&line))).exited(0, &[]);
        assert_eq!(left(), 0);
    }
}

#[test]
fn a_document_that_was_changed_is_refused() {
    let office = Office::new(Desk::new());
    let line = office.ask("run read a.eml --record").line();
    office.sql("UPDATE documents SET sha256 = zeroblob(32)");
    office.ask(&format!("replay {}", id(&line))).refused(&["has been changed"]);
}
