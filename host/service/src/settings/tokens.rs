//! The allowed callers: the config's tokens and `LAZARET_TOKEN`, or any local process if there are none.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use lazaret::front::Narrowing;
use lazaret::http::secret_in;
use lazaret::{Runtime, Sha};
use lazaret_core::text::{NAME_RULE, excerpt, is_name, suggestion};

use super::{Front, Settings, Token};

const VARIABLE: &str = "LAZARET_TOKEN";

/// The tenant of `LAZARET_TOKEN`, and of a service that has no token.
const DEFAULT: &str = "default";

pub(crate) struct TokenHolder {
    pub(crate) name: String,
    pub(crate) credential: Credential,
    pub(crate) token: Token,
    pub(crate) is_mailbox: bool,
}

/// What a request must have to act as a tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Credential {
    /// Nothing. This is the one caller of a service that has no tokens.
    Unneeded,
    /// The token with this SHA-256.
    Token([u8; 32]),
    /// No token will do. The tenant is a mailbox, or is only for people whom a proxy signs in.
    Unavailable,
}

impl Token {
    /// The token's relative share of the capacity. A token with no agents gets none.
    pub(crate) fn weight(&self) -> usize {
        match &self.agents {
            Some(agents) if agents.is_empty() => 0,
            _ => self.share.map_or(1, |share| share.get().into()),
        }
    }

    pub(crate) fn narrowing(&self) -> Narrowing {
        Narrowing {
            allow: self.allow.clone(),
            accounts: self.accounts.clone(),
            classifications: self.classifications.clone(),
            limits: self.limits,
            needs_its_front: self.total_cost_usd.is_some(),
            allows_verified_sender: self.verified_sender,
            ..Narrowing::default()
        }
    }

    /// Checks it against the rest of the config. `served` is `agents` under `[serve]`.
    pub(crate) fn check(
        &self,
        runtime: &Runtime,
        served: Option<&BTreeSet<String>>,
    ) -> anyhow::Result<()> {
        runtime
            .check_within(&[], &self.narrowing())
            .context("a token can only narrow [scope] and [limits]")?;
        ensure!(
            self.resets.is_none() || self.total_cost_usd.is_some(),
            "`resets` needs `total_cost_usd`"
        );
        for name in self.agents.iter().chain(served).flatten() {
            drop(runtime.task(name)?);
            ensure!(
                served.is_none_or(|all| all.contains(name)),
                "`{name}` is not among the `agents` under [serve]"
            );
        }
        Ok(())
    }

    fn credential(&self, secrets: Secrets) -> anyhow::Result<Credential> {
        match (&self.token_env, &self.sha256) {
            (None, None) if !self.people.is_empty() => Ok(Credential::Unavailable),
            (Some(variable), None) => secrets.credential_in(variable),
            (None, Some(hex)) => {
                let digest = Sha::as_typed(hex).context("`sha256`")?;
                ensure!(digest != Sha::of(&[]), "`sha256` is that of an empty token");
                Ok(Credential::Token(digest.0))
            }
            _ => bail!("give either `token_env`, the variable that holds it, or its `sha256`"),
        }
    }
}

/// Whether the tokens in environment variables are read. A reviewer's machine does not have them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Secrets {
    Read,
    Assumed,
}

impl Secrets {
    fn credential_in(self, variable: &str) -> anyhow::Result<Credential> {
        match self {
            Self::Read => digest_of_variable(variable),
            Self::Assumed => Ok(Credential::Token(Sha::of(&[variable.as_bytes()]).0)),
        }
    }
}

fn digest_of_variable(variable: &str) -> anyhow::Result<Credential> {
    let secret = secret_in(variable, "token_env")?;
    let name = excerpt(variable);
    ensure!(
        secret.chars().all(|it| it.is_ascii_graphic()),
        "the token in {name} has a space, or a character that a header cannot hold"
    );
    if secret.len() < 16 {
        tracing::warn!(
            "the token in {name} is short enough to be guessed; make one with `openssl rand -hex 32`"
        );
    }
    Ok(Credential::Token(Sha::of(&[secret.as_bytes()]).0))
}

