//! Connects to an IMAP server, turns on TLS, and signs in.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use async_imap::error::Error as ImapError;
use async_imap::{Authenticator, Client};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig};

use super::Imap;
use crate::credentials::Secret;
use crate::error::{MailError, connection, setup, within};
use crate::server::{CONNECT_TIMEOUT, Encryption, Server};

pub(super) trait Connection: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Connection for T {}

pub(super) type Stream = Box<dyn Connection>;

/// The first answer is the token. A second challenge is the server's error, which gets an empty line.
struct XOAuth2(String);

impl Authenticator for XOAuth2 {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

impl Imap {
    pub(crate) async fn connect(
        server: &Server,
        user: &str,
        secret: Secret,
    ) -> Result<Self, MailError> {
        let signing_in = async {
            let client = greeted(server).await?;
            let session = match &secret {
                Secret::Password(password) => client.login(user, password).await,
                Secret::AccessToken(token) => {
                    client
                        .authenticate(
                            "XOAUTH2",
                            XOAuth2(format!("user={user}\x01auth=Bearer {token}\x01\x01")),
                        )
                        .await
                }
            };
            session.map_err(|(error, _)| match error {
                ImapError::No(said) if said.contains("[UNAVAILABLE]") => {
                    connection(server.unreachable("it cannot sign anyone in now"))
                }
                ImapError::No(said) | ImapError::Bad(said) => {
                    secret.refused_by(server, user, servers_words(&said))
                }
                ImapError::Validate(_) => setup("the password has a line break in it"),
                error => lost(server, error),
            })
        };
        Self::start(within(CONNECT_TIMEOUT, server, signing_in).await?, server).await
    }
}

/// Returns once the connection is as encrypted as it must be, and the server is ready for a command.
async fn greeted(server: &Server) -> Result<Client<Stream>, MailError> {
    let unreachable = |error: io::Error| connection(server.unreachable(error));
    let socket = TcpStream::connect((&*server.host, server.port)).await.map_err(unreachable)?;
    socket.set_nodelay(true).map_err(unreachable)?;
    let mut client = Client::new(match server.encryption {
        Encryption::Tls => with_tls(server, Box::new(socket)).await?,
        _ => Box::new(socket),
    });
    let greeting = client.read_response().await.map_err(|error| lost(server, error.into()))?;
    greeting.ok_or_else(|| lost(server, ImapError::ConnectionLost))?;
    if server.encryption != Encryption::StartTls {
        return Ok(client);
    }
    client.run_command_and_check_ok("STARTTLS", None).await.map_err(|error| match error {
        ImapError::No(_) | ImapError::Bad(_) => setup(server.lacks_starttls()),
        error => lost(server, error),
    })?;
    // The new client has an empty buffer, so nothing that was sent before the handshake is believed.
    Ok(Client::new(with_tls(server, client.into_inner()).await?))
}

async fn with_tls(server: &Server, stream: Stream) -> Result<Stream, MailError> {
    let config = ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions()
    .and_then(BuilderVerifierExt::with_platform_verifier)
    .map_err(|error| setup(server.bad_certificate(error)))?;
    let name = ServerName::try_from(server.host.clone())
        .map_err(|error| setup(server.unreachable(error)))?;
    let connected =
        TlsConnector::from(Arc::new(config.with_no_client_auth())).connect(name, stream).await;
    Ok(Box::new(connected.map_err(|error| {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(cause)) => setup(server.bad_certificate(cause)),
            Some(cause) => setup(server.unreachable(format_args!(
                "{cause}; check the port, and whether it needs imaps:// or imap://"
            ))),
            None => connection(server.unreachable(error)),
        }
    })?))
}

/// The library's message for a response that it cannot parse quotes that response, which may be a mail.
pub(super) fn lost(server: &Server, error: ImapError) -> MailError {
    let cause = match error {
        ImapError::Io(error) if error.kind() != io::ErrorKind::Other => error.kind().to_string(),
        ImapError::ConnectionLost => "it was closed".to_owned(),
        _ => "a response could not be understood".to_owned(),
    };
    connection(format_args!("the connection to {server} was lost: {cause}"))
}

/// The library wraps the server's text in the debug form of its own types.
pub(super) fn servers_words(wrapped: &str) -> &str {
    let inner = wrapped.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
    inner.map_or(wrapped, |(words, _)| words)
}
