//! An MCP server, as the operator declares it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lazaret_core::Error;
use lazaret_engine::Sha;
use reqwest::Url;

use super::endpoint::Headers;
use super::pinned_files::PinnedFiles;
use crate::http;

#[derive(Clone)]
pub struct Server {
    pub(super) place: Transport,
    pub(super) start_timeout: Duration,
}

#[derive(Clone)]
pub(super) enum Transport {
    Program(Program),
    Remote { url: Url, headers: Headers },
}

#[derive(Clone)]
pub(crate) struct Program {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) pass_env: Vec<String>,
    pub(super) files: PinnedFiles,
    /// Where it runs, and what a relative `command` is relative to.
    pub(super) folder: PathBuf,
    /// How long it gets to exit after its input is closed, and again after SIGTERM.
    pub(super) stop_timeout: Duration,
}

impl Server {
    fn program(&self) -> Option<&Program> {
        if let Transport::Program(program) = &self.place { Some(program) } else { None }
    }

    /// The host of its `url`, if it has one.
    pub fn host(&self) -> Option<String> {
        let Transport::Remote { url, .. } = &self.place else { return None };
        Some(http::host_of(url))
    }

    /// Its command and then its arguments, if it is a program.
    pub fn command_line(&self) -> Option<Vec<&str>> {
        let Program { command, args, .. } = self.program()?;
        Some([command].into_iter().chain(args).map(String::as_str).collect())
    }

    /// The environment variables that its program gets, each with the key that names it.
    pub fn variables(&self) -> Vec<(&'static str, &str)> {
        let Some(Program { env, pass_env, .. }) = self.program() else { return Vec::new() };
        let own = env.keys().map(|name| ("env", name.as_str()));
        own.chain(pass_env.iter().map(|name| ("pass_env", name.as_str()))).collect()
    }

    /// The paths in its `files`.
    pub fn listed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.program().into_iter().flat_map(|program| program.files.listed_paths())
    }

    /// Reads each of its pinned files. This blocks.
    pub fn file_digests(&self) -> impl Iterator<Item = (&String, Result<Sha, Error>)> {
        self.program().into_iter().flat_map(|program| program.files.digests())
    }

    /// From now on, its program starts only if its files have these digests.
    pub fn hold_to_files(&self, locked: BTreeMap<String, Sha>) {
        if let Some(program) = self.program() {
            program.files.hold_to(locked);
        }
    }
}
