//! `lazaret watch`: runs a mailbox's agent on each new mail, and prints its result.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use lazaret::{Report, Runtime};
use lazaret_core::text::{Escaped, counted};
use lazaret_service::watch::{Ending, Intake, Options, watch};
use lazaret_service::{Front, Service, Settings, Setup};

use crate::args::Grants;
use crate::config::{config, config_file};
use crate::diagnostics::say;
use crate::journal::parse_time;
use crate::output::{Format, Output};
use crate::run::execute;
use crate::serve::raise_the_limit_on_files;
use crate::signals::{INTERRUPTED, stop_signals};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  lazaret watch support --once --since 2d\n\n\
    Exit status with --once: 0 every mail was answered, 1 some were not, 2 usage or configuration error.")]
pub(crate) struct WatchArgs {
    /// The NAME of a [mailboxes.NAME] in the config
    mailbox: String,
    /// Stop when no mail is left
    #[arg(long)]
    once: bool,
    /// Also take the mail that arrived since then, such as 2026-03-01 or 2d. No mail is handled twice
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// The most mails at once [default: `running` under [serve]]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print JSON lines, even on a terminal
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    grants: Grants,
}

pub(crate) fn run(mut args: WatchArgs) -> anyhow::Result<ExitCode> {
    args.grants.config = config_file(args.grants.config.as_deref());
    // Nobody is asked at the terminal: a call that needs approval waits in the journal.
    let config = config(&args.grants, false)?;
    let settings = Settings::of(&config)?.with_running(args.jobs);
    let runtime = Runtime::new(config.sandboxes(settings.running()))?;
    raise_the_limit_on_files();

    let (mut output, has_unanswered) =
        (Output::to_stdout(Format::for_stdout(args.json)), Arc::new(AtomicBool::new(false)));
    let unanswered = has_unanswered.clone();
    let print = Box::new(move |reports: &[Arc<Report>]| {
        unanswered
            .fetch_or(reports.iter().any(|report| report.outcome.is_err()), Ordering::Relaxed);
        reports.iter().try_for_each(|report| output.write(report))?;
        output.flush()
    });
    let ending = execute(&runtime, async {
        let intake = Intake::open(&runtime, &args.mailbox, args.since, true).await?;
        let (note, model) = (args.grants.to_stored_flags()?, args.grants.model.clone());
        let front = Front::Mailbox(args.mailbox.clone());
        let service = Service::new(Setup {
            runtime: runtime.clone(),
            settings,
            model,
            note,
            link: None,
            front,
        })
        .await?;
        let signals = stop_signals()?;
        if !args.once {
            say(format_args!("Watching `{}`. Stop with Ctrl-C.", args.mailbox));
        }
        watch(service, intake, Options { once: args.once, print }, signals).await
    })??;
    Ok(match ending {
        Ending::Done(0) if !has_unanswered.load(Ordering::Relaxed) => ExitCode::SUCCESS,
        Ending::Done(0) => ExitCode::FAILURE,
        Ending::Done(left) => {
            say(format_args!(
                "This leaves {} for the next start to go on with.",
                counted(left as u64, "mail")
            ));
            ExitCode::FAILURE
        }
        Ending::Standby => {
            say(format_args!(
                "Another process is watching `{}`, and handles its mail.",
                args.mailbox
            ));
            ExitCode::SUCCESS
        }
        Ending::Interrupted if args.once => ExitCode::from(INTERRUPTED),
        Ending::Interrupted => ExitCode::SUCCESS,
        Ending::Failed(error) => {
            say(format_args!("error: the watcher stopped: {}", Escaped(&format!("{error:#}"))));
            ExitCode::FAILURE
        }
    })
}
