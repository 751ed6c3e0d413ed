//! The address of an agent in a registry: `HOST/NAME[:TAG][@sha256:DIGEST]`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, ensure};
use reqwest::Url;

/// A parsed reference. Each part has only characters that the OCI distribution spec allows, so is URL-safe.
#[derive(Debug, Clone)]
pub(super) struct Reference {
    pub(super) host: String,
    pub(super) name: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
    /// The base URL of the registry's API.
    pub(super) origin: Url,
}

pub(super) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(lazaret::Sha::is_canonical)
}

fn is_word(text: &str, marks: &str) -> bool {
    let is_fit = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(letter);
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.chars().all(is_fit)
}

impl FromStr for Reference {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim().trim_start_matches("oci://");
        ensure!(
            !text.contains("://"),
            "leave out the scheme: it is https, or http on this machine"
        );
        let is_host = |host: &str| host == "localhost" || host.contains(['.', ':']);
        let (host, rest) = (text.split_once('/').filter(|(host, _)| is_host(host))).context(
            "it starts with the registry's host, as in registry.example/acme/sorter:1.0.0",
        )?;
        let (rest, digest) =
            rest.split_once('@').map_or((rest, None), |(rest, it)| (rest, Some(it)));
        let (name, tag) = rest.split_once(':').map_or((rest, None), |(name, it)| (name, Some(it)));
        ensure!(digest.is_none_or(is_digest), "a digest is `sha256:` and 64 hexadecimal digits");
        ensure!(
            tag.is_none_or(|tag| is_word(tag, "._-")),
            "a tag is up to 128 letters, digits, `.`, `_` or `-`"
        );
        let is_name =
            name.split('/').all(|part| is_word(part, "._-")) && name == name.to_lowercase();
        ensure!(is_name, "a name is lower-case letters, digits, `.`, `_`, `-` and `/`");

        let api = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let origin = Url::parse(&format!("https://{api}"))
            .ok()
            .filter(|_| !host.contains(['@', '?', '#', '\\']));
        let mut origin =
            origin.context("its host is not one; credentials come from `docker login`")?;
        if lazaret::http::is_loopback(&origin) && origin.port().is_some() {
            _ = origin.set_scheme("http");
        }
        let [tag, digest] = [tag, digest].map(|part| part.map(str::to_owned));
        Ok(Self { host: host.to_owned(), name: name.to_owned(), tag, digest, origin })
    }
}

impl Reference {
    pub(super) fn url(&self, rest: &str) -> Url {
        let mut url = self.origin.clone();
        url.set_path(&format!("/v2/{}/{rest}", self.name));
        url
    }

    pub(super) fn manifest_url(&self) -> Url {
        self.url(&format!(
            "manifests/{}",
            self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
        ))
    }

    pub(super) fn pinned_to(&self, digest: String) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    pub(super) fn last_segment(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}
