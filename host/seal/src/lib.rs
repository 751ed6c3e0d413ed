//! Turns a Rust agent into one `.wasm` file that carries its manifest and imports no WASI.
//!
//! The host's build script and `lazaret build` share this crate. It is not a stable API.

mod cargo;
mod describe;

use std::borrow::Cow;

use wasm_encoder::{ComponentSection, CustomSection};
use wit_component::ComponentEncoder;

pub use cargo::{Build, Sealed};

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
    /// The module does not make a component.
    #[error("cannot encode the component: {0}")]
    Encode(String),
}

/// Encodes a `wasm32-wasip1` module as a component, and adds its manifest.
fn seal(module: &[u8]) -> Result<Vec<u8>, Error> {
    let manifest = describe::manifest(module)?;
    let encode = || {
        ComponentEncoder::default()
            .validate(true)
            .module(module)?
            .adapter("wasi_snapshot_preview1", &wat::parse_str(include_str!("adapter.wat"))?)?
            .encode()
    };
    let mut component = encode().map_err(|error| Error::Encode(format!("{error:#}")))?;
    CustomSection { name: Cow::Borrowed("lazaret:manifest"), data: Cow::Owned(manifest) }
        .append_to_component(&mut component);
    Ok(component)
}
