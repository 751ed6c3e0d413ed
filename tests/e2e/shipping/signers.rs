//! Keys, signatures and the operator's list of signers.

use serde_json::json;

use super::{keygen, sign, signed_desk, tiny};
use crate::support::{Desk, ran, says};

/// The refusal, which must come before any compiling.
#[track_caller]
fn untrusted(desk: &Desk) -> String {
    let mut command = desk.command("run tiny.wasm");
    let ran = ran(command.env("LAZARET_HOME", desk.path("home")).env("LAZARET_LOG", "debug"), b"");
    assert!(!ran.stderr.contains(" compiled agent="), "{ran:?}");
    let message = ran.ended("blocked", "untrusted_signer");
    desk.lazaret("verify tiny.wasm").exited(1, &[]);
    message
}

#[test]
fn a_trusted_signers_agent_verifies_and_runs() {
    let desk = signed_desk();
    desk.lazaret("verify tiny.wasm").exited(0, &["signed by", "acme"]);
    desk.edit("lazaret.toml", "[signers", "security.require_signatures = true\n[signers");
    assert_eq!(desk.run("tiny.wasm").output(), json!({"ok": true}));
    assert_eq!(desk.lazaret("inspect tiny.wasm --json").line()["signature"]["signer"], "acme");
}

#[test]
fn verify_goes_by_the_name_that_the_config_gives_the_file_and_forgives_stray_spaces() {
    let desk = signed_desk();
    desk.edit("lazaret.toml", "[signers", "agents.sorter.wasm = './tiny.wasm'\n[signers");
    desk.lazaret("verify tiny.wasm").exited(1, &["`sorter`"]);
    desk.edit("lazaret.toml", "['tiny']", "['sorter']");
    desk.write("tiny.wasm.minisig", desk.read("tiny.wasm.minisig").replacen('\n', " \n", 2));
    desk.lazaret("verify tiny.wasm").exited(0, &["acme"]);
    assert_eq!(desk.run("sorter a.eml").output(), json!({"ok": true}));
}

#[test]
fn the_signature_covers_the_manifest() {
    let desk = signed_desk().with("tiny.wasm", tiny(json!({"version": "2"}), ""));
    says(&untrusted(&desk), "is not the file that `acme` signed");
    assert_eq!(desk.lazaret("inspect tiny.wasm --json").line()["signature"]["signer"], json!(null));
}

#[test]
fn another_key_is_refused() {
    let desk = signed_desk();
    keygen(&desk, "other");
    sign(&desk, "tiny.wasm", "other");
    says(&untrusted(&desk), "which is not a trusted one");
    desk.lazaret("verify tiny.wasm --key other.pub").exited(0, &["signed by"]);
}

#[test]
fn a_signer_may_sign_only_its_own_names() {
    let desk = signed_desk().with("tiny.wasm", tiny(json!({"name": "payroll"}), ""));
    sign(&desk, "tiny.wasm", "acme");
    says(&untrusted(&desk), "who may sign only");
}

#[test]
fn an_unsigned_file_runs_unless_signatures_are_required() {
    let desk = signed_desk().with("tiny.wasm", tiny(json!({"name": "local"}), ""));
    std::fs::remove_file(desk.path("tiny.wasm.minisig")).unwrap();
    assert_eq!(desk.run("tiny.wasm").output(), json!({"ok": true}));
    desk.edit("lazaret.toml", "[signers", "security.require_signatures = true\n[signers");
    says(&untrusted(&desk), "has no .minisig file");
}

#[test]
fn a_damaged_signature_is_not_taken_for_none() {
    for damaged in ["", "untrusted comment: x\nAAAA\n"] {
        says(&untrusted(&signed_desk().with("tiny.wasm.minisig", damaged)), "damaged .minisig");
    }
}

#[test]
fn keys_and_signatures_survive_an_editor_on_windows() {
    let desk = signed_desk()
        .with("lazaret.toml", "[signers.acme]\nkey_file = 'acme.pub'\nagents = ['tiny']");
    let resave =
        |name| desk.write(name, format!("\u{feff}{}", desk.read(name).replace('\n', "\r\n")));
    ["acme.key", "acme.pub"].into_iter().for_each(resave);
    sign(&desk, "tiny.wasm", "acme");
    resave("tiny.wasm.minisig");
    desk.lazaret("verify tiny.wasm").exited(0, &["signed by"]);
}

#[test]
fn a_key_is_kept_under_a_password_and_never_replaced() {
    let desk = signed_desk();
    let before = desk.read("acme.key");
    desk.lazaret("keygen acme --no-password").refused(&["a key is never replaced"]);
    assert_eq!(desk.read("acme.key"), before);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(desk.path("acme.key").metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    desk.lazaret("keygen other").refused(&["set LAZARET_KEY_PASSWORD"]);
    assert!(!desk.path("other.key").exists() && !desk.path("other.pub").exists());
}

#[test]
fn mistakes_with_keys_are_named() {
    let desk = signed_desk();
    desk.lazaret("sign tiny.wasm --key acme.pub").refused(&["not a minisign secret key"]);
    desk.lazaret("verify tiny.wasm --key acme.key").refused(&["not a minisign public key"]);
    for (table, cause) in [
        ("key_file = 'acme.pub'\nagents = ['*']", "there are no wildcards"),
        ("key = 'RWS'\nagents = ['tiny']", "not a minisign public key"),
        ("agents = ['tiny']", "either a `key` or a `key_file`"),
    ] {
        desk.write("lazaret.toml", format!("[signers.acme]\n{table}"));
        desk.run("tiny.wasm").refused(&[cause]);
    }
    desk.write("lazaret.toml", "");
    desk.lazaret("verify tiny.wasm").refused(&["no key is trusted"]);
}
