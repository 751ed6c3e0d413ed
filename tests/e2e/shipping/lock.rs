//! `lazaret lock`, and runs that depart from it.

use serde_json::json;

use super::{keygen, sign, signed_desk, tiny};
use crate::support::{Desk, repository, says};

const DEPARTS: &str = "this run departs from the lock";

pub(super) fn locked_desk() -> Desk {
    locked_in_format(2)
}

/// A config and its lock, as that format has them. Never edit those files.
fn locked_in_format(format: u8) -> Desk {
    let read = |path: String| std::fs::read(repository().join("tests/locks").join(path)).unwrap();
    let desk = Desk::new()
        .with("refunds/.keep", "")
        .with("lazaret.toml", read("1/lazaret.toml".to_owned()));
    desk.with("lazaret.lock", read(format!("{format}/lazaret.lock")))
}

#[test]
fn a_lock_of_format_1_still_holds() {
    let desk = locked_in_format(1);
    assert_eq!(desk.run("desk a.eml").output(), json!({"action": "replace"}));
    desk.lazaret("check").exited(0, &["All that the lock covers is as it was reviewed."]);
}

#[test]
fn locking_again_changes_nothing() {
    let desk = locked_desk();
    let before = desk.read("lazaret.lock");
    desk.lazaret("lock").exited(0, &[]);
    assert_eq!(desk.read("lazaret.lock"), before);
}

#[test]
fn each_departure_is_refused_by_name_until_it_is_locked() {
    for (old, new, named) in [
        ("[\n  \"model", "[\"clock\", \"model", "[scope] `allow` gains `clock`"),
        ("[\"north\"]", "[\"north\", \"south\"]", "[scope] `accounts` gains `south`"),
        ("64MiB", "65MiB", "[limits] `memory`"),
        ("[\"tiny\"]", "[\"tiny\", \"desk\"]", "[signers.acme] `agents` gains `desk`"),
        ("path = \"refunds\"", "path = \".\"", "[files.refunds] `path`"),
        ("/orders", "/refunds", "[tools.orders]"),
        ("Say what", "Do what", "[agents.clerk] `instructions`"),
        ("\"refund\"]", "\"refund\", \"x\"]", "[agents.desk] `output_schema` has changed"),
        (
            "allow = [\"tool:orders\"",
            "allow = [\"effect:write\", \"tool:orders\"",
            "[agents.clerk] `granted` gains",
        ),
        ("content = \"sealed\"", "", "[agents.desk] `sealed`"),
        ("[limits]", "[documents]\ntrusted = true\n[limits]", "[documents] `trusted`"),
        ("[limits]", "[security]\nstring_bits = 200\n[limits]", "[security] `string_bits`"),
        ("[limits]", "[files.more]\npath = 'refunds'\n[limits]", "[files.more] is not in the lock"),
    ] {
        let desk = locked_desk();
        desk.edit("lazaret.toml", old, new);
        desk.run("desk a.eml").refused(&[DEPARTS, named]);
        desk.lazaret("check").exited(1, &[named]);
        desk.lazaret("lock").exited(0, &["accepted: ", named]);
        desk.lazaret("check").exited(0, &[]);
    }
}

#[test]
fn a_flag_cannot_widen_what_is_locked() {
    for flag in ["--allow clock", "--memory 65MiB"] {
        locked_desk().run(&format!("desk a.eml {flag}")).refused(&[DEPARTS]);
    }
}

#[test]
fn less_than_was_reviewed_still_runs() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "allow = [\"tool:orders\", \"effect:read\"]", "allow = []");
    assert_eq!(desk.run("desk a.eml --memory 32MiB").output(), json!({"action": "replace"}));
}

#[test]
fn only_the_reviewed_bytes_run_by_their_path() {
    let desk = signed_desk();
    desk.lazaret("lock").exited(0, &[]);
    desk.run("tiny.wasm").refused(&["it has no component with the digest of"]);
    desk.lazaret("lock tiny.wasm").exited(0, &[]);
    says(&desk.read("lazaret.lock"), "signer = \"acme\"");
    assert_eq!(desk.run("tiny.wasm").output(), json!({"ok": true}));

    // Even its own signer's update waits for a review.
    desk.write("tiny.wasm", tiny(json!({"version": "2"}), ""));
    sign(&desk, "tiny.wasm", "acme");
    desk.run("tiny.wasm").refused(&[DEPARTS]);
    desk.lazaret("check").exited(1, &["`sha256`"]);
}

#[test]
fn losing_a_signature_is_a_departure_and_a_wrong_one_cannot_be_locked() {
    let desk = signed_desk();
    desk.lazaret("lock tiny.wasm").exited(0, &[]);
    std::fs::remove_file(desk.path("tiny.wasm.minisig")).unwrap();
    desk.run("tiny.wasm").refused(&["`signer` is unset"]);
    keygen(&desk, "other");
    sign(&desk, "tiny.wasm", "other");
    desk.lazaret("lock").refused(&["not a trusted one"]);
}

#[test]
fn a_lock_as_git_leaves_it_on_windows_is_the_same_lock() {
    let desk = locked_desk();
    for name in ["lazaret.toml", "lazaret.lock"] {
        desk.write(name, format!("\u{feff}{}", desk.read(name).replace('\n', "\r\n")));
    }
    desk.lazaret("check").exited(0, &["All is as it was reviewed."]);
}

#[test]
fn a_lock_that_cannot_be_read_stops_the_run() {
    for (new, cause) in [
        ("<<<<<<< HEAD", "merge conflict"),
        ("", "it has no `lock_version`"),
        ("lock_version = 1\nextra = 1", "unknown key `extra`"),
        ("lock_version = 3", "upgrade Lazaret"),
    ] {
        let desk = locked_desk();
        desk.edit("lazaret.lock", "lock_version = 2", new);
        desk.run("desk a.eml").refused(&["lazaret.lock", cause]);
    }
}

#[test]
fn a_newer_lock_is_not_written_over() {
    let desk = locked_desk().with("lazaret.lock", "lock_version = 3");
    desk.lazaret("lock").refused(&["upgrade Lazaret"]);
    assert_eq!(desk.read("lazaret.lock"), "lock_version = 3");
}

#[test]
fn a_lock_holds_no_secret_and_hides_nothing() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "/orders", "/orders?key=SECRET");
    desk.edit("lazaret.toml", "Say what", "Say\u{202e}\u{200b} what");
    desk.lazaret("lock").exited(0, &[]);
    let lock = desk.read("lazaret.lock");
    assert!(lock.is_ascii() && !lock.contains("SECRET"), "{lock}");
    desk.edit("lazaret.toml", "SECRET", "ANOTHER");
    desk.lazaret("check").exited(1, &["[tools.orders]"]);
}

#[test]
fn a_higher_limit_on_compiling_departs_from_the_lock() {
    let desk = Desk::new().with("lazaret.toml", "");
    desk.lazaret("lock").exited(0, &[]);
    desk.write("lazaret.toml", "security.compile_timeout = '10h'");
    desk.lazaret("check").exited(1, &["`compile_timeout`"]);
}