pub(crate) fn has_tokens(settings: &Settings) -> bool {
    !settings.tokens.is_empty() || std::env::var_os(VARIABLE).is_some()
}

/// Lists the tenants. A mailbox is one, so that `approves` and `reads` can name it.
pub(crate) fn holders(
    settings: &Settings,
    front: &Front,
    secrets: Secrets,
) -> anyhow::Result<Vec<TokenHolder>> {
    let mailbox = |(name, agent): (&String, &String)| TokenHolder {
        name: name.clone(),
        credential: Credential::Unavailable,
        token: Token { agents: Some([agent.clone()].into()), ..Token::default() },
        is_mailbox: true,
    };
    let mut all = match front {
        Front::Stdio => return Ok(vec![default_holder(settings, Credential::Unneeded)]),
        Front::Parent => {
            let token = Token { verified_sender: true, ..Token::default() };
            let (name, credential) = ("python".to_owned(), Credential::Unneeded);
            return Ok(vec![TokenHolder { name, credential, token, is_mailbox: false }]);
        }
        Front::Mailbox(name) => {
            return Ok(Vec::from_iter(settings.mailboxes.get_key_value(name).map(mailbox)));
        }
        Front::Http => token_holders(settings, secrets)?,
    };
    if let Some(TokenHolder { name, .. }) =
        all.iter().find(|it| settings.mailboxes.contains_key(&it.name))
    {
        bail!(
            "[mailboxes.{name}]: a token has the same name, and the journal could not tell their runs apart"
        );
    }
    all.extend(settings.mailboxes.iter().map(mailbox));
    for TokenHolder { name, token, .. } in &all {
        for (key, named) in [("approves", &token.approves), ("reads", &token.reads)] {
            if let Some(other) = named.iter().find(|other| all.iter().all(|it| it.name != **other))
            {
                let near = suggestion(other, all.iter().map(|it| &*it.name));
                bail!(
                    "[tokens.{name}]: `{key}` names `{}`, and there is no such token or mailbox{near}",
                    excerpt(other)
                );
            }
        }
    }
    Ok(all)
}

fn token_holders(settings: &Settings, secrets: Secrets) -> anyhow::Result<Vec<TokenHolder>> {
    let mut all = Vec::<TokenHolder>::new();
    for (name, token) in &settings.tokens {
        let table = || format!("[tokens.{}]", excerpt(name));
        ensure!(is_name(name), "{}: {NAME_RULE}", table());
        let credential = token.credential(secrets).with_context(table)?;
        let people = token.people.iter().map(|person| person.trim().to_lowercase()).collect();
        let token = Token { people, ..token.clone() };
        ensure!(
            token.people.is_empty() || settings.console.has_proxy(),
            "{}: `people` needs `proxy_secret_env` under [console]",
            table()
        );
        for other in &all {
            let is_shared = other.credential == credential && credential != Credential::Unavailable;
            ensure!(!is_shared, "{}: it has the same token as [tokens.{}]", table(), other.name);
            if let Some(person) = other.token.people.intersection(&token.people).next() {
                bail!(
                    "{}: `{}` is among the `people` of [tokens.{}] too",
                    table(),
                    excerpt(person),
                    other.name
                );
            }
        }
        all.push(TokenHolder { name: name.clone(), credential, token, is_mailbox: false });
    }

    let is_set = match secrets {
        Secrets::Read => std::env::var_os(VARIABLE).is_some(),
        Secrets::Assumed => !settings.tokens.contains_key(DEFAULT),
    };
    let own = is_set.then(|| secrets.credential_in(VARIABLE)).transpose()?;
    if all.is_empty() || own.is_some_and(|own| all.iter().all(|it| it.credential != own)) {
        ensure!(
            all.iter().all(|it| it.name != DEFAULT),
            "{VARIABLE} is set, and [tokens.{DEFAULT}] has another token"
        );
        all.push(default_holder(settings, own.unwrap_or(Credential::Unneeded)));
    }
    Ok(all)
}

fn default_holder(settings: &Settings, credential: Credential) -> TokenHolder {
    let token = Token { folders: settings.mcp.folders.clone(), ..Token::default() };
    TokenHolder { name: DEFAULT.to_owned(), credential, token, is_mailbox: false }
}
