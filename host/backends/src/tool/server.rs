//! An MCP server, as the operator declares it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

use super::endpoint::Headers;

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
    /// Where it runs, and what a relative `command` is relative to.
    pub(super) folder: PathBuf,
    /// How long it gets to exit after its input is closed, and again after SIGTERM.
    pub(super) stop_timeout: Duration,
}
