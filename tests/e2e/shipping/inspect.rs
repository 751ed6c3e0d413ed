//! What `lazaret inspect` says of imports, grants and ways.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::lock::locked_desk;
use super::{CLOCK, tiny};
use crate::guests::{desk_with, manifest, wat};
use crate::support::{Desk, ran, says};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn it_shows_the_digest_and_each_import_and_compiles_nothing() {
    let guest = tiny(json!({"capabilities": ["clock"]}), CLOCK);
    let desk = desk_with(&guest);
    let found =
        ran(desk.command("inspect guest.wasm --json").env("LAZARET_HOME", desk.path("home")), b"")
            .line();
    assert_eq!(found["sha256"], lazaret::hex(&Sha256::digest(guest)));
    let import = json!({
        "name": "lazaret:agent/clock@0.1.0", "capability": "clock",
        "allows": "read the time of day", "functions": ["now"],
    });
    assert_eq!(found["imports"], json!([import]));
    assert!(!desk.path("home/cache").exists());
}

#[test]
fn it_sets_what_is_asked_against_what_is_imported_and_granted() {
    let desk = desk_with(tiny(
        json!({"capabilities": ["log", "random"], "limits": {"fuel": 1000}}),
        CLOCK,
    ))
    .with("lazaret.toml", "scope.allow = ['log', 'clock']");
    let found = desk.lazaret("inspect guest.wasm --json").line();
    let row =
        |it: &Value| json!([it["capability"], it["is_asked"], it["is_imported"], it["is_granted"]]);
    let mut rows = Vec::from_iter(list(&found["capabilities"]).iter().map(row));
    rows.sort_by_key(Value::to_string);
    assert_eq!(
        Value::from(rows),
        json!([
            ["clock", false, true, false],
            ["log", true, false, true],
            ["random", true, false, false]
        ])
    );
    says(&found["refusal"].to_string(), "clock");
    let fuel = list(&found["limits"]).iter().find(|it| it["name"] == "fuel").unwrap();
    assert_eq!((&fuel["asked"], &fuel["effective"]), (&json!("1,000"), &json!("1,000")));
}

#[test]
fn it_reads_a_component_that_is_no_agent() {
    let http = r#"(component (import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func)))))"#;
    let desk = desk_with(wat::parse_str(http).unwrap());
    let phrases = [
        "It has no manifest",
        "wasi:http/outgoing-handler",
        "handle",
        "nothing can grant it",
        "does not export",
    ];
    desk.lazaret("inspect guest.wasm").exited(0, &phrases);
}

/// Each way's path, what it carries and its sink.
fn ways(desk: &Desk) -> Vec<String> {
    let way =
        |it: &Value| format!("{} {} {}", it["path"], it["carries"], it["sink"]).replace('"', "");
    let mut ways = Vec::from_iter(
        list(&desk.lazaret("inspect lazaret.toml --json").line()["ways"]).iter().map(way),
    );
    ways.sort();
    ways
}

#[test]
fn a_config_is_drawn_as_a_tree_of_effective_scopes() {
    let desk = locked_desk();
    desk.edit("lazaret.toml", "allow = [\"tool:orders\"", "allow = [\"clock\", \"tool:orders\"");
    let found = desk.lazaret("inspect lazaret.toml --json").line();
    assert_eq!(found["roots"], json!(["desk"]));
    let [clerk] = list(&found["agents"][1]["tree"]["children"]) else { panic!("{found}") };
    assert_eq!(clerk["agent"], "clerk");
    assert_eq!(clerk["scope"], json!(["effect:read", "model:default", "tool:orders"]));
}

#[test]
fn every_way_from_untrusted_content_to_a_sink_is_marked() {
    let desk = locked_desk();
    assert_eq!(ways(&desk), ["[desk] closed_values write"]);
    desk.edit(
        "lazaret.toml",
        "url = ",
        "sends_data_out = true\nsealed_arguments = ['/note']\nurl = ",
    );
    let sealed =
        ["[desk,clerk] text data_out", "[desk] closed_values write", "[desk] handles data_out"];
    assert_eq!(ways(&desk), sealed);
    desk.edit("lazaret.toml", "content = \"sealed\"", "");
    assert_eq!(
        ways(&desk),
        ["[desk,clerk] text data_out", "[desk] text data_out", "[desk] text write"]
    );
}

#[test]
fn a_strangers_words_stay_text_in_the_page() {
    let markup = "</td><script>x</script><img src=x>\"'";
    let members = json!({"description": markup, "output_schema": {"properties": {markup: {"const": markup}}}});
    let desk = desk_with(wat("answer", &manifest(members)));
    desk.lazaret("inspect guest.wasm --html page.html").exited(0, &[]);
    let page = desk.read("page.html");
    says(&page, "&#60;script&#62;");
    says(&page, "default-src 'none'");
    assert!(!page.contains("<script") && !page.contains("<img"), "{page}");
}
