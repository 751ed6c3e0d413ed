//! `lazaret serve`, `lazaret mcp` and `lazaret worker`.

#[cfg(unix)]
mod parent;

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use lazaret::Runtime;
use lazaret_service::nats::{NatsClient, Worker};
use lazaret_service::watch::Intake;
use lazaret_service::{Front, Service, Settings, Setup, http, mcp};

use crate::args::Grants;
use crate::batch::default_jobs;
use crate::config::{config, config_file};
use crate::diagnostics::say;
use crate::output::shown;
use crate::run::execute;
use crate::signals::{first_stop_signal, stop_signals};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve agents over HTTP and at /mcp, watch the mailboxes, and offer a web console
    Serve {
        /// Anything but loopback needs LAZARET_TOKEN, or tokens in the config
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8750", value_parser = address)]
        listen: SocketAddr,
        /// Have the workers on this NATS server do the runs
        #[arg(long, value_name = "URL")]
        nats: Option<String>,
        #[command(flatten)]
        grants: Grants,
    },
    /// Serve agents as MCP tools on standard input and output
    Mcp {
        /// A folder whose files the tools may read. With this, a config is read only if --config names it
        #[arg(long, value_name = "DIR")]
        folder: Vec<PathBuf>,
        #[command(flatten)]
        grants: Grants,
    },
    /// Run the jobs that are queued on NATS JetStream
    Worker {
        /// The server, or several with commas
        #[arg(long, value_name = "URL")]
        nats: String,
        /// The most jobs at once [default: twice the cores, and at least 8]
        #[arg(long, value_name = "N")]
        jobs: Option<NonZeroUsize>,
        /// What results call this worker [default: the host's name and the process's id]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        grants: Grants,
    },
}

impl Command {
    /// Whether the Python package started it.
    pub(crate) fn has_a_parent(&self) -> bool {
        matches!(self, Self::Serve { grants, .. } if grants.parent.is_some())
    }
}

fn address(text: &str) -> anyhow::Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.context("write a host and a port, as in 127.0.0.1:8750")
}

pub(crate) fn run(mut command: Command) -> anyhow::Result<ExitCode> {
    let mcp_folders =
        if let Command::Mcp { folder, .. } = &command { Some(folder.clone()) } else { None };
    // An AI assistant starts MCP servers in the open project, whose `lazaret.toml` may be untrusted.
    let uses_local_config = mcp_folders.as_ref().is_none_or(Vec::is_empty);
    let (Command::Serve { grants, .. }
    | Command::Mcp { grants, .. }
    | Command::Worker { grants, .. }) = &mut command;
    if uses_local_config && grants.config.is_none() {
        grants.config = config_file(None);
        for file in grants.config.iter().filter(|_| mcp_folders.is_some()) {
            // This is not a log line, so that no log level can hide it.
            say(format_args!(
                "warning: no --config was given, so this reads {}, in the folder that it was started in; \
                 name a config with --config, or give --folder to read none",
                shown(&std::path::absolute(file)?)
            ));
        }
    }
    #[cfg(unix)]
    if let Some(folder) = &grants.parent {
        return parent::serve(grants, folder);
    }
    // Discard agents' logs, which can contain customers' text.
    let config =
        config(grants, false)?.on_log(|_| {}).with_mcp_folders(&mcp_folders.unwrap_or_default())?;
    let config =
        if uses_local_config || grants.config.is_some() { config } else { config.without_lock() };
    let (settings, note, model) =
        (Settings::of(&config)?, grants.to_stored_flags()?, grants.model.clone());
    let concurrency = match &command {
        Command::Worker { jobs, .. } => {
            jobs.unwrap_or_else(|| default_jobs(true)).get().min(u16::MAX.into())
        }
        _ => settings.running(),
    };
    let runtime = Runtime::new(config.sandboxes(concurrency))?;
    runtime.check_policies()?;
    raise_the_limit_on_files();
    let setup = |settings, link, front| Setup {
        runtime: runtime.clone(),
        settings,
        model: model.clone(),
        note: note.clone(),
        link,
        front,
    };
    execute(&runtime, async {
        match command {
            Command::Serve { listen, nats, .. } => {
                let mut link = None;
                if let Some(urls) = nats {
                    link = Some(NatsClient::connect(&urls, &settings).await?);
                }
                http::check_address(&settings, listen)?;
                let mut mailboxes = Vec::new();
                for name in runtime.mail_accounts().keys() {
                    mailboxes.push(Intake::open(&runtime, name, None, false).await?);
                }
                http::serve(
                    Service::new(setup(settings, link, Front::Http)).await?,
                    listen,
                    mailboxes,
                    stop_signals()?,
                )
                .await
            }
            Command::Mcp { .. } => {
                let service = Service::new(setup(settings, None, Front::Stdio)).await?;
                mcp::over_stdio(service, first_stop_signal()?).await
            }
            Command::Worker { nats, name, .. } => {
                let (link, name) = (
                    NatsClient::connect(&nats, &settings).await?,
                    name.unwrap_or_else(default_worker_name),
                );
                let worker = Worker::new(
                    link,
                    runtime.clone(),
                    &settings,
                    name,
                    model.clone(),
                    note.clone(),
                )
                .await?;
                worker.work(concurrency, stop_signals()?).await;
                Ok(())
            }
        }
    })??;
    Ok(ExitCode::SUCCESS)
}

fn default_worker_name() -> String {
    #[cfg(unix)]
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    #[cfg(not(unix))]
    let host = std::env::var("COMPUTERNAME").unwrap_or_default();
    format!("{host}:{}", std::process::id())
}

/// Raises the limit on open files, since each connection and each recorded run holds one.
pub(crate) fn raise_the_limit_on_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
        _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: current.map(|it| it.max(wanted)), maximum },
        );
    }
}
