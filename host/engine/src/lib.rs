//! Parses, embeds and compiles WebAssembly components. It decides nothing about what they may do.
//!
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![allow(missing_docs, reason = "only Lazaret's own crates use it")]

mod agent;
mod digest;
mod engine;
mod files;
mod recent;
mod tasks;
pub mod text_file;

pub use self::agent::{
    Agent, EXPORT, ImportedInterface, Interpreter, PLAN_INTERPRETER, PROMPT_LOOP, Reader,
    SignerKey, TrustLevel, package_interface, without_patch,
};
pub use self::digest::{Hashing, Sha, hex};
pub use self::engine::{
    CompileLimits, Engine, EngineSettings, Home, LoadError, MAX_PARTS, MemoryMeter,
    serve_as_compiler, slots_for, write_precompiled,
};
pub use self::files::{
    create_private_folder, private_file, read_file_within, read_within, sync_folder_of,
    unless_unsyncable,
};
pub use self::recent::Recent;
pub use self::tasks::{blocking, join, run_as_task, spawn_owned, try_blocking};
