//! `lazaret inspect`.

use serde_json::{Value, json};

use crate::guests::{desk_with, manifest, wat};
use crate::support::{Desk, Ran, column, says};

fn inspect(desk: &Desk, arguments: &str) -> Ran {
    desk.lazaret(&format!("inspect {arguments}"))
}

#[test]
fn it_shows_each_fields_class_and_bits_and_how_to_close_it() {
    let schema = json!({"type": "object", "additionalProperties": false, "properties": {
        "note": {"type": "string"}, "order": {"type": "string", "pattern": "^[0-9a-f]{5}$"},
    }});
    let desk = Desk::new()
        .with("s.json", schema.to_string())
        .with("tight.toml", "security.string_bits = 19");
    let found = inspect(&desk, "extract --schema s.json --json").line();
    assert_eq!(
        found["fields"][1],
        json!({"pointer": "/order", "class": "closed", "bits": 20.0, "remedy": Value::Null})
    );
    says(
        &inspect(&desk, "extract --schema s.json").stdout,
        "/note         text    any   give it an `enum`",
    );
    let tight = inspect(&desk, "extract --schema s.json --config tight.toml --json").line();
    assert_eq!(column(tight["fields"].as_array().unwrap(), "/class"), ["text", "text"]);
}

#[test]
fn a_strangers_names_cannot_steer_the_terminal() {
    let schema = json!({"properties": {"a\u{202e}b": {"x\u{202e}": 1}}});
    let section = manifest(json!({"output_schema": schema})).replace("\\u{202e}", "\\\\u202e");
    let desk = desk_with(wat("answer", &section));
    for flags in ["", "--json"] {
        let shown = inspect(&desk, &format!("guest.wasm {flags}")).stdout;
        assert!(shown.contains("202e") && !shown.contains('\u{202e}'), "{shown}");
    }
    says(&inspect(&desk, "guest.wasm").stdout, "Until you pin");
}

#[test]
fn it_shows_every_word_that_a_pin_would_release() {
    let section = manifest(json!({
        "description": "WORD1", "input_schema": {"title": "WORD2"},
        "output_schema": {"const": "WORD3"}, "failure_codes": ["word4"],
    }));
    let desk = desk_with(wat("answer", &section));
    for flags in ["", "--json"] {
        let shown = inspect(&desk, &format!("guest.wasm {flags}")).stdout;
        ["WORD1", "WORD2", "WORD3", "word4"].into_iter().for_each(|word| says(&shown, word));
    }
}

#[test]
fn a_schema_too_large_to_class_is_refused_before_any_input() {
    let properties = |inner: Value| json!({"properties": Value::from_iter((0..200).map(|key| (key.to_string(), inner.clone())))});
    let mut schema = properties(json!({"$ref": "#/$defs/row"}));
    schema["$defs"] = json!({"row": properties(json!(true))});
    let desk = Desk::new().with("s.json", schema.to_string());
    inspect(&desk, "extract --schema s.json").refused(&["more than 10000 fields"]);
    desk.run("extract a.eml --schema s.json").refused(&["more than 10000 fields"]);
}
