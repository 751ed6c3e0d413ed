//! Passwords, and OAuth access tokens from a provider's token server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lazaret_backends::{http, without_secrets};
use lazaret_core::{Error, Size, excerpt};
use lazaret_engine::{Sha, create_private_folder, sync_folder_of};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{MailError, connection, setup, within};
use crate::server::CONNECT_TIMEOUT;

/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Debug, Clone)]
pub(crate) enum Login {
    /// The name of the variable that holds it.
    Password(String),
    OAuth(Box<OAuth>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthTable {
    token_url: String,
    client_id: String,
    client_secret_env: Option<String>,
    /// With it the refresh-token grant is used, and without it the client-credentials grant.
    refresh_token_env: Option<String>,
    scope: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct OAuth {
    url: Url,
    table: OAuthTable,
}

pub(crate) enum Secret {
    Password(String),
    AccessToken(String),
}

/// Gives the secret for each new connection to one mailbox.
pub(crate) struct Credentials {
    login: Login,
    /// Where refresh tokens are kept that the provider has replaced.
    folder: Option<PathBuf>,
    /// Held during a request, so that a refresh token is not used twice at once.
    token: tokio::sync::Mutex<Option<(String, Instant)>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenResponse {
    access_token: Option<String>,
    /// Some servers send this number as a string.
    expires_in: Value,
    refresh_token: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl OAuthTable {
    pub(crate) fn checked(self) -> Result<OAuth, Error> {
        let is_safe =
            |url: &Url| url.scheme() == "https" || url.scheme() == "http" && http::is_loopback(url);
        let url = Url::parse(self.token_url.trim()).ok().filter(is_safe);
        let url = url.ok_or_else(|| Error::new("`token_url` must start with https://"))?;
        if self.variables().next().is_none() {
            return Err(Error::new(
                "`oauth` needs `client_secret_env`, `refresh_token_env`, or both",
            ));
        }
        self.variables().try_for_each(|(variable, key)| http::check_variable(variable, key))?;
        Ok(OAuth { url, table: self })
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &'static str)> {
        [
            (&self.client_secret_env, "client_secret_env"),
            (&self.refresh_token_env, "refresh_token_env"),
        ]
        .into_iter()
        .filter_map(|(variable, key)| Some((variable.as_deref()?, key)))
    }
}

impl OAuth {
    pub(crate) fn host(&self) -> String {
        http::host_of(&self.url)
    }

    pub(crate) fn reviewed(&self) -> Value {
        let OAuthTable { token_url: _, client_id, client_secret_env, refresh_token_env, scope } =
            &self.table;
        json!({
            "token_url": without_secrets(self.url.as_str()), "client_id": client_id, "scope": scope,
            "client_secret_env": client_secret_env, "refresh_token_env": refresh_token_env,
        })
    }

    async fn request(&self, refresh_token: Option<&str>) -> Result<TokenResponse, MailError> {
        let OAuthTable { client_id, client_secret_env, scope, .. } = &self.table;
        let secret = client_secret_env
            .as_ref()
            .map(|it| http::secret_in(it, "client_secret_env"))
            .transpose()
            .map_err(setup)?;
        let fields = [
            (
                "grant_type",
                Some(if refresh_token.is_some() { "refresh_token" } else { "client_credentials" }),
            ),
            ("client_id", Some(client_id)),
            ("client_secret", secret.as_deref()),
            ("refresh_token", refresh_token),
            ("scope", scope.as_deref()),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request =
            http::client(&self.url, Default::default()).map_err(setup)?.post(self.url.clone());
        let lost = |error: reqwest::Error| {
            connection(format_args!(
                "the token server cannot be reached: {}",
                http::root_cause(&error)
            ))
        };
        let mut response = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form)
            .send()
            .await
            .map_err(lost)?;
        let body = http::body_within(&mut response, Size::mib(1)).await.map_err(lost)?;
        let answer: TokenResponse =
            body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        if response.status().is_success() && answer.access_token.is_some() {
            return Ok(answer);
        }
        let said = String::from_iter(
            answer
                .error
                .iter()
                .chain(&answer.error_description)
                .map(|it| format!(", {}", excerpt(it))),
        );
        let message = format!(
            "the token server gave no access token (HTTP {}{said})",
            response.status().as_u16()
        );
        Err(match response.status().as_u16() {
            408 | 429 | 500.. => connection(message),
            _ => setup(format_args!("{message}; check its `oauth` table")),
        })
    }
}

impl Credentials {
    pub(crate) fn new(login: Login, home: Option<&Path>) -> Self {
        Self { login, folder: home.map(|home| home.join("oauth")), token: Default::default() }
    }

    /// Fails if a variable is not set.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match &self.login {
            Login::Password(variable) => http::secret_in(variable, "password_env").map(drop),
            Login::OAuth(oauth) => {
                oauth.table.variables().try_for_each(|(it, key)| http::secret_in(it, key).map(drop))
            }
        }
    }

    pub(crate) async fn secret(&self) -> Result<Secret, MailError> {
        let oauth = match &self.login {
            Login::Password(variable) => {
                return http::secret_in(variable, "password_env")
                    .map(Secret::Password)
                    .map_err(setup);
            }
            Login::OAuth(oauth) => oauth,
        };
        let mut cached = self.token.lock().await;
        if let Some((token, _)) = cached.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(Secret::AccessToken(token.clone()));
        }
        let first = oauth
            .table
            .refresh_token_env
            .as_ref()
            .map(|it| http::secret_in(it, "refresh_token_env"));
        let first = first.transpose().map_err(setup)?;
        // The file is named after the operator's own token, so a new one in the variable takes over.
        let file = self
            .folder
            .as_ref()
            .zip(first.as_ref())
            .map(|(folder, it)| folder.join(Sha::of_json(&("oauth", it)).to_string()));
        let latest = file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).or(first);
        let answer =
            within(CONNECT_TIMEOUT, "the token server", oauth.request(latest.as_deref())).await?;
        if let Some((file, new)) =
            file.zip(answer.refresh_token.filter(|new| Some(new) != latest.as_ref()))
            && let Err(error) = store(&file, &new)
        {
            tracing::warn!(
                "the provider replaced the refresh token, and the new one cannot be stored: {error}"
            );
        }
        let seconds =
            answer.expires_in.as_u64().or_else(|| answer.expires_in.as_str()?.parse().ok());
        let life = Duration::from_secs(seconds.unwrap_or(600).min(86_400)).saturating_sub(MARGIN);
        let (token, _) =
            cached.insert((answer.access_token.unwrap_or_default(), Instant::now() + life));
        Ok(Secret::AccessToken(token.clone()))
    }

    /// Signs in. A token can be revoked before it expires, so one that is refused is renewed once.
    pub(crate) async fn sign_in<T, Attempt>(
        &self,
        attempt: impl Fn(Secret) -> Attempt,
    ) -> Result<T, MailError>
    where
        Attempt: Future<Output = Result<T, MailError>>,
    {
        let had_a_token = self.token.lock().await.is_some();
        match attempt(self.secret().await?).await {
            Err(MailError::Setup(_)) if had_a_token => {
                *self.token.lock().await = None;
                attempt(self.secret().await?).await
            }
            done => done,
        }
    }
}

impl Secret {
    /// `said` is the server's own explanation.
    pub(crate) fn refused_by(
        &self,
        server: impl std::fmt::Display,
        user: &str,
        said: &str,
    ) -> MailError {
        let (what, remedy) = match self {
            Self::Password(_) => ("password", "`user` and the variable in `password_env`"),
            Self::AccessToken(_) => {
                ("OAuth token", "`user`, and the `scope` and permissions of the client")
            }
        };
        setup(format_args!(
            "{server} refused the {what} of `{}` ({}); check {remedy}",
            excerpt(user),
            excerpt(said)
        ))
    }
}

/// Only its owner can read the file.
fn store(file: &Path, token: &str) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    create_private_folder(folder)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(token.as_bytes())?;
    staged.as_file().sync_data()?;
    staged.persist(file)?;
    sync_folder_of(file)
}
