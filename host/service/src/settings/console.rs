//! The `[console]` table: the console's public address, sign-in through a proxy, and the webhook.

use anyhow::{Context, ensure};
use axum::http::HeaderName;
use lazaret::Sha;
use lazaret::http::{host_of, is_loopback, secret_in};
use lazaret::review::Policies;
use reqwest::Url;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Console {
    url: Option<String>,
    webhook_env: Option<String>,
    proxy_secret_env: Option<String>,
    user_header: Option<String>,
}

/// A proxy that signs people in, and names each in a header.
pub(crate) struct Proxy {
    /// The SHA-256 of its secret.
    pub(crate) secret: Sha,
    pub(crate) user_header: HeaderName,
}

impl Console {
    pub(super) fn check(&self, policies: &Policies) -> anyhow::Result<()> {
        self.origin().and(self.webhook(policies)).and(self.proxy()).map(drop)
    }

    pub(super) fn check_without_secrets(&self) -> anyhow::Result<()> {
        self.origin().and(self.user_header()).map(drop)
    }

    pub(super) fn has_proxy(&self) -> bool {
        self.proxy_secret_env.is_some()
    }

    /// Where people reach the service, such as `https://desk.shop.example`.
    pub(crate) fn origin(&self) -> anyhow::Result<Option<String>> {
        let Some(text) = &self.url else { return Ok(None) };
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|url| matches!(url.path().trim_end_matches('/'), "" | "/console"));
        let url = url.context("[console]: `url` is where people reach the service, such as https://desk.shop.example, with no path")?;
        Ok(Some(url.origin().ascii_serialization()))
    }

    /// No message repeats the URL, which is a secret.
    pub(crate) fn webhook(&self, policies: &Policies) -> anyhow::Result<Option<Url>> {
        let Some(variable) = &self.webhook_env else { return Ok(None) };
        let url = Url::parse(&secret_in(variable, "webhook_env").context("[console]")?).ok();
        let url =
            url.filter(|url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url));
        let url = url.context(
            "[console]: the variable in `webhook_env` must hold a URL that starts with https://",
        )?;
        policies.check_host(&host_of(&url), "the webhook of [console]")?;
        Ok(Some(url))
    }

    pub(crate) fn proxy(&self) -> anyhow::Result<Option<Proxy>> {
        let user_header = self.user_header()?;
        let Some(variable) = &self.proxy_secret_env else { return Ok(None) };
        let secret = secret_in(variable, "proxy_secret_env").context("[console]")?;
        ensure!(
            secret.len() >= 16,
            "[console]: the proxy's secret is too short; make one with `openssl rand -hex 32`"
        );
        Ok(Some(Proxy { secret: Sha::of(&[secret.as_bytes()]), user_header }))
    }

    fn user_header(&self) -> anyhow::Result<HeaderName> {
        ensure!(
            self.user_header.is_none() || self.has_proxy(),
            "[console]: `user_header` needs `proxy_secret_env`, since anyone can send a header"
        );
        let name = self.user_header.as_deref().unwrap_or("X-Forwarded-Email").parse().ok();
        name.context("[console]: `user_header` is the name of a header, such as X-Forwarded-Email")
    }
}
