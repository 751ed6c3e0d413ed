//! Serves the Python program that started this process, on a socket in the folder that the two share.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use lazaret::Runtime;
use lazaret_service::{Front, Service, Settings, Setup, http};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::raise_the_limit_on_files;
use crate::args::Grants;
use crate::config::config;
use crate::parent::FUNCTIONS;
use crate::run::execute;

const SOCKET: &str = "lazaret.sock";

pub(super) fn serve(grants: &Grants, folder: &Path) -> anyhow::Result<ExitCode> {
    // The parent holds the other end of standard input, which closes however the parent ends.
    let has_gone = CancellationToken::new();
    let on_end_of_input = has_gone.clone().drop_guard();
    std::thread::spawn(move || {
        (io::copy(&mut io::stdin(), &mut io::sink()), drop(on_end_of_input))
    });

    let config = config(grants, false)?;
    let (settings, note) = (Settings::of(&config)?.for_a_parent(), grants.to_stored_flags()?);
    let runtime = Runtime::new(config.sandboxes(settings.running()))?;
    raise_the_limit_on_files();
    let setup = Setup {
        runtime: runtime.clone(),
        settings,
        model: grants.model.clone(),
        note,
        link: None,
        front: Front::Parent,
    };
    execute(&runtime, async {
        let Some(service) = has_gone.run_until_cancelled(Service::new(setup)).await.transpose()?
        else {
            return Ok(());
        };
        let listener = UnixListener::bind(folder.join(SOCKET)).context("cannot make a socket")?;
        writeln!(io::stdout(), "ready")?;
        http::serve_parent(service, listener, has_gone.cancelled()).await;
        anyhow::Ok(())
    })??;
    // Remove the shared folder here, since a parent that was killed cannot.
    let is_ours = |file: &PathBuf| {
        file.extension().is_some_and(|it| it == "sock")
            || file.to_string_lossy().ends_with(FUNCTIONS)
    };
    let files = folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    files.filter(is_ours).for_each(|file| _ = std::fs::remove_file(file));
    _ = std::fs::remove_dir(folder);
    Ok(ExitCode::SUCCESS)
}
