//! `lazaret eval`: runs an agent on labelled inputs with its writes withheld, and scores its answers.
//!
//! `table` reads the file of labels, `labels` makes checks of its cells, and `cases` pairs those with the
//! inputs. `score` and `comparison` count, and `text` and `page` present the counts.

mod cases;
mod cell;
mod comparison;
mod labels;
mod page;
mod score;
mod statistics;
mod table;
mod text;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use lazaret::{Input, Job, Runtime, Task, Usd};
use lazaret_core::schema::Shape;
use lazaret_core::text::Escaped;
use serde::Serialize;

use self::cases::Cases;
use self::comparison::Comparison;
use self::labels::Labels;
use self::score::Score;
use crate::args::{Grants, RunArgs, STDIN};
use crate::batch::{READ_AHEAD, default_jobs, inputs, is_same_file};
use crate::config::{config, config_file};
use crate::diagnostics::{self, PROGRESS, say};
use crate::output::{Format, Totals, json_line, print, shown, trace, write_whole};
use crate::resume::{self, ResultFile};
use crate::run::{check_paths, execute, task};
use crate::signals::{INTERRUPTED, first_stop_signal};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lazaret eval triage inbox/ --expected labels.csv\n  \
    lazaret eval desk inbox/ --expected labels.xlsx --config new.toml --against old.toml\n\n\
    Exit status: 0 scored, 1 below --min or stopped by an outage, 2 usage or configuration error.")]
pub(crate) struct EvalArgs {
    /// The labels: CSV, XLSX or JSON lines, with a `source` column and one for each field to check
    #[arg(long, value_name = "FILE", help_heading = "Evaluation")]
    expected: PathBuf,
    /// Exit with 1 if a smaller share of all the labelled values is right, such as 0.9
    #[arg(long, value_name = "SHARE", value_parser = share, help_heading = "Evaluation")]
    min: Option<f64>,
    /// Run this other config on the same cases, and say what is fixed and what is broken compared with it
    #[arg(long, value_name = "OTHER.toml", help_heading = "Evaluation")]
    against: Option<PathBuf>,
    /// Also write one page with charts
    #[arg(long, value_name = "FILE", help_heading = "Evaluation")]
    html: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

/// All that is printed. It serialises as the output of `--json`.
#[derive(Serialize)]
struct Evaluation {
    agent: String,
    #[serde(flatten)]
    score: Score,
    labels_without_file: Vec<String>,
    files_without_label: Vec<String>,
    unknown_columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<Comparison>,
}

/// One config, ready to run.
struct Side {
    name: String,
    runtime: Runtime,
    task: Task,
}

fn share(text: &str) -> anyhow::Result<f64> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .context("write a share from 0 to 1, such as 0.9")
}

pub(crate) fn run(
    EvalArgs { expected, min, against, html, run: mut args }: EvalArgs,
) -> anyhow::Result<ExitCode> {
    check_flags(&args)?;
    html.iter().try_for_each(|file| {
        check_page(file, args.out.as_deref()).with_context(|| format!("--html {}", shown(file)))
    })?;
    if against.is_some() {
        // The limit is for the whole command, and neither config may use up the other's part.
        args.total_cost = args.total_cost.map(|total| Usd(total.0 / 2));
    }
    let own = Side::new(config_file(args.grants.config.as_deref()), &args)?;
    let other = against.map(|file| Side::new(Some(file), &args)).transpose()?;
    Format::choose(&args, &own.task)?;
    args.out.as_deref().map(|out| resume::check(out, false)).transpose()?;

    let outline = own.runtime.outline(&own.task)?;
    let is_a_tool = |name: &str| {
        outline.is_allowed(&format!("tool:{name}"))
            || name.starts_with("files:") && outline.is_allowed(name)
    };
    let labels = table::read(&expected)
        .and_then(|table| Labels::new(table, Shape::of(own.task.schema()), &is_a_tool));
    let Labels { labels, unknown_columns, is_a_result_file } =
        labels.with_context(|| shown(&expected))?;
    let is_an_input =
        |input: &Input| input.path().is_none_or(|path| !is_same_file(path, &expected));
    let listed = inputs(outline.input_size(), args.splitting(), &args).filter(is_an_input);
    let cases = Arc::new(Cases::new(
        labels,
        listed.map(|it| it.source().to_owned()),
        &args,
        is_a_result_file,
    )?);

    let scoring = execute(&own.runtime, async {
        // Both are prepared first, so that a fault in the second config costs no money.
        let job = own.runtime.prepare(own.task.clone()).await?;
        let other_job = match &other {
            Some(other) => Some(other.runtime.prepare(other.task.clone()).await?),
            None => None,
        };
        let score = own.score(job, &cases, &args, args.out.as_deref()).await?;
        anyhow::Ok(match (score, other.as_ref().zip(other_job)) {
            (Ok(score), Some((other, job))) => {
                other.score(job, &cases, &args, None).await?.map(|other| (score, Some(other)))
            }
            (score, _) => score.map(|score| (score, None)),
        })
    });
    other.iter().for_each(|other| other.runtime.flush_journal());
    let (score, other_score) = match scoring?? {
        Ok(scores) => scores,
        Err(status) => return Ok(status),
    };
    let evaluation = Evaluation {
        agent: outline.name().to_owned(),
        labels_without_file: [&cases.labels_without_file[..], &score.labels_without_attachment]
            .concat(),
        files_without_label: [&cases.files_without_label[..], &score.attachments_without_label]
            .concat(),
        against: other_score.map(|other| Comparison::new(&score, other)),
        unknown_columns,
        score,
    };
    evaluation.left_out().for_each(|line| tracing::warn!("{line}"));
    print(|out| {
        if args.json { json_line::write(out, &evaluation) } else { text::write(out, &evaluation) }
    })?;
    html.map(|file| write_whole(&file, page::Page(&evaluation).to_string())).transpose()?;
    let Some(min) = min.filter(|min| evaluation.score.all.accuracy < *min) else {
        return Ok(ExitCode::SUCCESS);
    };
    say(format_args!(
        "Only {} of the {} labelled values are right, which is below --min {min}.",
        evaluation.score.all.right,
        evaluation.score.all.count()
    ));
    Ok(ExitCode::FAILURE)
}

