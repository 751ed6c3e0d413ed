//! A third party's `.wasm`: its sections, its imports and its manifest.

use lazaret::{Agent, Config, Runtime, Task};
use lazaret_core::manifest::Manifest;
use std::sync::LazyLock;

use crate::project_file;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new(Config::default().without_journal()).unwrap());

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let texts = ["released/0.1/answer.wat", "released/0.1/every-import.wat"];
    let parsed = |name| wat::parse_bytes(&project_file(&format!("tests/{name}"))).unwrap().to_vec();
    let mut seeds = Vec::from(texts.map(parsed));
    for manifest in manifest_seeds() {
        let escaped: String = manifest.iter().map(|byte| format!("\\{byte:02x}")).collect();
        let section = wat::parse_str(format!(r#"(component (@custom "{SECTION}" "{escaped}"))"#));
        seeds.push([&seeds[0], &section.unwrap()[HEADER_LENGTH..]].concat());
    }
    seeds
}

const SECTION: &str = lazaret_core::manifest::SECTION;
const HEADER_LENGTH: usize = 8;

/// What `lazaret inspect` does with a file. Nothing is compiled.
pub(crate) fn check(data: &[u8]) {
    let Ok(agent) = Agent::from_bytes("fuzzed", data) else { return };
    _ = RUNTIME.inspect(&Task::new(agent));
}

/// The manifests of the built-in agents and of a released one.
pub(crate) fn manifest_seeds() -> Vec<Vec<u8>> {
    let builtins =
        Agent::builtin_names().map(|name| Agent::builtin(name).unwrap().bytes().to_vec());
    let components = builtins.chain([project_file("tests/released/0.1/desk/claims.wasm")]);
    let manifest = |bytes: Vec<u8>| {
        let start = format!("{SECTION}{{");
        let place = bytes.windows(start.len()).position(|it| it == start.as_bytes()).unwrap();
        let text = &bytes[place + SECTION.len()..];
        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        let _: serde_json::Value = values.next().unwrap().unwrap();
        text[..values.byte_offset()].to_vec()
    };
    components.map(manifest).collect()
}

pub(crate) fn check_manifest(data: &[u8]) {
    if Manifest::parse(data).is_ok() {
        // A duplicate key could show a reviewer's tool one request, and Lazaret another.
        lazaret_core::json::parse(str::from_utf8(data).unwrap()).unwrap();
    }
}
