//! The cache of compiled code.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::guests::{desk_with, wat};
use crate::support::{Desk, Ran, ran, says};

fn start(desk: &Desk, guest: &str) -> Ran {
    let mut command = desk.command(&format!("run {guest} --schema any.json"));
    ran(command.env("LAZARET_HOME", desk.path("home")).env("LAZARET_LOG", "debug"), b"")
}

/// Whether the guest was compiled. Either way, it must be the guest that runs.
fn compiles(desk: &Desk) -> bool {
    let ran = start(desk, "guest.wasm");
    assert_eq!(ran.output(), json!({"ok": true}));
    assert_ne!(
        ran.stderr.contains(" compiled agent="),
        ran.stderr.contains("loaded from the cache"),
        "{ran:?}"
    );
    ran.stderr.contains(" compiled agent=")
}

fn entries(desk: &Desk) -> Vec<PathBuf> {
    fs::read_dir(desk.path("home/cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn warmed() -> (Desk, PathBuf) {
    let desk = desk_with(wat("answer", "")).with("any.json", "true");
    assert!(compiles(&desk));
    let [entry] = entries(&desk).try_into().unwrap();
    (desk, entry)
}

#[test]
fn a_second_start_compiles_nothing() {
    assert!(!compiles(&warmed().0));
}

#[test]
fn an_altered_entry_is_never_loaded() {
    let (desk, entry) = warmed();
    let good = fs::read(&entry).unwrap();
    let answer = good.windows(11).position(|window| window == br#"{"ok":true}"#).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    for altered in [
        flipped(answer + 2),
        flipped(0),
        flipped(good.len() - 1),
        good[..good.len() - 32].to_vec(),
        Vec::new(),
    ] {
        fs::write(&entry, altered).unwrap();
        assert!(compiles(&desk));
    }
    assert!(!compiles(&desk));
}

#[test]
fn another_components_genuine_entry_is_not_loaded() {
    let (desk, entry) = warmed();
    let desk = desk.with("other.wasm", wat("count_runs", ""));
    assert_eq!(start(&desk, "other.wasm").output(), 3);
    fs::copy(entries(&desk).iter().find(|other| **other != entry).unwrap(), &entry).unwrap();
    assert!(compiles(&desk));
}

#[test]
fn an_entry_made_under_another_key_is_not_loaded() {
    let ((desk, entry), (_kept, foreign)) = (warmed(), warmed());
    fs::copy(foreign, entry).unwrap();
    assert!(compiles(&desk));
}

#[cfg(unix)]
#[test]
fn the_key_is_private_and_one_that_is_not_is_not_used() {
    use std::os::unix::fs::PermissionsExt;
    let (desk, _) = warmed();
    let key = desk.path("home/cache.key");
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
    fs::set_permissions(&key, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(compiles(&desk));
    says(&start(&desk, "guest.wasm").stderr, "is open to other users");
}

#[test]
fn without_a_usable_home_it_still_runs_and_says_why_once() {
    let desk = desk_with(wat("answer", "")).with("any.json", "true").with("home", "a file");
    assert!(compiles(&desk));
    assert_eq!(start(&desk, "guest.wasm").stderr.matches("cannot be cached").count(), 1);
}
