//! Waits for the signals that ask the process to stop.

use std::io;

/// The exit status that a shell reports for a program ended by Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// Returns a function that waits for the next stop signal each time it is called.
#[cfg(unix)]
pub(crate) fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    use std::io::IsTerminal;

    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Handle SIGHUP only on a terminal, so that it stays ignored under `nohup`.
    let mut hang_up =
        io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hang_up.as_mut()?.recv().await } => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    Ok(async || drop(tokio::signal::ctrl_c().await))
}

pub(crate) fn first_stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signal = stop_signals()?;
    Ok(async move { signal().await })
}
