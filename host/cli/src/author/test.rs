//! `lazaret test`.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use lazaret::{LogLine, Report, lock, text_file};
use lazaret_core::text::{Escaped, excerpt};
use serde_json::{Value, json};

use super::case::{Case, Cases, Json, Shared};
use super::differences::differences;
use super::subject::Subject;
use crate::output::{print, shown, spent};
use crate::run::execute;

/// The most log lines shown for a case. The latest are kept, since a crash message comes last.
const MAX_LINES: usize = 200;
const MAX_DIFFERENCES: usize = 20;

#[derive(Args)]
pub(crate) struct Test {
    /// The agent's folder
    #[arg(value_name = "DIR", default_value = ".")]
    pub(super) folder: PathBuf,
    /// Run only the cases whose names hold this text
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// Test this agent of the config, or this .wasm file. A built file does not show what it prints
    #[arg(long, value_name = "AGENT")]
    pub(super) agent: Option<PathBuf>,
    /// The config that has the plans and prompt agents [default: lazaret.toml in DIR]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
}

pub(super) fn test(args: &Test) -> anyhow::Result<ExitCode> {
    let file = args.folder.join("cases.toml");
    let Cases { case: mut cases, agent } = text_file::read_toml(&file)?;
    for case in cases.iter_mut().filter(|case| case.agent.is_none() && args.agent.is_none()) {
        case.agent.clone_from(&agent);
    }
    for (case, number) in cases.iter_mut().zip(1..).filter(|(case, _)| case.name.is_empty()) {
        case.name = format!("case {number}");
    }
    cases.retain(|case| case.name.contains(args.case.as_deref().unwrap_or_default()));
    ensure!(!cases.is_empty(), "{}: it has no such case", shown(&file));
    let place = |case: &Case| format!("{}: `{}`", shown(&file), excerpt(&case.name));
    // A build can take a minute, so check the cases for mistakes first.
    for case in &cases {
        case.expected().and_then(|_| case.documents(&args.folder)).with_context(|| place(case))?;
    }

    let subject = Subject::of(args, &cases)?;
    let mut passed = 0;
    for case in &cases {
        passed += usize::from(run_case(&subject, case, &args.folder).with_context(|| place(case))?);
    }
    print(|out| writeln!(out, "\n{passed} of {} passed", cases.len()))?;
    Ok(ExitCode::from(u8::from(passed < cases.len())))
}

/// Runs a case, prints how it went, and says whether it passed.
fn run_case(subject: &Subject, case: &Case, folder: &Path) -> anyhow::Result<bool> {
    let (scratch, calls, lines) =
        (tempfile::tempdir()?, Shared::default(), Shared::<VecDeque<_>>::default());
    let logged = lines.clone();
    let log = move |line: &LogLine<'_>| {
        let mut lines = lock(&logged);
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(line.text.to_owned());
    };
    let (runtime, mut task) =
        subject.set_up(case, (scratch.path(), &calls), |it| it.on_log(log))?;
    task = case.input.iter().fold(task, |task, Json(input)| task.input(input.clone()));
    task = case
        .schema
        .iter()
        .try_fold(task, |task, file| task.output_schema_file(folder.join(file)))?;
    let input = case.documents(folder)?;
    let report =
        execute(&runtime, async { anyhow::Ok(runtime.prepare(task).await?.run(input).await) })??;

    let faults = faults(case, &report, lock(&calls).clone().into(), scratch.path())?;
    print(|out| {
        let verdict = if faults.is_empty() {
            console::style("ok    ").green()
        } else {
            console::style("FAILED").red()
        };
        writeln!(out, "{verdict}  {}  ({})", Escaped(&case.name), spent(report.spend))?;
        faults.iter().take(MAX_DIFFERENCES).try_for_each(|fault| writeln!(out, "    {fault}"))?;
        lock(&lines).iter().try_for_each(|line| writeln!(out, "    | {line}"))
    })?;
    Ok(faults.is_empty())
}

fn faults(
    case: &Case,
    report: &Report,
    calls: Value,
    scratch: &Path,
) -> anyhow::Result<Vec<String>> {
    let mut found = match (case.expected()?, &report.outcome) {
        (Ok(expected), Ok(answer)) => differences("output", Some(&expected), Some(answer.output())),
        (Err(code), Err(failure)) if failure.code.as_str() == code => Vec::new(),
        (Ok(_), Err(failure)) => {
            vec![format!("expected an output, found {}", Escaped(&failure.to_string()))]
        }
        (Err(code), outcome) => {
            let found =
                outcome.as_ref().map_or_else(ToString::to_string, |it| it.output().to_string());
            vec![format!("expected the error `{}`, found {}", excerpt(code), excerpt(&found))]
        }
    };
    found.extend(
        case.calls
            .iter()
            .flat_map(|Json(expected)| differences("calls", Some(expected), Some(&calls))),
    );
    for (folder, files) in &case.written {
        for (path, text) in files {
            let written =
                std::fs::read_to_string(scratch.join(folder).join(path)).ok().map(Value::from);
            found.extend(differences(
                &format!("written/{folder}/{}", path.display()),
                Some(&json!(text)),
                written.as_ref(),
            ));
        }
    }
    Ok(found)
}
