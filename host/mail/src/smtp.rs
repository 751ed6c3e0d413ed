//! One signed-in SMTP connection.

use std::time::Duration;

use lazaret_backends::http::root_cause;
use lazaret_core::excerpt;
use lettre::Message;
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;

use crate::credentials::Secret;
use crate::error::{MailError, connection, setup, within};
use crate::mailbox::Mailbox;
use crate::server::{CONNECT_TIMEOUT, Encryption, Server};

const MECHANISMS: [Mechanism; 3] = [Mechanism::Plain, Mechanism::Login, Mechanism::Xoauth2];

pub(crate) struct Smtp {
    connection: AsyncSmtpConnection,
    server: Server,
}

impl Smtp {
    pub(crate) async fn connect(
        server: &Server,
        mailbox: &Mailbox,
        secret: Secret,
    ) -> Result<Self, MailError> {
        let signing_in = async {
            let mut connection = encrypted(server).await?;
            let (mechanisms, text) = match &secret {
                Secret::Password(password) => (&MECHANISMS[..2], password),
                Secret::AccessToken(token) => (&MECHANISMS[2..], token),
            };
            // A relay that takes mail from its own network offers no way to sign in.
            if connection.server_info().get_auth_mechanism(&MECHANISMS).is_some() {
                let credentials = Credentials::new(mailbox.user.clone(), text.clone());
                let signed_in = connection.auth(mechanisms, &credentials).await;
                signed_in.map_err(|error| match error.is_permanent() || error.is_client() {
                    true => secret.refused_by(server, &mailbox.user, &error.to_string()),
                    false => unreachable(server, &error),
                })?;
            }
            Ok(Self { connection, server: server.clone() })
        };
        within(CONNECT_TIMEOUT, server, signing_in).await
    }

    /// After [`MailError::Connection`] the mail may have been sent. After any other error, it was not.
    pub(crate) async fn send(&mut self, message: &Message, bytes: &[u8]) -> Result<(), MailError> {
        let Err(error) = self.connection.send(message.envelope(), bytes).await else {
            return Ok(());
        };
        let server = &self.server;
        let refusal = format!("{server} did not take the mail: {}", excerpt(&error.to_string()));
        Err(match () {
            () if error.is_transient() => MailError::Deferred(refusal),
            () if error.is_permanent() || error.is_client() => MailError::Refused(refusal),
            () => connection(format_args!(
                "the connection to {server} was lost: {}",
                root_cause(&error)
            )),
        })
    }

    pub(crate) async fn close(mut self) {
        _ = tokio::time::timeout(Duration::from_secs(1), self.connection.abort()).await;
    }
}

async fn encrypted(server: &Server) -> Result<AsyncSmtpConnection, MailError> {
    let (name, failed) = (ClientId::default(), |error| unreachable(server, &error));
    let tls = || {
        TlsParameters::new(server.host.clone())
            .map_err(|error| setup(server.bad_certificate(root_cause(&error))))
    };
    let from_the_start = (server.encryption == Encryption::Tls).then(tls).transpose()?;
    let connecting = AsyncSmtpConnection::connect_tokio1(
        (&*server.host, server.port),
        None,
        &name,
        from_the_start,
        None,
    );
    let mut connection = connecting.await.map_err(failed)?;
    if server.encryption == Encryption::StartTls {
        if !connection.can_starttls() {
            return Err(setup(server.lacks_starttls()));
        }
        connection.starttls(tls()?, &name).await.map_err(failed)?;
    }
    Ok(connection)
}

/// lettre reports a failed handshake as it does a failed connection, so only the text tells them apart.
fn unreachable(server: &Server, error: &SmtpError) -> MailError {
    match root_cause(error) {
        cause if cause.contains("certificate") => setup(server.bad_certificate(cause)),
        cause => connection(server.unreachable(cause)),
    }
}
