//! The connection, with its credentials and TLS.

use anyhow::{Context, bail};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use lazaret::http::secret_in;
use lazaret::review::Policies;
use percent_encoding::percent_decode_str;

use crate::settings::Nats;

/// `urls` are separated by commas. They can hold a password, so no message repeats them.
pub(super) async fn client(urls: &str, nats: &Nats, policies: &Policies) -> anyhow::Result<Client> {
    let servers: Result<Vec<ServerAddr>, _> =
        urls.split(',').map(|url| url.trim().parse()).collect();
    let servers = servers
        .ok()
        .context("--nats takes a URL such as nats://127.0.0.1:4222, or several with commas")?;
    let names =
        Vec::from_iter(servers.iter().map(|it| format!("{}:{}", it.host(), it.port()))).join(", ");
    servers.iter().try_for_each(|server| policies.check_host(server.host(), "--nats"))?;
    let mut options = options(nats).await.context("[nats]")?;
    if policies.limit_hosts() {
        // A server tells its clients of the others in its cluster, whose hosts have not been checked.
        options = options.ignore_discovered_servers();
    }
    let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    match servers.first().map(|server| (server.username(), server.password())) {
        Some((Some(user), Some(password))) => {
            options = options.user_and_password(plain(user), plain(password))
        }
        Some((Some(token), None)) => options = options.token(plain(token)),
        _ => {}
    }
    let connecting = options.name("lazaret").event_callback(async |event| {
        if matches!(event, Event::Disconnected) {
            tracing::warn!("the connection to NATS is lost, and will be made again");
        }
    });
    connecting
        .connect(servers)
        .await
        .map_err(|error| anyhow::anyhow!("cannot connect to NATS at {names}: {error}"))
}

async fn options(nats: &Nats) -> anyhow::Result<ConnectOptions> {
    let mut options = ConnectOptions::new();
    for file in [&nats.credentials_file, &nats.ca_file, &nats.cert_file, &nats.key_file]
        .into_iter()
        .flatten()
    {
        std::fs::File::open(file).with_context(|| format!("{} cannot be read", file.display()))?;
    }
    if let Some(file) = &nats.credentials_file {
        options =
            options.credentials(&lazaret::text_file::read(file)?).context("`credentials_file`")?;
    }
    if let Some(variable) = &nats.nkey_env {
        options = options.nkey(secret_in(variable, "nkey_env")?);
    }
    if let Some(variable) = &nats.token_env {
        options = options.token(secret_in(variable, "token_env")?);
    }
    match (&nats.user, &nats.password_env) {
        (Some(user), Some(variable)) => {
            options = options.user_and_password(user.clone(), secret_in(variable, "password_env")?)
        }
        (None, None) => {}
        _ => bail!("`user` and `password_env` go together"),
    }
    match (&nats.cert_file, &nats.key_file) {
        (Some(cert), Some(key)) => {
            options = options.add_client_certificate(cert.clone(), key.clone())
        }
        (None, None) => {}
        _ => bail!("`cert_file` and `key_file` go together"),
    }
    options = nats.ca_file.iter().cloned().fold(options, ConnectOptions::add_root_certificates);
    // Configuring a certificate implies that TLS is required.
    Ok(options.require_tls(nats.require_tls || nats.ca_file.is_some() || nats.cert_file.is_some()))
}
