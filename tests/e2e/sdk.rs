//! The SDK and sealed builds.

use lazaret::Agent;
use serde_json::json;

use crate::guests::{desk_with, rust};
use crate::support::{Desk, ran, repository, says};

#[test]
fn each_built_in_imports_only_what_it_needs() {
    let imports =
        |name| Agent::builtin(name).unwrap().imports().map(str::to_owned).collect::<Vec<_>>();
    assert!(imports("triage").is_empty());
    assert_eq!(imports("read"), ["lazaret:agent/parts@0.1.0"]);
    assert_eq!([imports("extract"), imports("summarize")], [["lazaret:agent/model@0.1.0"]; 2]);
}

#[test]
fn the_standard_library_works_and_reaches_nothing() {
    assert_eq!(Agent::from_bytes("", rust("use_std")).unwrap().imports().count(), 0);
    let desk = desk_with(rust("use_std")).with("private/b.eml", "mail");
    let (first, second) = (desk.run("guest.wasm private"), desk.run("guest.wasm private"));
    let nothing = json!({
        "variables": 0, "arguments": 0, "seconds": 0, "can_list": false, "can_write": false, "stdin": "",
        "hash": second.output()["hash"], "names": ["b.eml"],
    });
    assert_eq!((first.output(), first.stderr.as_str()), (nothing, ""));
}

#[test]
fn the_example_agent_builds_and_its_types_are_its_schemas() {
    let config = "[models.default]\napi = 'scripted'\nreplies = [{ text = '{\"order\": \"55107\", \"cents\": 18420}' }]";
    let desk = Desk::new().with("lazaret.toml", config).with("thanks.txt", "Thank you!");
    let folder = repository().join("examples/agents/refund-request");
    let mut build = desk.command("build --out refund.wasm");
    let built =
        ran(build.arg(&folder).env("CARGO_TARGET_DIR", env!("LAZARET_GUEST_TARGET_DIR")), b"");
    says(&built.stderr, "the agent `refund-request` imports lazaret:agent/model@0.1.0\n");

    let run = |rest: &str| desk.run(&format!("refund.wasm --model default --input {rest}"));
    assert_eq!(
        run(r#"{"name":"Shop"} a.eml"#).output(),
        json!({"order": "55107", "cents": 18_420})
    );
    run(r#"{"name":"Shop"} thanks.txt"#).ended("failed", "not_a_refund");
    run(r#"{"name":"Shop"}"#).ended("failed", "needs_one_document");
    run(r#"{"name":1} a.eml"#).refused(&["invalid_input", "at /name"]);
    run(r#"{"name":"Shop","more":1} a.eml"#).refused(&["'more' was unexpected"]);

    let source = std::fs::read_to_string(folder.join("src/lib.rs")).unwrap();
    assert!(source.lines().count() <= 30);
    says(&std::fs::read_to_string(repository().join("docs/guides/guests.md")).unwrap(), &source);
}
