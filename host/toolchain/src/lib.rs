//! Creates an agent's project, and builds it into one `.wasm` file with a manifest and no WASI imports.
//!
//! `lazaret new`, `build` and `test` use this crate. It is not a stable API.

mod interpreted;
mod plug;
mod project;
mod stand_in;

use std::path::Path;

use anyhow::bail;
use lazaret_seal::Build;
pub use lazaret_seal::Purpose;

pub use crate::project::{create, create_plan};
pub use crate::stand_in::stand_in;

/// What an agent is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// Built with Cargo.
    Rust,
    /// Built with componentize-py.
    Python,
    /// Built with jco.
    JavaScript,
}

impl Language {
    /// Detects the language of the project in `folder`.
    pub fn of(folder: &Path) -> anyhow::Result<Self> {
        let marks = [
            ("Cargo.toml", Self::Rust),
            ("agent.py", Self::Python),
            ("agent.js", Self::JavaScript),
        ];
        match marks.into_iter().find(|(file, _)| folder.join(file).is_file()) {
            Some((_, language)) => Ok(language),
            None if folder.join("plan.py").is_file() => {
                bail!("it has a plan, which needs no build")
            }
            None if folder.is_dir() => {
                bail!(
                    "there is no Cargo.toml, agent.py or agent.js in it; start one with `lazaret new`"
                )
            }
            None => bail!("there is no such folder"),
        }
    }

    /// The shell command that installs this language's toolchain. Run it in the project's folder.
    pub fn install_command(self) -> &'static str {
        match self {
            Self::Rust => "rustup target add wasm32-wasip1",
            Self::Python => "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
            Self::JavaScript => "npm install",
        }
    }

    /// Builds the project in `folder` into a component that has a manifest and imports no WASI.
    pub fn build(self, folder: &Path, purpose: Purpose) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Rust => match <[_; 1]>::try_from(Build::new(folder).purpose(purpose).run()?) {
                Ok([sealed]) => Ok(sealed.bytes),
                Err(_) => bail!("it builds several agents; name the folder of one"),
            },
            Self::Python => interpreted::python(folder)?.seal(purpose),
            Self::JavaScript => interpreted::javascript(folder)?.seal(purpose),
        }
    }
}
