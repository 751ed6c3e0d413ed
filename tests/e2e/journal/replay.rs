//! `lazaret replay`.

use serde_json::{Value, json};

use super::{Office, Shop, id, paying};
use crate::guests::{desk_with, rust, wat};
use crate::support::{Desk, Ran, repository, says};

fn replay(office: &Office, line: &Value, flags: &str) -> Ran {
    office.ask(&format!("replay {} --json {flags}", id(line)))
}

#[test]
fn it_needs_no_config_key_or_file_and_has_no_effect() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    let (line, requests) = (office.record().line(), shop.seen("/").len());
    std::fs::write(office.0.path("lazaret.toml"), "not even TOML").unwrap();
    std::fs::remove_file(office.0.path("a.eml")).unwrap();
    let replayed = crate::support::ran(
        office.command(&format!("replay {}", id(&line))).env_remove("SHOP_KEY"),
        b"",
    );
    assert_eq!((replayed.code, replayed.line()), (0, line));
    assert_eq!((shop.seen("/").len(), office.runs("").len()), (requests, 1));
    assert!(office.holds("order 55107") && !office.holds(super::KEY));
}

#[test]
fn readers_the_clock_and_random_bytes_replay() {
    let office = Office::new(desk_with(rust("tell_time")));
    let samples = repository().join("tests/samples");
    let mut lines = office
        .ask(&format!(
            "run read --record {0}/letter.docx {0}/locked.zip {0}/part.pdf",
            samples.display()
        ))
        .lines();
    lines.push(office.ask("run guest.wasm --input 32 --allow clock,random --record").line());
    assert_eq!(lines.len(), 4);
    for line in lines {
        assert_eq!(replay(&office, &line, "").line(), line);
    }
}

#[test]
fn a_guest_that_crashed_or_was_cut_off_stops_at_the_same_fuel() {
    for (guest, flags, code) in [
        ("spin", "--timeout 200ms", "deadline"),
        ("spin_at_start", "--timeout 200ms", "deadline"),
        ("spin", "--fuel 25M", "out_of_fuel"),
        ("overflow_stack", "", "trap"),
        ("hoard", "--memory 1MiB", "out_of_memory"),
        ("flood_output", "", "limit_exceeded"),
        ("extra_key", "", "invalid_output"),
    ] {
        let office = Office::new(desk_with(wat(guest, "")));
        let line = office
            .ask(&format!("run guest.wasm --input true --schema ok.json --record {flags}"))
            .line();
        let replayed = replay(&office, &line, "");
        assert_eq!(
            (replayed.code, &line["error"]["code"], replayed.line()),
            (1, &json!(code), line.clone())
        );
    }
}

#[test]
fn a_new_build_is_tried_and_its_first_difference_is_reported() {
    let builds =
        ["spin", "extra_key", "duplicate_key"].map(|name| (format!("{name}.wasm"), wat(name, "")));
    let desk = builds
        .iter()
        .fold(desk_with(wat("answer", "")), |desk, (name, bytes)| desk.with(name, bytes));
    let office = Office::new(desk.with("clock.wasm", rust("tell_time")).with("any.json", "{}"));
    let record = |flags: &str| office.ask(&format!("run guest.wasm --record {flags}")).line();

    let line = record("--schema ok.json");
    let same = replay(&office, &line, "--with spin.wasm");
    let fuel = |line: &Value| json!({"fuel": line["spend"]["fuel"]});
    assert_eq!(same.output(), line["output"]);
    assert_eq!(
        (&same.line()["difference"]["recorded"], &same.line()["difference"]["replayed"]),
        (&fuel(&line), &fuel(&same.line()))
    );

    let other = replay(&office, &record("--schema any.json --input true"), "--with extra_key.wasm");
    let output = json!({"ok": true, "GUEST TEXT": 1});
    let difference = json!({"agent": "guest", "after_calls": 0, "recorded": {"output": {"ok": true}}, "replayed": {"output": output}});
    assert_eq!(
        (other.code, &other.line()["output"], &other.line()["difference"]),
        (1, &output, &difference)
    );
    replay(&office, &record("--schema ok.json --input true"), "--with extra_key.wasm")
        .ended("failed", "invalid_output");

    let calling = replay(&office, &record("--schema ok.json --input 4"), "--with clock.wasm");
    calling.ended("failed", "replay_diverged");
    assert_eq!(calling.line()["difference"]["replayed"]["call"]["function"], "clock/now");
    replay(&office, &line, "--with ok.json").refused(&["ok.json"]);
}

#[test]
fn a_tape_that_no_longer_fits_and_another_engine_are_reported() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    let line = office.record().line();
    office.unpack_rows();
    office.sql("UPDATE content SET value = json_set(value, '$.engine', 'wasmtime 1.0.0') WHERE kind = 'sandbox'");
    let replayed = replay(&office, &line, "");
    assert_eq!(
        (replayed.output(), &replayed.line()["engine"]["recorded"]),
        (line["output"].clone(), &json!("wasmtime 1.0.0"))
    );
    says(&replayed.stderr, "it was recorded on wasmtime 1.0.0");

    office.sql("UPDATE content SET value = replace(value, 'own words', 'old words') WHERE kind = 'sandbox' AND value ->> 'name' = 'clerk'");
    let replayed = replay(&office, &line, "");
    replayed.ended("failed", "replay_diverged");
    assert_eq!(replayed.line()["difference"]["agent"], "clerk");

    office.sql("UPDATE content SET value = json_set(value, '$.line.output', 'forged') WHERE kind = 'result'");
    replay(&office, &line, "").refused(&["is not the one in the audit"]);
}

#[test]
fn an_input_that_could_not_be_read_replays_as_that() {
    let office = Office::new(Desk::new());
    let lines = office.ask("run triage a.eml gone.eml --record").lines();
    assert_eq!(replay(&office, &lines[1], "").line(), lines[1]);
}
