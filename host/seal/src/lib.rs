//! Turns a Rust agent into one `.wasm` file that carries its manifest and imports no WASI.
//!
//! The host's build script and `lazaret build` share this crate. It is not a stable API.

mod cargo;
mod describe;

use wasm_encoder::{ComponentSection, CustomSection, RawSection};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

pub use cargo::{Build, Sealed};

const MANIFEST: &str = "lazaret:manifest";

/// Why an agent could not be built.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Cargo or the compiler could not be started.
    #[error("cannot run {0} ({1}); install Rust from https://rustup.rs")]
    Toolchain(String, std::io::Error),
    /// The standard library for guests is missing.
    #[error("the wasm32-wasip1 target is not installed; run `rustup target add wasm32-wasip1`")]
    MissingTarget,
    /// Cargo failed, and has printed why.
    #[error("cargo could not build the agent")]
    Cargo,
    /// Cargo built no module.
    #[error("cargo built no .wasm file; set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")]
    NoModule,
    /// A module could not be read back.
    #[error("cannot read {0}: {1}")]
    Read(String, std::io::Error),
    /// The module does not use the SDK's attribute.
    #[error("the crate has no agent; put `#[lazaret_guest::agent]` on one function")]
    NoAgent,
    /// The module failed while computing its manifest.
    #[error("the agent could not describe itself: {0}")]
    Describe(#[from] wasmi::Error),
    /// The module could not be encoded as a component.
    #[error("cannot encode the component: {0}")]
    Encode(String),
}

/// What a build is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The agent's printed output is discarded, and function names are stripped.
    Shipping,
    /// The agent's printed output goes to an import that only `lazaret test` provides.
    Testing,
}

/// The WIT of the console interface that a test build imports.
pub const CONSOLE_WIT: &str = "package lazaret:test;
    interface console { write: func(bytes: list<u8>); }
    world printing { import console; }";

impl Purpose {
    /// For a test build, replaces the empty `$print` function in a WAT module with the console import.
    pub fn with_print(self, module: &str) -> String {
        let print = "(func $print (param i32 i32))";
        match self {
            Self::Shipping => module.to_owned(),
            Self::Testing => module
                .replace(print, &format!(r#"(import "lazaret:test/console" "write" {print})"#)),
        }
    }
}

/// Adds the section that holds a manifest.
pub fn with_manifest(mut component: Vec<u8>, manifest: &[u8]) -> Vec<u8> {
    CustomSection { name: MANIFEST.into(), data: manifest.into() }
        .append_to_component(&mut component);
    component
}

/// Encodes a `wasm32-wasip1` module as a component, and adds its manifest.
fn seal(module: &[u8], purpose: Purpose) -> Result<Vec<u8>, Error> {
    let manifest = describe::manifest(module)?;
    let encode = || {
        let mut adapter = wat::parse_str(purpose.with_print(include_str!("adapter.wat")))?;
        let mut module = module.to_vec();
        if purpose == Purpose::Testing {
            let mut resolve = Resolve::new();
            let package = resolve.push_str("console.wit", CONSOLE_WIT)?;
            let world = resolve.select_world(&[package], None)?;
            embed_component_metadata(&mut adapter, &resolve, world, StringEncoding::UTF8)?;
        } else {
            module = without_names(&module)?;
        }
        ComponentEncoder::default()
            .validate(true)
            .module(&module)?
            .adapter("wasi_snapshot_preview1", &adapter)?
            .encode()
    };
    let component = encode().map_err(|error| Error::Encode(format!("{error:#}")))?;
    Ok(with_manifest(component, &manifest))
}

/// Leaves a module for the host to encode, which chooses its imports. Its manifest and the WASI
/// adapter go in custom sections.
fn prepare_for_the_host(module: &[u8]) -> Result<Vec<u8>, Error> {
    let unfit = |error: &dyn std::fmt::Display| Error::Encode(error.to_string());
    let adapter = wat::parse_str(include_str!("adapter.wat")).map_err(|error| unfit(&error))?;
    let mut prepared = without_names(module).map_err(|error| unfit(&error))?;
    for (name, data) in [(MANIFEST, describe::manifest(module)?), ("lazaret:adapter", adapter)] {
        CustomSection { name: name.into(), data: data.into() }.append_to_component(&mut prepared);
    }
    Ok(prepared)
}

/// Strips the `name` section. Doing it here, not in the linker, lets one Cargo build serve both purposes.
fn without_names(module: &[u8]) -> wasmparser::Result<Vec<u8>> {
    let mut stripped = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        let is_names =
            matches!(&payload, Payload::CustomSection(section) if section.name() == "name");
        if let Some((id, range)) = payload.as_section().filter(|_| !is_names) {
            stripped.section(&RawSection { id, data: &module[range] });
        }
    }
    Ok(stripped.finish())
}
