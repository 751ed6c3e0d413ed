//! What is refused before it is compiled, and what a manifest does and does not grant.

use serde_json::json;

use crate::guests::{desk_with, manifest, wat};
use crate::support::{ran, says};

fn importing(name: &str) -> String {
    format!("(import \"{name}\" (instance (export \"now\" (func (result u64)))))")
}

#[test]
fn an_import_outside_the_scope_is_refused_and_nothing_is_compiled() {
    for (import, needs) in [
        ("evil:corp/exfiltrate@1.0.0", "no capability can grant"),
        ("wasi:clocks/monotonic-clock@0.2.0", "`wasi:inert`"),
        ("lazaret:agent/clock@0.1.0", "--allow clock"),
        ("lazaret:agent/clock@0.2.0", "no capability can grant"),
        ("lazaret:agent/model@0.1.0", "`model:NAME`"),
        ("lazaret:agent/parts@0.1.0", "only the built-in readers"),
    ] {
        let desk = desk_with(wat("answer", &importing(import)));
        let mut command =
            desk.command("run guest.wasm a.eml --schema ok.json --allow random,parts");
        let ran =
            ran(command.env("LAZARET_HOME", desk.path("home")).env("LAZARET_LOG", "debug"), b"");
        let message = ran.ended("blocked", "import_denied");
        says(&message, import);
        says(&message, needs);
        assert_eq!(ran.line()["spend"]["fuel"], 0);
        assert!(!ran.stderr.contains("compiled") && !desk.path("home/cache").exists());
    }
}

#[test]
fn a_granted_import_is_admitted_in_any_compatible_version() {
    for version in ["0.1.0", "0.1.7"] {
        let desk = desk_with(wat("answer", &importing(&format!("lazaret:agent/clock@{version}"))));
        assert_eq!(
            desk.run("guest.wasm --schema ok.json --allow clock").output(),
            json!({"ok": true})
        );
    }
}

#[test]
fn every_shape_of_import_needs_a_grant_except_bare_types() {
    for import in [
        "(func)",
        "(instance)",
        "(core module)",
        "(component)",
        "(type (sub resource))",
        "(instance (export \"r\" (type (sub resource))))",
    ] {
        desk_with(wat("answer", &format!("(import \"other\" {import})")))
            .run("guest.wasm --schema ok.json")
            .ended("blocked", "import_denied");
    }
    let types = "(import \"some:types/only\" (instance (type $count u32) (export \"count\" (type (eq $count)))))";
    desk_with(wat("answer", types)).run("guest.wasm --schema ok.json").output();
}

#[test]
fn an_import_needs_both_the_request_and_the_grant() {
    let guest = |wanted| {
        desk_with(wat(
            "answer",
            &(importing("lazaret:agent/clock@0.1.0") + &manifest(json!({"capabilities": wanted}))),
        ))
    };
    says(
        &guest(json!(["clock"])).run("guest.wasm").ended("blocked", "import_denied"),
        "--allow clock",
    );
    says(
        &guest(json!([])).run("guest.wasm --allow clock").ended("blocked", "import_denied"),
        "its manifest does not ask",
    );
    guest(json!(["clock", "random"])).run("guest.wasm --allow clock").output();
}

#[test]
fn only_the_outermost_manifest_counts() {
    let nested = format!("(component {})", manifest(json!({"name": "nested"})));
    let ran = desk_with(wat("answer", &nested)).run("guest.wasm --schema ok.json");
    assert_eq!(ran.line()["agent"], "guest");
}

#[test]
fn the_output_must_fit_the_manifests_schema_and_the_operators() {
    let desk = desk_with(wat("extra_key", &manifest(json!({}))))
        .with("any.json", "true")
        .with("list.json", r#"{"type": "array"}"#);
    desk.run("guest.wasm --input true --schema any.json").ended("failed", "invalid_output");
    desk.run("guest.wasm --schema list.json").ended("failed", "invalid_output");
    assert_eq!(desk.run("guest.wasm --schema any.json").line()["agent"], "tiny");
}

#[test]
fn a_file_that_is_no_agent_is_named_with_its_cause() {
    let whole = wat("answer", "");
    for (bytes, cause) in [
        (b"hello".to_vec(), "not a WebAssembly component"),
        (wat::parse_str("(module)").unwrap(), "a core module"),
        (wat::parse_str("(component)").unwrap(), "does not export `lazaret:agent/agent@0.1.0`"),
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (wat("answer", "(core module (memory 1 1 shared))"), "a feature that is off"),
        (wat("answer", &manifest(json!({})).repeat(2)), "more than one manifest"),
        (wat("answer", &manifest(json!({"manifest_version": 2}))), "upgrade Lazaret"),
        (wat("answer", &manifest(json!({"failure_codes": ["deadline"]}))), "the host's own"),
        (wat("answer", "(core module (func (result i32)))"), "does not compile"),
    ] {
        desk_with(bytes).run("guest.wasm --schema ok.json").refused(&["guest", cause]);
    }
}

#[test]
fn no_damage_to_a_component_panics_its_reader() {
    let (whole, mut random) = (wat("answer", &manifest(json!({}))), fastrand::Rng::with_seed(1));
    let accepted = (0..3_000).filter(|_| {
        let mut bytes = whole.clone();
        bytes[random.usize(..whole.len())] = random.u8(..);
        lazaret::Agent::from_bytes("damaged", bytes).is_ok()
    });
    assert!((1..3_000).contains(&accepted.count()));
}
