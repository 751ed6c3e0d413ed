//! A tool server's process. It starts with a cleared environment, and is stopped along with its children.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use lazaret_core::{excerpt, lock};
use lazaret_engine::spawn_owned;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::task::AbortOnDropHandle;

use super::shutdown::{ServerProcess, Shutdowns};
use crate::tool::server::Program;

const STDERR_KEPT: usize = 2_048;

/// Dropping it begins to stop the server.
pub(super) struct Process {
    running: Mutex<Option<ServerProcess>>,
    input: ServerInput,
    stopping: Shutdowns,
    stderr: AbortOnDropHandle<VecDeque<u8>>,
}

/// A server's standard input. It is shared, so that it can be closed while the executor is blocked.
#[derive(Clone)]
pub(super) struct ServerInput(Arc<Mutex<Option<ChildStdin>>>);

impl Process {
    pub(super) fn start(
        program: &Program,
        stopping: &Shutdowns,
    ) -> Result<(Self, ChildStdout, ServerInput), String> {
        program.files.check()?;
        let shown = excerpt(&program.command);
        let path = find(program).ok_or_else(|| match program.command.contains(' ') {
            true => format!("there is no program `{shown}`; its arguments go in `args`"),
            false => format!("there is no program `{shown}`"),
        })?;
        let mut command = Command::new(path);
        command
            .args(&program.args)
            .current_dir(&program.folder)
            .env_clear()
            .envs(&program.env)
            .kill_on_drop(true);
        for name in &program.pass_env {
            let unset = || format!("the environment variable {name} in `pass_env` is not set");
            command.env(name, std::env::var_os(name).ok_or_else(unset)?);
        }
        #[cfg(unix)]
        command.process_group(0);
        let cannot_start = |error| format!("cannot start `{shown}`: {error}");
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(cannot_start)?;
        let input = ServerInput(Arc::new(Mutex::new(child.stdin.take())));
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or_else(|| format!("`{shown}` has no pipes"))?;
        let running = ServerProcess::new(child, &stdout, &stderr, program.stop_timeout);
        let process = Self {
            running: Mutex::new(Some(running.map_err(cannot_start)?)),
            input: input.clone(),
            stopping: stopping.clone(),
            stderr: spawn_owned(tail(stderr)),
        };
        Ok((process, stdout, input))
    }

    /// Closes the server's input, and finishes the shutdown on a thread that [`Shutdowns`] tracks.
    pub(super) fn stop(&self) {
        lock(&self.input.0).take();
        lock(&self.running).take().into_iter().for_each(|running| self.stopping.begin(running));
    }

    /// Kills a server that never took a call, and gives the last line of its standard error.
    pub(super) async fn last_stderr_line(mut self) -> Option<String> {
        lock(&self.running).take();
        let kept =
            tokio::time::timeout(Duration::from_secs(1), &mut self.stderr).await.ok()?.ok()?;
        String::from_utf8_lossy(&Vec::from(kept))
            .lines()
            .rfind(|line| line.contains(char::is_alphanumeric))
            .map(excerpt)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Finds the server's program. A bare name is looked up on Lazaret's `PATH`, since the server inherits none.
fn find(program: &Program) -> Option<PathBuf> {
    let folders: Vec<_> = match Path::new(&program.command).components().count() {
        1 => std::env::split_paths(&std::env::var_os("PATH")?).collect(),
        _ => vec![program.folder.clone()],
    };
    let mut paths = folders.iter().map(|folder| folder.join(&program.command));
    std::path::absolute(paths.find(|path| path.is_file())?).ok()
}

/// Drains standard error so that the server never blocks on it, and returns the last bytes.
async fn tail(mut stderr: ChildStderr) -> VecDeque<u8> {
    let (mut kept, mut chunk) = (VecDeque::new(), vec![0; 8_192]);
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(chunk.iter().take(count));
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
    }
    kept
}

impl AsyncWrite for ServerInput {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut *lock(&self.0) {
            Some(pipe) => Pin::new(pipe).poll_write(context, bytes),
            None => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    // A pipe has no buffer of its own.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
