//! The servers' tables in `lazaret.toml`.

mod console;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use lazaret::review::Policies;
use lazaret::{Config, Runtime, Size, StatedLimits, Timeout, Usd};
use lazaret_core::capability::Capability;
use lazaret_core::scope::Labels;
use serde::Deserialize;

pub(crate) use self::console::{Console, Proxy};
pub(crate) use self::tokens::{Credential, Secrets, TokenHolder, has_tokens, holders};

/// Where a service gets its work from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Front {
    /// Callers with tokens, and every mailbox.
    Http,
    /// The user who started the process, and nobody else.
    Stdio,
    /// The program that started the process, which is trusted as the command line is.
    Parent,
    /// The mailbox with this name, and nothing else.
    Mailbox(String),
}

/// `[serve]`, `[tokens]`, `[console]`, `[mcp]` and `[nats]`. The library reads the rest of the file.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub(crate) serve: Serve,
    pub(crate) tokens: BTreeMap<String, Token>,
    pub(crate) mcp: Mcp,
    pub(crate) nats: Nats,
    pub(crate) console: Console,
    /// Each mailbox's name, with that of its agent.
    #[serde(skip)]
    pub(crate) mailboxes: BTreeMap<String, String>,
    /// For the addresses that come from a flag or a variable, and not from the config.
    #[serde(skip)]
    pub(crate) policies: Policies,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Serve {
    pub(crate) agents: Option<BTreeSet<String>>,
    pub(crate) running: NonZeroU16,
    pub(crate) queue: u16,
    pub(crate) buffer: Size,
    pub(crate) client_timeout: Timeout,
    pub(crate) drain_timeout: Timeout,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Token {
    pub(crate) token_env: Option<String>,
    pub(crate) sha256: Option<String>,
    pub(crate) agents: Option<BTreeSet<String>>,
    pub(crate) allow: Option<BTreeSet<Capability>>,
    pub(crate) accounts: Option<Labels>,
    pub(crate) classifications: Option<Labels>,
    pub(crate) limits: StatedLimits,
    pub(crate) total_cost_usd: Option<Usd>,
    pub(crate) resets: Option<Resets>,
    pub(crate) share: Option<NonZeroU16>,
    pub(crate) approves: BTreeSet<String>,
    pub(crate) reads: BTreeSet<String>,
    /// The people who get its rights in the console, as a proxy names them.
    pub(crate) people: BTreeSet<String>,
    /// Whether its uploads are mails as the operator's own server delivered them.
    pub(crate) verified_sender: bool,
    pub(crate) folders: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resets {
    Daily,
    Monthly,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mcp {
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) text: BTreeSet<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Nats {
    pub(crate) namespace: String,
    pub(crate) credentials_file: Option<PathBuf>,
    pub(crate) nkey_env: Option<String>,
    pub(crate) token_env: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) password_env: Option<String>,
    pub(crate) require_tls: bool,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) replicas: NonZeroU16,
    pub(crate) retention: Timeout,
    pub(crate) claim_timeout: Timeout,
    pub(crate) attempts: NonZeroU32,
}

const fn seconds(count: u64) -> Timeout {
    Timeout(Duration::from_secs(count))
}

impl Default for Serve {
    fn default() -> Self {
        Self {
            agents: None,
            running: NonZeroU16::MIN.saturating_add(63),
            queue: 256,
            buffer: Size::mib(1024),
            client_timeout: seconds(10),
            drain_timeout: seconds(60),
        }
    }
}

impl Default for Nats {
    fn default() -> Self {
        Self {
            namespace: "lazaret".to_owned(),
            credentials_file: None,
            nkey_env: None,
            token_env: None,
            user: None,
            password_env: None,
            require_tls: false,
            ca_file: None,
            cert_file: None,
            key_file: None,
            replicas: NonZeroU16::MIN,
            retention: seconds(24 * 3_600),
            claim_timeout: seconds(30),
            attempts: NonZeroU32::MIN.saturating_add(2),
        }
    }
}

impl Settings {
    /// Reads the settings from the file that `config` came from. Their paths are relative to that file.
    pub fn of(config: &Config) -> anyhow::Result<Self> {
        let (mut settings, folder) = config.front_tables::<Self>()?;
        let Self { tokens, mcp, nats, .. } = &mut settings;
        let files = [
            &mut nats.credentials_file,
            &mut nats.ca_file,
            &mut nats.cert_file,
            &mut nats.key_file,
        ];
        let folders =
            tokens.values_mut().flat_map(|token| &mut token.folders).chain(&mut mcp.folders);
        folders.chain(files.into_iter().flatten()).for_each(|path| *path = folder.join(&path));
        Ok(Self {
            mailboxes: config.mailbox_agents(),
            policies: config.policies()?.clone(),
            ..settings
        })
    }

    /// Why a service could not start with these settings. No secret is read. Each fault starts with its table.
    pub fn faults(&self, runtime: &Runtime) -> Vec<anyhow::Error> {
        let mut checks = vec![
            holders(self, &Front::Http, Secrets::Assumed).map(drop),
            self.console.check_without_secrets(),
            self.check_mcp(runtime).context("[mcp]"),
        ];
        let served = Token::default().check(runtime, self.served(false)).context("[serve]");
        let tokens = self.tokens.iter().filter(|_| served.is_ok());
        checks.extend(tokens.map(|(name, it)| {
            it.check(runtime, self.served(false)).context(format!("[tokens.{name}]"))
        }));
        checks.into_iter().chain([served]).filter_map(Result::err).collect()
    }

    pub(crate) fn check_mcp(&self, runtime: &Runtime) -> anyhow::Result<()> {
        self.mcp
            .text
            .iter()
            .try_for_each(|name| runtime.task(name).map(drop).context("`text` under [mcp]"))
    }

    /// The agents that are served, if `[serve]` lists them. A mailbox has its own agent.
    pub(crate) fn served(&self, is_mailbox: bool) -> Option<&BTreeSet<String>> {
        self.serve.agents.as_ref().filter(|_| !is_mailbox)
    }

    /// Replaces `running` under `[serve]`, if `jobs` is given.
    #[must_use]
    pub fn with_running(mut self, jobs: Option<NonZeroUsize>) -> Self {
        self.serve.running =
            jobs.map_or(self.serve.running, |jobs| jobs.try_into().unwrap_or(NonZeroU16::MAX));
        self
    }

    /// The parent is the only client, so it is never turned away or cut off for being slow.
    #[must_use]
    pub fn for_a_parent(mut self) -> Self {
        let Serve { queue, buffer, client_timeout, .. } = &mut self.serve;
        (*queue, *buffer, *client_timeout) = (u16::MAX, Size::mib(1 << 20), seconds(365 * 86_400));
        self
    }

    /// Checks that every token can be read. Returns a summary, or `None` if there are no tokens.
    pub fn check_tokens(&self) -> anyhow::Result<Option<String>> {
        let all = holders(self, &Front::Http, Secrets::Read)?;
        self.console.check(&self.policies)?;
        let count = all.iter().filter(|it| !it.is_mailbox).count();
        Ok(has_tokens(self).then(|| format!("{count} can be read")))
    }

    /// The maximum number of concurrent runs.
    pub fn running(&self) -> usize {
        self.serve.running.get().into()
    }
}
