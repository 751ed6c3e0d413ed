//! A bad config, schema or flag exits with 2 before any work, and one saved on Windows works.

use serde_json::json;

use crate::support::{Desk, closed_address, repository};

fn model() -> String {
    format!(
        "[models.default]\napi = 'anthropic'\nbase_url = 'http://{}'\nmodel = 'm'\n",
        closed_address()
    )
}

#[test]
fn a_bad_config_is_named_with_its_place_and_remedy() {
    for (config, place, remedy) in [
        ("[limts]", "1:2", "unknown key `limts`; did you mean `limits`?"),
        ("[limits]\r\n  timeuot = '2s'", "2:3", "did you mean `timeout`?"),
        ("[limits]\nzzz = 1", "2:1", "use one of: fuel, memory"),
        ("[limits]\ndepth = 33", "2:9", "32 at most"),
        ("[limits]\nmemory = '64 elephants'", "2:10", "write one like 64MiB"),
        ("[limits]\ncost_usd = -1", "2:12", "write one like 0.05"),
        ("[limits]\nfuel = 1\nfuel = 2", "3:1", "duplicate key"),
        ("[scope]\nallow = ['model:*']", "2:", "no wildcards"),
        ("[scope]\nallow = [“log”]", "2:10", "curly quotes"),
        ("[models.default]\napi = 'openai'", "2:7", "did you mean `openai-chat`?"),
        ("[models.default]\napi = 'anthropic'", "1:9", "missing key `base_url`"),
        (&model().replace("http://", ""), "1:9", "write one like http://"),
        (&(model() + "usd_per_million_input = 1"), "1:9", "needs both"),
        (&(model() + "key_env = 'sk-SECRET'"), "1:9", "never the key"),
        (&(model() + "key = 'sk-SECRET'"), "5:1", "did you mean `key_env`?"),
    ] {
        let ran = Desk::new().with("lazaret.toml", config).run("triage a.eml");
        ran.refused(&[&format!("lazaret.toml:{place}"), remedy]);
        assert!(!ran.stderr.contains("SECRET"));
    }
}

#[test]
fn a_missing_key_matters_only_to_an_agent_that_needs_it() {
    let desk = Desk::new().with("lazaret.toml", model() + "key_env = 'LAZARET_TEST_UNSET'");
    desk.run("summarize a.eml --model default")
        .refused(&["lazaret.toml", "LAZARET_TEST_UNSET is not set"]);
    desk.run("triage a.eml --model default").output();

    let pasted = desk
        .with("lazaret.toml", model() + "key_env = 'gsk_SECRET'")
        .run("summarize a.eml --model default");
    pasted.refused(&["the environment variable in `key_env` is not set"]);
}

#[test]
fn a_bad_schema_is_named_with_its_place_and_remedy() {
    for (schema, cause) in [
        (&b"{\n  \"type\": \"object\",\n}"[..], "trailing comma at line 3 column 1"),
        (br#"{"type": "object", "type": "array"}"#, "a duplicate key at line 1"),
        (br#"{"properties": {"a": {"type": "text"}}}"#, "at /properties/a/type"),
        (b"// mine\n{}", "JSON has no comments"),
        (br#"{"$ref": "other.json"}"#, "copy that schema into `$defs`"),
        (b"{\"title\": \"caf\xe9\"}", "save it as UTF-8"),
    ] {
        Desk::new()
            .with("s.json", schema)
            .run("extract a.eml --schema s.json")
            .refused(&["s.json: ", cause]);
    }
}

#[test]
fn a_bad_flag_is_named_with_its_remedy() {
    let desk = Desk::new().with("taken.jsonl", "earlier results").with("lazaret.toml", model());
    for (arguments, remedy) in [
        ("triag a.eml", "did you mean `triage`?"),
        ("missing.wasm a.eml", "missing.wasm: cannot read it"),
        ("triage", "give a file, a folder, or -"),
        ("triage inbx", "inbx: there is no such file or folder"),
        ("triage - -", "give `-` once"),
        ("extract a.eml", "--schema FILE"),
        ("extract a.eml --schema none.json", "none.json: cannot read it"),
        ("triage a.eml --config none.toml", "none.toml: cannot read it"),
        ("triage a.eml --allow clok", "did you mean `clock`?"),
        ("triage a.eml --model defualt", "did you mean `default`?"),
        ("triage a.eml --input {topics}", "--input is not JSON"),
        (r#"triage a.eml --input {"topic":[]}"#, "'topic' was unexpected"),
        ("triage a.eml --memory 64", "write a unit"),
        ("triage a.eml --timeout 0", "write one like 500ms"),
        ("triage a.eml --max-cost 0,05", "write one like 0.05"),
        ("triage a.eml --jobs 0", "--jobs"),
        ("triage a.eml --resume", "--out"),
        (r#"read a.eml --input {"max_pages":9}"#, "takes no --input"),
        ("triage a.eml --out taken.jsonl", "never overwritten"),
        ("triage a.eml --out none/out.jsonl", "none/out.jsonl: cannot create it"),
    ] {
        desk.run(arguments).refused(&[remedy]);
    }
    assert_eq!(std::fs::read_to_string(desk.path("taken.jsonl")).unwrap(), "earlier results");
}

#[test]
fn files_saved_on_windows_work() {
    let with_mark = |name: &str| {
        format!(
            "\u{feff}{}",
            std::fs::read_to_string(repository().join("examples").join(name))
                .unwrap()
                .replace('\n', "\r\n")
        )
    };
    let encodings: [fn(String) -> Vec<u8>; 2] =
        [String::into_bytes, |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let desk = Desk::new()
            .with("lazaret.toml", encode(with_mark("scripted.toml")))
            .with("s.json", encode(with_mark("order.schema.json")));
        let line = desk.run("extract a.eml --schema s.json").line();
        assert_eq!(
            (&line["output"]["wants"], &line["untrusted"]),
            (&json!("refund"), &json!(["/note"]))
        );
    }
}