fn check_flags(args: &RunArgs) -> anyhow::Result<()> {
    ensure!(
        args.nats.is_none(),
        "an evaluation cannot use --nats, since a worker would make the writes"
    );
    ensure!(!args.resumes(), "an evaluation runs every case afresh, so it cannot resume");
    ensure!(args.save_plan.is_none(), "--save-plan is for `lazaret run`");
    let has_files = !args.paths.is_empty() && args.paths.iter().all(|it| it.as_os_str() != STDIN);
    ensure!(has_files, "an evaluation needs files or folders, whose names are in its labels");
    check_paths(args)
}

/// Checks `--html` before any run, so that a wrong path neither overwrites the labels nor wastes money.
fn check_page(file: &Path, out: Option<&Path>) -> anyhow::Result<()> {
    let whole = std::path::absolute(file)?;
    ensure!(
        whole.parent().is_some_and(Path::is_dir) && !whole.is_dir(),
        "no file can be made there"
    );
    ensure!(
        out.is_none_or(|out| std::path::absolute(out).is_ok_and(|it| it != whole)),
        "that is the --out file"
    );
    let before = if whole.is_file() { std::fs::read(&whole)? } else { Vec::new() };
    ensure!(
        before.is_empty() || before.starts_with(b"<!DOCTYPE html>"),
        "that file exists, and is not a page"
    );
    Ok(())
}

impl Side {
    fn new(file: Option<PathBuf>, args: &RunArgs) -> anyhow::Result<Self> {
        let grants = Grants { config: file, ..args.grants.clone() };
        let mut config = config(&grants, false)?.sandboxes(args.jobs.map_or(0, NonZeroUsize::get));
        if args.trace {
            config = config.keep_transcripts();
        }
        let runtime =
            Runtime::new(if args.no_journal { config.without_journal() } else { config })?;
        let task = task(&runtime, args)?.noting(grants.to_stored_flags()?).for_evaluation();
        Ok(Self {
            name: grants.config.as_deref().map_or("no config".to_owned(), shown),
            runtime,
            task,
        })
    }

    /// Gives the exit status if the cases were not all run, since a score of some of them would mislead.
    async fn score(
        &self,
        job: Job,
        cases: &Arc<Cases>,
        args: &RunArgs,
        out: Option<&Path>,
    ) -> anyhow::Result<Result<Score, ExitCode>> {
        let mut file = out
            .map(|out| ResultFile::open(out, &self.runtime, &self.task, args))
            .transpose()?
            .map(|it| it.0);
        let (started, labelled) = (Instant::now(), cases.clone());
        let chosen = inputs(job.input_size(), args.splitting(), args)
            .filter(move |it| labelled.has(it.source()));
        let at_once = args.jobs.unwrap_or_else(|| default_jobs(job.calls_a_model()));
        let (mut reports, mut totals) =
            (job.run_until_stopped(chosen, at_once, READ_AHEAD), Totals::after(0, 0));
        let (mut score, mut stop) = (Score::new(&self.name), std::pin::pin!(first_stop_signal()?));
        diagnostics::show_progress(0, Some(0..cases.count()));
        let status = loop {
            let report = tokio::select! {
                () = &mut stop => break Some(ExitCode::from(INTERRUPTED)),
                report = reports.next() => report,
            };
            let Some(report) = report else {
                break reports.stopped_by().map(|_| ExitCode::FAILURE);
            };
            if args.trace {
                say(format_args!("{:#}", trace(&report)));
            }
            file.iter_mut().try_for_each(|file| file.write(&report, &mut totals))?;
            score.add(&report, cases);
            PROGRESS.inc(1);
        };
        PROGRESS.finish_and_clear();
        file.map(ResultFile::close).transpose()?;
        if let Some(cause) = reports.stopped_by() {
            say(format_args!(
                "error: the evaluation was stopped, and has no score: {}",
                Escaped(cause)
            ));
        }
        Ok(status.map_or_else(|| Ok(score.finish(started.elapsed())), Err))
    }
}

impl Evaluation {
    /// A line for each kind of thing that the score does not cover.
    fn left_out(&self) -> impl Iterator<Item = String> {
        let kinds = [
            (
                "these columns are not fields of the output, and are not checked",
                &self.unknown_columns,
            ),
            ("these labels have no file", &self.labels_without_file),
            ("these files have no label, and are not scored", &self.files_without_label),
        ];
        let line = |(words, names): (&str, &Vec<String>)| {
            let more = names
                .len()
                .checked_sub(20)
                .filter(|it| *it > 0)
                .map(|count| format!(", and {count} more, which --json lists"));
            let names =
                Vec::from_iter(names.iter().take(20).map(|name| format!("`{}`", Escaped(name))));
            format!("{words}: {}{}", names.join(", "), more.unwrap_or_default())
        };
        kinds.into_iter().filter(|(_, names)| !names.is_empty()).map(line)
    }
}
