//! Builds the tiny guests in `tests/guests`.

use std::sync::LazyLock;

use lazaret_seal::{Build, Sealed};
use serde_json::{Value, json};

use crate::support::{Desk, repository};

/// What a hostile guest tries to get into an error.
pub const GUEST_TEXT: &str = "GUEST";

pub fn ok_schema() -> Value {
    json!({"type": "object", "properties": {"ok": {"const": true}}, "required": ["ok"], "additionalProperties": false})
}

/// The guest `wat/NAME.wat`, in a component that also holds `extra`.
pub fn wat(name: &str, extra: &str) -> Vec<u8> {
    let source = |name: &str| {
        std::fs::read_to_string(repository().join(format!("tests/guests/wat/{name}.wat"))).unwrap()
    };
    wat::parse_str(
        source("frame").replace("(;guest;)", &source(name)).replace("(;imports;)", extra),
    )
    .unwrap()
}

/// A manifest section with these members beside the required ones.
pub fn manifest(mut members: Value) -> String {
    let least = json!({"manifest_version": 1, "name": "tiny", "version": "1", "content": "bytes", "output_schema": ok_schema()});
    for (key, value) in least.as_object().unwrap() {
        members.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    format!("(@custom \"lazaret:manifest\" {:?})", members.to_string())
}

/// The guest `examples/NAME.rs`, built with the SDK and sealed.
pub fn rust(name: &str) -> &'static [u8] {
    static BUILT: LazyLock<Vec<Sealed>> = LazyLock::new(|| {
        let arguments =
            ["--locked", "--examples", "--target-dir", env!("LAZARET_GUEST_TARGET_DIR")];
        Build::new(&repository().join("tests/guests")).args(arguments).run().unwrap()
    });
    &BUILT.iter().find(|guest| guest.name == name).unwrap().bytes
}

/// A desk with `guest.wasm`, and `ok.json` for a guest that has no manifest.
pub fn desk_with(guest: impl AsRef<[u8]>) -> Desk {
    Desk::new().with("guest.wasm", guest).with("ok.json", ok_schema().to_string())
}
