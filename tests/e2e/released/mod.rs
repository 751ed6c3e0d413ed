//! What was released has to keep working: the Rust API, and guests that were built against it.

mod listing;
mod stored;

use std::collections::BTreeSet;

use serde_json::json;

use crate::guests::{manifest, wat};
use crate::support::{Desk, closed_address, repository};

fn released(name: &str) -> std::path::PathBuf {
    repository().join("tests/released").join(name)
}

#[test]
fn the_public_api_has_all_that_it_had() {
    let crates = [
        (
            "lazaret",
            &[
                "host/runtime",
                "host/core",
                "host/engine",
                "host/kernel",
                "host/backends",
                "host/journal",
                "host/rules",
            ][..],
        ),
        ("lazaret-guest", &["guest-sdk"]),
    ];
    for (name, folders) in crates {
        let (file, now) = (released(&format!("{name}.txt")), listing::of(folders));
        let listed = std::fs::read_to_string(&file).unwrap_or_default();
        let listed = BTreeSet::from_iter(listed.lines().map(str::to_owned));
        let gone = Vec::from_iter(listed.difference(&now));
        assert!(
            gone.is_empty(),
            "programs written against `{name}` would break without: {gone:#?}"
        );
        if std::env::var_os("LAZARET_RENEW_DOCS").is_some() {
            std::fs::write(file, String::from_iter(now.iter().map(|line| format!("{line}\n"))))
                .unwrap();
        } else {
            let new = Vec::from_iter(now.difference(&listed));
            assert!(
                new.is_empty(),
                "these would be promised for good; to list them, set LAZARET_RENEW_DOCS=1: {new:#?}"
            );
        }
    }
}

#[test]
fn guests_of_version_0_1_still_link_and_run() {
    let built = |name| ::wat::parse_file(released(name)).unwrap();
    let desk = Desk::new().with("answer.wasm", built("0.1/answer.wat"));
    assert_eq!(desk.run("answer.wasm a.eml").output(), json!({"ok": true}));

    // It imports every function with its type, and traps once it is linked and called.
    desk.write("all.wasm", built("0.1/every-import.wat"));
    desk.write("any.json", "true");
    let all = "scope.allow = ['model:m', 'tool:t', 'agent:delegate', 'agent:a', 'files:f:read', 'text:unseal', 'clock', 'random']
        models.m = { api = 'scripted', replies = [{ text = '' }] }
        tools.t = { effect = 'read', url = 'http://CLOSED', input_schema = {} }
        agents.a.wasm = 'tiny.wasm'
        files.f.path = 'shelf'";
    let desk = desk
        .with("all.toml", all.replace("CLOSED", &closed_address().to_string()))
        .with("shelf/.keep", "")
        .with("tiny.wasm", wat("answer", &manifest(json!({}))));
    desk.run("all.wasm --config all.toml --schema any.json").ended("failed", "trap");
}
