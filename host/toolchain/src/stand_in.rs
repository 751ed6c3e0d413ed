//! A stub child agent for test cases, which always returns the same output or error.

use serde_json::{Value, json};

/// Builds an agent that accepts any input, and returns this output or fails with this code.
pub fn stand_in(ending: Result<&Value, &str>) -> anyhow::Result<Vec<u8>> {
    let text = ending.map_or_else(str::to_owned, Value::to_string);
    let data = String::from_iter(text.bytes().map(|byte| format!("\\{byte:02x}")));
    let (is_error, length) = (u8::from(ending.is_err()), text.len());
    let (free, pages) = (length + 16, length / 65_536 + 2);
    let component = wat::parse_str(format!(
        r#"(component
          (core module $code
            (memory (export "memory") {pages})
            (data (i32.const 16) "{data}")
            ;; Nothing reads the arguments, so they can all go to one place.
            (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
              (drop (memory.grow (i32.shr_u (local.get $size) (i32.const 16))))
              (i32.and (i32.add (i32.const {free}) (i32.const 7)) (i32.const -8)))
            (func (export "run") (param i32 i32 i32 i32) (result i32)
              (i32.store (i32.const 0) (i32.const {is_error}))
              (i32.store (i32.const 4) (i32.const 16))
              (i32.store (i32.const 8) (i32.const {length}))
              (i32.const 0)))
          (core instance $code (instantiate $code))
          (type $document (record (field "name" string) (field "bytes" (list u8))))
          (func $run
            (param "input" string) (param "documents" (list $document)) (result (result string (error string)))
            (canon lift (core func $code "run") (memory (core memory $code "memory")) (realloc (core func $code "realloc"))))
          (instance $agent (export "document" (type $document)) (export "run" (func $run)))
          (export "lazaret:agent/agent@0.1.0" (instance $agent)))"#
    ))?;
    let manifest = json!({
        "manifest_version": 1, "name": "stand-in", "version": "1", "content": "sealed",
        "input_schema": {}, "output_schema": true, "failure_codes": Vec::from_iter(ending.err()),
    });
    Ok(lazaret_seal::with_manifest(component, manifest.to_string().as_bytes()))
}
