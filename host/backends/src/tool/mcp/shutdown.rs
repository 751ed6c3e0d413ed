//! Stops a server whose input has been closed: wait, send SIGTERM, wait again, and only then kill.
//!
//! A server may hold confirmed writes that it saves as it exits. This runs on a thread of its own,
//! since the executor may be blocked or gone by then.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::process::{Child, ChildStderr, ChildStdout};

#[cfg(unix)]
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Counts the processes of one server that are being stopped.
#[derive(Clone, Default)]
pub(super) struct Shutdowns(Arc<AtomicUsize>);

/// Dropping it kills the server's process group.
pub(super) struct ServerProcess {
    /// Not reaped until after the kill, so that its id cannot be reused by another process.
    child: Child,
    /// Standard output and error, kept open so that a server that logs as it exits does not get SIGPIPE.
    #[cfg(unix)]
    outputs: [std::fs::File; 2],
    patience: Duration,
}

impl Shutdowns {
    pub(super) fn begin(&self, mut running: ServerProcess) {
        let count = self.0.clone();
        count.fetch_add(1, Ordering::SeqCst);
        let stop = move || {
            if !running.exits_in_time() {
                running.terminate();
                running.exits_in_time();
            }
            drop(running);
            count.fetch_sub(1, Ordering::SeqCst);
        };
        if std::thread::Builder::new().spawn(stop).is_err() {
            self.0.fetch_sub(1, Ordering::SeqCst);
        }
    }

    pub(super) async fn wait(&self) {
        while self.0.load(Ordering::SeqCst) > 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub(super) fn block(&self) {
        while self.0.load(Ordering::SeqCst) > 0 {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl ServerProcess {
    fn exits_in_time(&mut self) -> bool {
        let started = Instant::now();
        while !self.has_exited() {
            if started.elapsed() >= self.patience {
                return false;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        true
    }
}

#[cfg(unix)]
impl ServerProcess {
    pub(super) fn new(
        child: Child,
        stdout: &ChildStdout,
        stderr: &ChildStderr,
        patience: Duration,
    ) -> io::Result<Self> {
        use std::os::fd::AsFd;
        let outputs = [stdout.as_fd().try_clone_to_owned()?, stderr.as_fd().try_clone_to_owned()?];
        Ok(Self { child, outputs: outputs.map(Into::into), patience })
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()?.cast_signed())
    }

    /// A launcher such as `npx` can exit before the server that it started, which still holds the pipes.
    fn has_exited(&mut self) -> bool {
        use std::io::Read;
        // The pipes do not block, so an empty one gives an error until it is closed.
        let mut chunk = [0; 64 << 10];
        let closed = self.outputs.each_mut().map(|pipe| matches!(pipe.read(&mut chunk), Ok(0)));
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let lives = |id| matches!(waitid(WaitId::Pid(id), options), Ok(None));
        closed == [true; 2] && !self.id().is_some_and(lives)
    }

    fn terminate(&self) {
        self.id().into_iter().for_each(|group| _ = kill_process_group(group, Signal::TERM));
    }
}

#[cfg(unix)]
impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.id().into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}

#[cfg(not(unix))]
impl ServerProcess {
    pub(super) fn new(
        child: Child,
        _: &ChildStdout,
        _: &ChildStderr,
        patience: Duration,
    ) -> io::Result<Self> {
        Ok(Self { child, patience })
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Does nothing: there is no SIGTERM outside Unix.
    fn terminate(&self) {}
}
