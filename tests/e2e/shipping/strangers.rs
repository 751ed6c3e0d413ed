//! Components that are made to cost the host time or memory, or to break its readers.

use lazaret::Agent;
use serde_json::{Value, json};

use super::{CLOCK, tiny};
use crate::guests::{desk_with, wat};
use crate::support::{ran, says};

#[test]
fn the_compiler_is_killed_at_its_limits_and_leaves_nothing_in_the_cache() {
    let step = "(local.set 0 (i64.mul (local.get 0) (i64.load (i32.wrap_i64 (local.get 0)))))";
    let costly = format!(
        "(core module (memory 1) (func (export \"f\") (param i64) {}))",
        step.repeat(200_000)
    );
    let desk = desk_with(wat("answer", &costly));
    for (key, limit) in [("compile_timeout", "50ms"), ("compile_memory", "64MiB")] {
        desk.write("lazaret.toml", format!("security.{key} = '{limit}'"));
        let mut command = desk.command("run guest.wasm --schema ok.json");
        let ran = ran(command.env("LAZARET_HOME", desk.path("home")), b"");
        says(&ran.ended("halted", "limit_exceeded"), key);
        assert_eq!(std::fs::read_dir(desk.path("home/cache")).into_iter().flatten().count(), 0);
    }
}

#[test]
fn too_many_of_anything_is_refused_before_it_is_compiled() {
    let imports = String::from_iter((0..513).map(|index| format!("(import \"f{index}\" (func))")));
    for (extra, cause) in [
        (
            format!("(core module {})", "(func)".repeat(250_001)).repeat(2),
            "more than 500,000 functions",
        ),
        ("(core module)".repeat(513), "more than 512 modules"),
        (imports, "more than 512 imports"),
    ] {
        desk_with(wat("answer", &extra)).lazaret("inspect guest.wasm").refused(&[cause]);
    }
}

#[test]
fn what_is_sent_in_place_of_a_component_is_named() {
    let whole = tiny(json!({}), "");
    for (bytes, cause) in [
        (&b""[..], "it is empty"),
        (&whole[..5], "cut short"),
        (&whole[..whole.len() - 1], "cut short"),
        (b"\x7fELF\x02\x01\x01\xc8", "precompiled native code"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ] {
        for command in ["run", "inspect"] {
            desk_with(bytes)
                .lazaret(&format!("{command} guest.wasm"))
                .refused(&["guest.wasm", cause]);
        }
    }
}

/// Whether it is accepted. A refusal must be short, and fit for a terminal.
fn is_read(bytes: Vec<u8>) -> bool {
    let refusal = Agent::from_bytes("fuzzed", bytes).err().map(|error| error.to_string());
    let is_fit = |text: &String| text.len() < 2_000 && !text.contains(['\u{1b}', '\u{202e}', '\0']);
    assert!(refusal.iter().all(is_fit), "{refusal:?}");
    refusal.is_none()
}

#[test]
fn the_import_reader_survives_spliced_components() {
    let imports = format!(
        r#"{CLOCK} (import "a:b/c" (instance (export "r" (type (sub resource))))) (import "f" (func))
        (component (import "g" (func)))"#
    );
    let (whole, mut random) = (wat("answer", &imports), fastrand::Rng::with_seed(7));
    let read = (0..5_000).filter(|_| {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..4) {
            // The imports are at the start.
            let (at, from) = (random.usize(8..250), random.usize(..whole.len() - 8));
            let (removed, added) = match random.bool() {
                true => (1, 1),
                false => (random.usize(..8), random.usize(..8)),
            };
            bytes.splice(at..at + removed, whole[from..from + added].iter().copied());
        }
        is_read(bytes)
    });
    assert!((1..5_000).contains(&read.count()));
}

fn any_json(random: &mut fastrand::Rng, depth: u8) -> Value {
    const WORDS: [&str; 14] = [
        "",
        "\u{1b}[2J",
        "a\u{202e}",
        "model:default",
        "files::",
        "bytes",
        "1MiB",
        "fuel",
        "memory",
        "type",
        "$ref",
        "#",
        "pattern",
        "properties",
    ];
    let word = |random: &mut fastrand::Rng| WORDS[random.usize(..WORDS.len())];
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => json!(
            [json!(null), json!(true), json!(-1), json!(1e308), json!(u64::MAX)][random.usize(..5)]
        ),
        1 => json!(random.u8(..3)),
        2 => json!(word(random).repeat(random.usize(..2_000))),
        3 | 4 => json!(word(random)),
        5 => (0..random.u8(..3)).map(|_| any_json(random, depth - 1)).collect(),
        _ => (0..random.u8(..3)).map(|_| (word(random), any_json(random, depth - 1))).collect(),
    }
}

#[test]
fn the_manifest_reader_survives_any_members() {
    const KEYS: [&str; 11] = [
        "manifest_version",
        "name",
        "version",
        "description",
        "capabilities",
        "content",
        "input_schema",
        "output_schema",
        "failure_codes",
        "limits",
        "\u{1b}",
    ];
    let (plain, mut random) = (wat("answer", ""), fastrand::Rng::with_seed(7));
    let read = (0..3_000).filter(|_| {
        let mut manifest = json!({"manifest_version": 1, "name": "tiny", "version": "1"});
        manifest[KEYS[random.usize(..KEYS.len())]] = any_json(&mut random, 3);
        let content = format!("\x10lazaret:manifest{manifest}");
        // A length may be padded, so three bytes always do.
        let [low, middle, high] =
            [0, 7, 14].map(|shift| u8::try_from(content.len() >> shift & 0x7f).unwrap());
        is_read([&plain, &[0, low | 0x80, middle | 0x80, high][..], content.as_bytes()].concat())
    });
    assert!((300..3_000).contains(&read.count()));
}
