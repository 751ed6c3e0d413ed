//! Watches a mailbox, and runs its agent once on each new mail.
//!
//! `intake` fetches mail, `watcher` starts its runs, and `results` acts on how they end. A mail is entered in the
//! `ledger`, by the digest of its bytes, before its run starts. After a crash, the ledger and the journal
//! together say what is left to do.

mod cursor;
mod filing;
mod intake;
mod ledger;
mod results;
mod thread;
mod watcher;

use std::io;
use std::sync::Arc;

use lazaret::Report;
use tokio::task::JoinSet;

pub use self::intake::Intake;
use self::watcher::Watcher;
use crate::Service;

/// Receives each result. If it fails, the watcher stops, and the result is given again at the next start.
pub type Printer = Box<dyn FnMut(&[Arc<Report>]) -> io::Result<()> + Send>;

/// How one mailbox is watched.
pub struct Options {
    /// Whether to stop when no mail is left.
    pub once: bool,
    /// Where results go.
    pub print: Printer,
}

/// Why a watcher stopped.
#[derive(Debug)]
pub enum Ending {
    /// With `once`: no mail is left, other than this many whose runs are still to be tried again or resumed.
    Done(usize),
    /// With `once`: another process is watching the mailbox.
    Standby,
    /// A signal stopped it.
    Interrupted,
    /// This fault stopped it.
    Failed(anyhow::Error),
}

/// Watches until the first `signal`, and then drains the runs in progress. A second signal ends the drain.
pub async fn watch(
    service: Arc<Service>,
    intake: Intake,
    options: Options,
    mut signal: impl AsyncFnMut(),
) -> anyhow::Result<Ending> {
    service.sweep(true).await;
    let mut watching = tokio::spawn(Watcher::new(&service, intake, options).await?.run());
    let ending = tokio::select! {
        ending = &mut watching => Some(ending),
        never = service.keep_sweeping() => match never {},
        () = signal() => None,
    };
    service.drain(signal()).await;
    Ok(match ending {
        Some(ending) => ending?,
        None => watching.await?,
    })
}

/// Starts a watcher for each mailbox of a service. They end when it drains.
pub(crate) async fn spawn_all(
    service: &Arc<Service>,
    mailboxes: Vec<Intake>,
) -> anyhow::Result<JoinSet<Ending>> {
    let mut watchers = JoinSet::new();
    for intake in mailboxes {
        // The service logs each result, and its journal has the rest.
        let options = Options { once: false, print: Box::new(|_| Ok(())) };
        watchers.spawn(Watcher::new(service, intake, options).await?.run());
    }
    Ok(watchers)
}
