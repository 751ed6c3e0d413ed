//! Coverage-guided fuzzing of what the host parses. `run.sh` names the target in `FUZZ_TARGET`.
//!
//! No input may cause a panic, a hang or a huge allocation. Most targets also assert what their parser promises.

#![no_main]
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a finding is reported")]

mod component;
mod json;
mod lock;
mod mbox;
mod result_file;
mod schema;
mod tape;

// The command has no library, so the modules that read result files are compiled here too.
#[allow(dead_code, reason = "only a part is fuzzed")]
#[path = "../host/cli/src/args.rs"]
mod args;
#[allow(dead_code, reason = "only a part is fuzzed")]
#[path = "../host/cli/src/diagnostics.rs"]
mod diagnostics;
#[allow(dead_code, unused_imports, reason = "only a part is fuzzed")]
#[path = "../host/cli/src/output/mod.rs"]
mod output;
#[allow(dead_code, unused_imports, reason = "only a part is fuzzed")]
#[path = "../host/cli/src/resume/mod.rs"]
mod resume;

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

/// Gives the inputs that the fuzzer starts from.
type Seeds = fn() -> Vec<Vec<u8>>;
type Check = fn(&[u8]);

const TARGETS: [(&str, Seeds, Check); 8] = [
    ("component", component::seeds, component::check),
    ("manifest", component::manifest_seeds, component::check_manifest),
    ("json", json::seeds, json::check),
    ("schema", schema::seeds, schema::check),
    ("mbox", mbox::seeds, mbox::check),
    ("tape", tape::seeds, tape::check),
    ("result-file", result_file::seeds, result_file::check),
    ("lock", lock::seeds, lock::check),
];

/// Divides an input that has two parts.
const SEPARATOR: &str = "\n~~~\n";

static CHECK: OnceLock<Check> = OnceLock::new();
static EXECUTOR: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

libfuzzer_sys::fuzz_target!(init: start(), |data: &[u8]| CHECK.get().unwrap()(data));

fn start() {
    let name = std::env::var("FUZZ_TARGET").expect("run `make fuzz`");
    let (_, seeds, check) = TARGETS.into_iter().find(|it| it.0 == name).expect("no such target");
    for (number, seed) in seeds().iter().enumerate() {
        std::fs::write(scratch(&format!("corpus/seed-{number}")), seed).unwrap();
    }
    CHECK.set(check).unwrap();
}

/// A path in this target's own folder.
fn scratch(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("FUZZ_FOLDER").expect("run `make fuzz`")).join(name)
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn project_file(path: &str) -> Vec<u8> {
    std::fs::read(in_project(path)).unwrap()
}

fn project_files(folder: &str) -> Vec<Vec<u8>> {
    let paths = std::fs::read_dir(in_project(folder)).unwrap().map(|it| it.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| std::fs::read(path).unwrap()).collect()
}

fn joined(first: &[u8], second: &[u8]) -> Vec<u8> {
    [first, SEPARATOR.as_bytes(), second].concat()
}

fn parts(data: &[u8]) -> (&[u8], &[u8]) {
    let place = data.windows(SEPARATOR.len()).position(|it| it == SEPARATOR.as_bytes());
    place.map_or((data, &[]), |place| (&data[..place], &data[place + SEPARATOR.len()..]))
}
