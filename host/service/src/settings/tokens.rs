//! The allowed callers: the config's tokens and `LAZARET_TOKEN`, or any local process if there are none.

use anyhow::{Context, bail, ensure};
use lazaret::Sha;
use lazaret::http::secret_in;
use lazaret_core::text::{NAME_RULE, excerpt, is_name};

use super::{Settings, Token};

const VARIABLE: &str = "LAZARET_TOKEN";

/// The tenant of `LAZARET_TOKEN`, and of a service that has no token.
const DEFAULT: &str = "default";

pub(crate) struct TokenHolder {
    pub(crate) name: String,
    pub(crate) secret: Option<[u8; 32]>,
    pub(crate) token: Token,
}

impl Token {
    /// The token's relative share of the capacity. A token with no agents gets none.
    pub(crate) fn weight(&self) -> usize {
        match &self.agents {
            Some(agents) if agents.is_empty() => 0,
            _ => self.share.map_or(1, |share| share.get().into()),
        }
    }

    fn secret(&self) -> anyhow::Result<[u8; 32]> {
        match (&self.token_env, &self.sha256) {
            (Some(variable), None) => digest_of_variable(variable),
            (None, Some(hex)) => {
                let digest = Sha::as_typed(hex).context("`sha256`")?;
                ensure!(digest != Sha::of(&[]), "`sha256` is that of an empty token");
                Ok(digest.0)
            }
            _ => bail!("give either `token_env`, the variable that holds it, or its `sha256`"),
        }
    }
}

fn digest_of_variable(variable: &str) -> anyhow::Result<[u8; 32]> {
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
    Ok(Sha::of(&[secret.as_bytes()]).0)
}

pub(crate) fn has_tokens(settings: &Settings) -> bool {
    !settings.tokens.is_empty() || std::env::var_os(VARIABLE).is_some()
}

/// Lists the token holders. Without `takes_tokens`, the only one is the user who started the process.
pub(crate) fn holders(settings: &Settings, takes_tokens: bool) -> anyhow::Result<Vec<TokenHolder>> {
    let mut all = Vec::<TokenHolder>::new();
    for (name, token) in settings.tokens.iter().filter(|_| takes_tokens) {
        let table = || format!("[tokens.{}]", excerpt(name));
        ensure!(is_name(name), "{}: {NAME_RULE}", table());
        let secret = Some(token.secret().with_context(table)?);
        if let Some(other) = all.iter().find(|other| other.secret == secret) {
            bail!("{}: it has the same token as [tokens.{}]", table(), other.name);
        }
        all.push(TokenHolder { name: name.clone(), secret, token: token.clone() });
    }

    let is_set = takes_tokens && std::env::var_os(VARIABLE).is_some();
    let secret = is_set.then(|| digest_of_variable(VARIABLE)).transpose()?;
    if all.is_empty() || is_set && all.iter().all(|it| it.secret != secret) {
        ensure!(
            all.iter().all(|it| it.name != DEFAULT),
            "{VARIABLE} is set, and [tokens.{DEFAULT}] has another token"
        );
        let token = Token { folders: settings.mcp.folders.clone(), ..Token::default() };
        all.push(TokenHolder { name: DEFAULT.to_owned(), secret, token });
    }
    for TokenHolder { name, token, .. } in &all {
        if let Some(other) =
            token.approves.iter().find(|other| all.iter().all(|it| it.name != **other))
        {
            bail!(
                "[tokens.{name}]: `approves` names `{}`, and there is no such token",
                excerpt(other)
            );
        }
    }
    Ok(all)
}
