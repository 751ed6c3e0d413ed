//! A journal that cannot be written, is damaged, or is too new.

use super::{KEY, Office, Shop, paying};
use crate::support::{ran, says};

const RUN: &str = "run desk a.eml --input @script.json";

#[test]
fn an_unusable_journal_is_named_and_left_alone_and_stops_every_write() {
    type Spoil = fn(&Office);
    let cases: [(Spoil, &str); 4] = [
        (
            |office| std::fs::write(office.journal(), [b'x'; 5_000]).unwrap(),
            "the journal is damaged",
        ),
        (|office| office.sql("PRAGMA user_version = 99"), "format 99, from a newer version"),
        (|office| office.sql("PRAGMA application_id = 7"), "another program's database"),
        (
            |office| {
                let mut bytes = std::fs::read(office.journal()).unwrap();
                bytes[4_096..].fill(0xff);
                std::fs::write(office.journal(), bytes).unwrap();
            },
            "the journal is damaged",
        ),
    ];
    for (spoil, cause) in cases {
        let shop = Shop::open();
        let office = Office::of(&shop, "", &paying());
        office.ask("run triage a.eml");
        spoil(&office);
        let before = std::fs::read(office.journal()).unwrap();

        let message = office.ask(RUN).ended("failed", "host_failed");
        [cause, "journal.sqlite", "so it was not made"]
            .into_iter()
            .for_each(|phrase| says(&message, phrase));
        let reading = office.ask("run triage a.eml");
        assert_eq!((reading.code, reading.stderr.matches(cause).count()), (0, 1), "{reading:?}");
        let recording = office.ask("run triage a.eml --record");
        assert!(recording.code != 0 && recording.stderr.contains(cause), "{recording:?}");
        for command in ["runs", "audit export", "prune --before 0s"] {
            office.ask(command).refused(&[cause]);
        }
        assert_ne!(office.ask("audit verify").code, 0);
        assert!(shop.payments().is_empty() && std::fs::read(office.journal()).unwrap() == before);
        assert_eq!(office.ask(&format!("{RUN} --no-journal")).output()["paid"], true);
    }
}

#[test]
fn with_no_room_on_the_disk_no_write_starts() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    office.ask(RUN).output();
    shop.forget();
    // A reader keeps the log from being reused, so that it has to grow, and no file may.
    let reader = rusqlite::Connection::open(office.journal()).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM entries").unwrap();
    office.sql("INSERT INTO components VALUES (x'00', zeroblob(20000000))");
    for flag in ["", "--record"] {
        let mut command = office.0.program("sh");
        command.args([
            "-c",
            &format!("trap '' XFSZ; ulimit -f 16000; exec \"$LAZARET\" {RUN} {flag}"),
        ]);
        command.env("LAZARET_HOME", office.0.path("home")).env("SHOP_KEY", KEY);
        says(
            &ran(&mut command, b"").ended("failed", "host_failed"),
            "the journal cannot be used: disk",
        );
    }
    assert!(shop.payments().is_empty());
    office.verifies();
}

#[test]
fn a_journal_that_cannot_be_made_stops_every_write() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    std::fs::create_dir(office.journal()).unwrap();
    says(
        &office.ask(RUN).ended("failed", "host_failed"),
        "the journal cannot be used: unable to open",
    );
    assert!(shop.payments().is_empty());
}
