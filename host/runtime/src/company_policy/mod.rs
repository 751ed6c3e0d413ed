//! Company policies: files of rules that every config on a machine must keep to.
//!
//! This module reads them. `review` tests a config against them.

mod breach;
mod exception;
mod patterns;
mod rule;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lazaret_core::{Escaped, excerpt};
use lazaret_engine::SignerKey;
use serde::{Deserialize, Serialize};

pub(crate) use self::breach::Breach;
use self::exception::Exception;
pub(crate) use self::exception::today;
pub(crate) use self::patterns::Hosts;
use self::patterns::{CapabilityPattern, CommandPattern, Key, Revoked};
pub use self::rule::PolicyRule;
use self::rule::{Forbidden, Required};
use crate::text_file::{KeyPlaces, Toml};
use crate::{Error, Sha, StatedLimits, text_file};

const VARIABLE: &str = "LAZARET_POLICY";

/// The keys of [`Rules`] that are lists, and so are written before any table.
const LISTS: [&str; 8] =
    ["hosts", "forbid", "require", "capabilities", "commands", "server_env", "signers", "revoked"];

/// The policies in force. A config must meet each one by itself, so a further policy can only narrow.
#[derive(Debug, Clone, Default)]
pub struct Policies(Arc<[CompanyPolicy]>);

/// One policy file.
#[derive(Debug, Serialize)]
pub struct CompanyPolicy {
    /// Where it is.
    #[serde(serialize_with = "as_text")]
    pub file: PathBuf,
    /// The digest of its text.
    pub sha256: Sha,
    #[serde(skip)]
    pub(crate) rules: Rules,
}

/// A list that is left out allows everything, and an empty one allows nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Rules {
    pub(crate) hosts: Option<Hosts>,
    forbid: BTreeSet<Forbidden>,
    require: BTreeSet<Required>,
    pub(crate) limits: StatedLimits,
    pub(crate) capabilities: Option<Vec<CapabilityPattern>>,
    pub(crate) commands: Option<Vec<CommandPattern>>,
    /// The environment variables that a server may get, if `commands` is set.
    pub(crate) server_env: BTreeSet<String>,
    pub(crate) classifications: BTreeMap<String, Hosts>,
    signers: Option<Vec<Key>>,
    pub(crate) revoked: BTreeSet<Revoked>,
    exceptions: Vec<Exception>,
}

impl Policies {
    /// Reads the system's policy, then those in `LAZARET_POLICY`, and then `more`.
    pub(crate) fn load(more: &[PathBuf]) -> Result<Self, Error> {
        let variable = std::env::var_os(VARIABLE).unwrap_or_default();
        let named = std::env::split_paths(&variable).filter(|path| *path != Path::new(""));
        let read_all = || {
            let mut all = Vec::<CompanyPolicy>::new();
            for file in system::find()?.into_iter().chain(named).chain(more.iter().cloned()) {
                let policy = CompanyPolicy::read(file)?;
                if all.iter().all(|known| known.sha256 != policy.sha256) {
                    all.push(policy);
                }
            }
            Ok(Self(all.into()))
        };
        read_all().map_err(|error: Error| {
            Error::new(format_args!("a policy cannot be used, so nothing runs: {error}"))
        })
    }

    /// Each policy, with the system's first.
    pub fn all(&self) -> &[CompanyPolicy] {
        &self.0
    }

    /// Whether any of them says where data may go.
    pub fn limit_hosts(&self) -> bool {
        self.0.iter().any(|policy| policy.rules.hosts.is_some())
    }

    /// Fails unless data may go to `host`. This is for an address that comes from a flag or a variable.
    pub fn check_host(&self, host: &str, named_by: &str) -> Result<(), Error> {
        let host = lazaret_backends::http::parse_host(host).unwrap_or_else(|| host.to_owned());
        let forbids =
            |it: &&CompanyPolicy| it.rules.hosts.as_ref().is_some_and(|all| !all.allow(&host));
        self.0.iter().find(forbids).map_or(Ok(()), |policy| {
            Err(Error::new(format_args!(
                "{named_by} sends data to `{}`, which is not among the `hosts` of {}",
                excerpt(&host),
                policy.name()
            )))
        })
    }
}

impl CompanyPolicy {
    fn read(file: PathBuf) -> Result<Self, Error> {
        let text = text_file::read(&file)?;
        let toml = Toml { text: &text, path: Some(&file) };
        let fault = |keys: &[&str], message: String| {
            let start = KeyPlaces::of(&text).offsets_of(keys).pop();
            toml.error(start.map(|start| start..start), message)
        };
        if let Some([table, index, key]) = misplaced_key(&toml.parse()?) {
            let keys =
                Vec::from_iter([&*table, &index, &key].into_iter().filter(|it| !it.is_empty()));
            let message =
                format!("`{key}` is inside [{}]; move it above the first table", excerpt(&table));
            return Err(fault(&keys, message));
        }
        let rules: Rules = toml.parse()?;
        if let Some(index) = rules.exceptions.iter().position(Exception::lacks_capability) {
            let message = "this exception has to name its `capability`, such as \"tool:refund\"";
            return Err(fault(&["exceptions", &index.to_string()], message.to_owned()));
        }
        Ok(Self { sha256: Sha::of(&[text.as_bytes()]), rules, file })
    }

    /// The policy as a message names it.
    pub(crate) fn name(&self) -> String {
        format!("the policy {}", Escaped(&self.file.to_string_lossy()))
    }
}

impl Rules {
    /// Whether `forbid` or `require` has this rule.
    pub(crate) fn has(&self, rule: PolicyRule) -> bool {
        self.forbid.iter().any(|it| it.rule() == rule)
            || self.require.iter().any(|it| it.rule() == rule)
    }

    pub(crate) fn limits_signers(&self) -> bool {
        self.signers.is_some()
    }

    pub(crate) fn names_signer(&self, key: &SignerKey) -> bool {
        self.signers.as_ref().is_none_or(|all| all.iter().any(|it| it.0 == key.base64))
    }

    pub(crate) fn revokes_digest(&self, digest: Sha) -> bool {
        self.revoked.contains(&Revoked::Digest(digest.0))
    }

    pub(crate) fn revokes_key(&self, id: Option<String>) -> bool {
        id.is_some_and(|id| self.revoked.contains(&Revoked::KeyId(id)))
    }
}

/// Finds a list that was added at the end of the file. Under `[classifications]`, it would pass for a
/// classification and forbid nothing. Returns its table, its index in a list of tables, and its key.
fn misplaced_key(file: &toml::Table) -> Option<[String; 3]> {
    file.iter().find_map(|(name, value)| {
        let last = value.as_array().and_then(|tables| tables.iter().enumerate().next_back());
        let (index, table) = last.map_or((String::new(), value), |(at, it)| (at.to_string(), it));
        let key = LISTS.into_iter().find(|key| table.get(key).is_some())?;
        Some([name.clone(), index, key.to_owned()])
    })
}

fn as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
