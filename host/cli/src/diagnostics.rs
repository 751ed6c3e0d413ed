//! Everything that goes to standard error: the progress bar, warnings, logs and spans.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::ProgressBar;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// Hidden until a batch starts on a terminal. Whatever else is printed has to step around it.
pub(crate) static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Prints a line. If standard error is closed there is nobody left to tell.
pub(crate) fn say(line: impl Display) {
    _ = Stderr.write_all(format!("{line}\n").as_bytes());
}

/// Shows warnings, or spans down to the level in `LAZARET_LOG`.
pub(crate) fn install() -> anyhow::Result<()> {
    let level = std::env::var("LAZARET_LOG").ok().filter(|level| !level.is_empty());
    let level: Option<LevelFilter> =
        level.map(|level| level.parse()).transpose().context("LAZARET_LOG")?;
    let format = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
    let format = match level {
        Some(_) => format.with_span_events(FmtSpan::CLOSE).boxed(),
        None => format.without_time().boxed(),
    };
    // Libraries underneath may trace headers and bodies, so only Lazaret's own events pass.
    let ours = Targets::new().with_target("lazaret", level.unwrap_or(LevelFilter::WARN));
    Ok(tracing_subscriber::registry().with(format).with(ours).try_init()?)
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PROGRESS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
