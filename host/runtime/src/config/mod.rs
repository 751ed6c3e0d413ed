//! What the operator grants and limits.

mod file;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;
use lazaret_core::scope::RootScope;

use crate::model::Model;
use crate::{Error, Limits, RunId};

/// The operator's policy. The default grants nothing.
#[derive(Clone, Default)]
pub struct Config {
    /// The limits on each input.
    pub limits: Limits,
    pub(crate) scope: RootScope,
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) log_sink: Option<LogSink>,
    pub(crate) sandboxes: usize,
    /// The file that this came from, for messages.
    pub(crate) origin: Option<PathBuf>,
    withholds_log: bool,
    home: Option<PathBuf>,
}

pub(crate) type LogSink = Arc<dyn Fn(&LogLine<'_>) + Send + Sync>;

/// A line that an agent logged.
#[derive(Debug)]
#[non_exhaustive]
pub struct LogLine<'a> {
    /// The run that it belongs to.
    pub run: RunId,
    /// The agent's name.
    pub agent: &'a str,
    /// The agent's own words, with control characters escaped.
    pub text: &'a str,
}

/// Where state lives. The cache's key is in `data`, so that the cache itself need not be private.
#[derive(Debug, Clone)]
pub(crate) struct Home {
    pub(crate) data: PathBuf,
    pub(crate) cache: PathBuf,
}

impl Config {
    /// Reads a `lazaret.toml`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        file::load(path.as_ref())
    }

    /// Adds a capability, such as `model:default`, to the root scope.
    pub fn allow(mut self, capability: &str) -> Result<Self, Error> {
        self.scope.capabilities.insert(capability.parse().map_err(Error::new)?);
        Ok(self)
    }

    /// Defines a model. Agents can use it once `model:NAME` is allowed.
    pub fn model(mut self, name: &str, model: Model) -> Self {
        self.models.insert(name.to_owned(), model);
        self
    }

    /// Sends agents' log lines to `sink`, and allows `log` unless the file says `log = false`.
    pub fn on_log(mut self, sink: impl Fn(&LogLine<'_>) + Send + Sync + 'static) -> Self {
        if !self.withholds_log {
            self.scope.capabilities.extend("log".parse());
        }
        self.log_sink = Some(Arc::new(sink));
        self
    }

    /// Keeps state in `folder`, instead of `LAZARET_HOME` or the platform's folders.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Makes room for this many sandboxes at once, from 256 to 4,096. Further runs wait their turn.
    pub fn sandboxes(mut self, count: usize) -> Self {
        self.sandboxes = count;
        self
    }

    pub(crate) fn find_home(&self) -> Option<Home> {
        let from_environment =
            || std::env::var_os("LAZARET_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        if let Some(data) = self.home.clone().or_else(from_environment) {
            return Some(Home { cache: data.join("cache"), data });
        }
        let platform = etcetera::choose_base_strategy().ok()?;
        Some(Home {
            data: platform.data_dir().join("lazaret"),
            cache: platform.cache_dir().join("lazaret"),
        })
    }

    /// An error that names the config file, if there is one.
    pub(crate) fn error(&self, message: impl fmt::Display) -> Error {
        match &self.origin {
            Some(path) => Error::in_file(path, message),
            None => Error::new(message),
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        fields
            .field("scope", &self.scope)
            .field("limits", &self.limits)
            .field("models", &self.models);
        fields.finish_non_exhaustive()
    }
}
