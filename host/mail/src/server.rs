//! The address of an IMAP or SMTP server, and how a connection to it is encrypted.

use std::fmt;
use std::time::Duration;

use lazaret_backends::http;
use reqwest::Url;

/// How long connecting and signing in may take.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub(crate) struct Server {
    scheme: String,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) encryption: Encryption,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encryption {
    Tls,
    /// The connection is given up if the server does not switch to TLS.
    StartTls,
    /// Only for loopback.
    None,
}

impl Server {
    /// `protocol` is `imap` or `smtp`. The ports are its usual ones, with TLS and with STARTTLS.
    /// No message repeats the URL, which could hold a password.
    pub(crate) fn parse(
        text: &str,
        protocol: &str,
        [tls_port, plain_port]: [u16; 2],
    ) -> Result<Self, String> {
        let malformed = || {
            format!(
                "`{protocol}` is a URL such as {protocol}s://mail.example.com, or {protocol}://mail.example.com for STARTTLS"
            )
        };
        let url = Url::parse(&text.trim().to_lowercase()).map_err(|_| malformed())?;
        let (encryption, usual_port) = match url.scheme().strip_prefix(protocol) {
            Some("s") => (Encryption::Tls, tls_port),
            Some("") if http::is_loopback(&url) => (Encryption::None, plain_port),
            Some("") => (Encryption::StartTls, plain_port),
            _ => return Err(malformed()),
        };
        if !url.username().is_empty()
            || url.password().is_some()
            || url.path().len() > 1
            || url.query().is_some()
        {
            return Err(format!(
                "`{protocol}` names only a host and a port; the rest goes in `user`, `password_env` and `folder`"
            ));
        }
        let host = url.host_str().ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned();
        Ok(Self {
            scheme: url.scheme().to_owned(),
            host,
            port: url.port().unwrap_or(usual_port),
            encryption,
        })
    }

    pub(crate) fn unreachable(&self, cause: impl fmt::Display) -> String {
        let how = if self.encryption == Encryption::None { "" } else { " with TLS" };
        format!("cannot connect{how} to {self}: {cause}")
    }

    pub(crate) fn bad_certificate(&self, cause: impl fmt::Display) -> String {
        format!(
            "the TLS certificate of {self} is refused ({cause}); if your own authority issued it, name that in SSL_CERT_FILE"
        )
    }

    pub(crate) fn lacks_starttls(&self) -> String {
        format!("{self} does not offer STARTTLS, and TLS is required except on loopback")
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port, .. } = self;
        if host.contains(':') {
            write!(f, "{scheme}://[{host}]:{port}")
        } else {
            write!(f, "{scheme}://{host}:{port}")
        }
    }
}
