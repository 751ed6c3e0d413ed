//! Being told to stop.

use std::io;

/// What a shell reports for a program that Ctrl-C ended.
pub(crate) const INTERRUPTED: u8 = 130;

/// Each call waits for one more signal.
#[cfg(unix)]
pub(crate) fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    use std::io::IsTerminal;

    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Under `nohup` there is no terminal, and a hang-up is to be ignored.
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

pub(crate) fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    let mut signal = stop_signals()?;
    Ok(async move { signal().await })
}
