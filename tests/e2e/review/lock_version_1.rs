//! What a lock of version 1 covers, and what it says of the rest.

use super::{desk, errors, locked};
use crate::support::Desk;

/// As Lazaret 0.1.0 locked a config with this token.
fn old_desk() -> Desk {
    let desk = locked(desk(""));
    desk.edit("lazaret.lock", "lock_version = 2", "lock_version = 1");
    desk.write(
        "lazaret.toml",
        desk.read("lazaret.toml") + "[tokens.shop]\ntoken_env = 'A'\napproves = ['shop']\n",
    );
    desk
}

#[test]
fn it_works_and_warns_until_it_is_renewed() {
    let desk = old_desk();
    desk.lazaret("check").exited(
        0,
        &["lazaret.lock:4: warning: ", "does not cover [tokens]", "All that the lock covers"],
    );
    desk.run("desk a.eml").exited(0, &["does not cover [tokens]"]);
    desk.lazaret("lock").exited(0, &["accepted: [tokens.shop] `approves` gains `shop`"]);
    assert_eq!(desk.lazaret("check").stdout, "All is as it was reviewed.\n");
    assert_eq!(desk.run("desk a.eml").stderr, "");
}

#[test]
fn a_kind_of_grant_that_is_newer_than_it_is_a_departure() {
    for more in [
        "reads = ['shop']",
        "verified_sender = true",
        "people = ['ana@shop.example']\n[console]\nproxy_secret_env = 'P'",
        "[console]\nwebhook_env = 'HOOK'",
        "[journal]\nkeep_sources = true",
        "[documents]\nauthenticated_by = 'mx.shop.example'",
        "[mailboxes.support]\nimap = 'imaps://imap.example'\npassword_env = 'P'\naddress = 'a@shop.example'\nagent = 'desk'",
    ] {
        let desk = old_desk();
        desk.write("lazaret.toml", desk.read("lazaret.toml") + more);
        let errors = errors(&desk, "");
        assert!(
            !errors.is_empty() && errors.iter().all(|it| it.starts_with("lock-departure")),
            "{more}: {errors:?}"
        );
        desk.run("desk a.eml").refused(&["departs from the lock"]);
    }
}
