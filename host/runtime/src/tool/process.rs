//! A tool server's process: started with a cleared environment, and killed with all that it started.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use lazaret_core::text::excerpt;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::server::Program;
use crate::lock;
use crate::owned::Owned;

const STDERR_KEPT: usize = 2_048;

pub(super) struct Process {
    child: Mutex<Option<Child>>,
    stderr: Owned<VecDeque<u8>>,
}

impl Program {
    pub(super) fn start(&self) -> Result<(Process, ChildStdout, ChildStdin), String> {
        let shown = excerpt(&self.command);
        let program = self.find().ok_or_else(|| match self.command.contains(' ') {
            true => format!("there is no program `{shown}`; its arguments go in `args`"),
            false => format!("there is no program `{shown}`"),
        })?;
        let mut command = Command::new(program);
        command
            .args(&self.args)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.env)
            .kill_on_drop(true);
        for name in &self.pass_env {
            let unset = || format!("the environment variable {name} in `pass_env` is not set");
            command.env(name, std::env::var_os(name).ok_or_else(unset)?);
        }
        #[cfg(unix)]
        command.process_group(0);
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| format!("cannot start `{shown}`: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((stdout, stdin), stderr) = pipes.ok_or_else(|| format!("`{shown}` has no pipes"))?;
        Ok((
            Process { child: Mutex::new(Some(child)), stderr: Owned::spawn(tail(stderr)) },
            stdout,
            stdin,
        ))
    }

    /// The server gets no `PATH` to be found by, so it is looked up on Lazaret's.
    fn find(&self) -> Option<PathBuf> {
        let folders: Vec<_> = match Path::new(&self.command).components().count() {
            1 => std::env::split_paths(&std::env::var_os("PATH")?).collect(),
            _ => vec![self.folder.clone()],
        };
        let found =
            folders.iter().map(|folder| folder.join(&self.command)).find(|path| path.is_file());
        std::path::absolute(found?).ok()
    }
}

/// Keeps reading, so that a talkative server never blocks.
async fn tail(mut stderr: ChildStderr) -> VecDeque<u8> {
    let (mut kept, mut chunk) = (VecDeque::new(), vec![0; 8_192]);
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(chunk.iter().take(count));
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
    }
    kept
}

impl Process {
    pub(super) fn kill(&self) {
        // It is never waited for before this, so its id cannot have passed to another process.
        let Some(child) = lock(&self.child).take() else { return };
        #[cfg(unix)]
        if let Some(group) =
            child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
        {
            _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }

    /// Kills it, and gives the last line that it wrote to standard error.
    pub(super) async fn last_words(mut self) -> Option<String> {
        self.kill();
        let kept =
            tokio::time::timeout(Duration::from_secs(1), &mut self.stderr).await.ok()?.ok()?;
        String::from_utf8_lossy(&Vec::from(kept))
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(excerpt)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
