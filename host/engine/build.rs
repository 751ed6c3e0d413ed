//! Builds and seals the built-in agents, which `agent/mod.rs` embeds.

use std::path::Path;
use std::process::ExitCode;

#[rustfmt::skip]
const AGENTS: [&str; 11] = [
    "read", "read-pdf", "read-office", "read-doc", "read-image", "read-pdf-pixels",
    "triage", "extract", "summarize", "prompt", "plan",
];

/// A plan spends its time starting up, and a smaller interpreter is quicker to build and to compile.
const OPTIMISED_FOR_SIZE: [&str; 4] =
    ["lazaret-agent-plan", "monty", "ruff_python_ast", "ruff_python_parser"];

/// In a published crate, this folder holds the prebuilt agents, so no wasm target is needed.
const PACKAGED: &str = "built";

fn main() -> ExitCode {
    if Path::new(PACKAGED).is_dir() {
        println!("cargo::rerun-if-changed={PACKAGED}");
        println!("cargo::rustc-env=LAZARET_AGENTS={}/{PACKAGED}", env!("CARGO_MANIFEST_DIR"));
        return ExitCode::SUCCESS;
    }
    println!("cargo::rustc-env=LAZARET_AGENTS={}", std::env::var("OUT_DIR").unwrap_or_default());
    for source in
        ["guests", "guest-sdk/src", "guest-sdk/macros", "host/layout", "wit", "Cargo.lock"]
    {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    let packages = AGENTS.map(|name| format!("--package=lazaret-agent-{name}"));
    let build = lazaret_seal::Build::new(Path::new("../..")).args(packages);
    let small = OPTIMISED_FOR_SIZE
        .map(|name| format!("--config=profile.guest.package.{name}.opt-level='s'"));
    let build = build.args(small).args(["--lib"]).leaving_as_modules(&["prompt", "plan"]);
    match build.run_from_build_script() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            println!("cargo::error={error}");
            ExitCode::FAILURE
        }
    }
}
