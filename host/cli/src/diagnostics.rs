//! Everything that goes to standard error: the progress bar, warnings, logs and spans.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// The progress bar, hidden until a batch starts on a terminal. Other output must suspend it while printing.
pub(crate) static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Prints a line to standard error. A failure is ignored, since there is nowhere to report it.
pub(crate) fn say(line: impl Display) {
    _ = Stderr.write_all(format!("{line}\n").as_bytes());
}

/// Shows the bar if there is a terminal. `all` is counted in the background to get the total, if given.
pub(crate) fn show_progress(done: u64, all: Option<impl Iterator + Send + 'static>) {
    let template = if all.is_some() {
        "{bar:30} {human_pos} of {human_len}, {eta} left"
    } else {
        "{spinner} {human_pos} done"
    };
    if let Some(style) =
        ProgressStyle::with_template(template).ok().filter(|_| io::stderr().is_terminal())
    {
        PROGRESS.set_style(style);
        PROGRESS.set_position(done);
        std::thread::spawn(move || {
            all.into_iter().for_each(|all| PROGRESS.set_length(all.count() as u64));
            PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
            PROGRESS.enable_steady_tick(Duration::from_millis(250));
        });
    }
}

/// Takes the bar off the screen while a person reads and types.
pub(crate) fn without_progress<T>(interact: impl FnOnce() -> T) -> T {
    let was_shown = !PROGRESS.is_hidden();
    PROGRESS.set_draw_target(ProgressDrawTarget::hidden());
    let result = interact();
    if was_shown {
        PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
    }
    result
}

/// Sets up logging: warnings by default, or the level in `LAZARET_LOG`. A service logs as JSON, and
/// by default logs its runs too.
pub(crate) fn install(is_service: bool) -> anyhow::Result<()> {
    let level = std::env::var("LAZARET_LOG").ok().filter(|level| !level.is_empty());
    let level: Option<LevelFilter> =
        level.map(|level| level.parse()).transpose().context("LAZARET_LOG")?;
    let format = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
    let format = match level {
        _ if is_service => format.json().flatten_event(true).with_span_list(false).boxed(),
        Some(_) => format.with_span_events(FmtSpan::CLOSE).boxed(),
        None => format.without_time().boxed(),
    };
    // Dependencies may log headers and bodies, so only Lazaret's own events are shown.
    let ours = Targets::new().with_target("lazaret", level.unwrap_or(LevelFilter::WARN));
    let usual = if is_service { LevelFilter::INFO } else { LevelFilter::WARN };
    let ours = ours.with_target("lazaret_service", level.unwrap_or(usual));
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
