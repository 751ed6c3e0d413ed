//! The commands that continue a stopped run: `approvals`, `approve`, `deny`, `settle` and `resume`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use lazaret::journal::{CallId, Finding, Journal, Waiting};
use lazaret::{Report, RunId, Runtime};
use lazaret_service::Settings;
use lazaret_service::nats::NatsClient;
use serde::Deserialize;

use super::args::{Answer, ResumeArgs, Settle};
use super::show::print_result;
use crate::approve;
use crate::args::Grants;
use crate::config::config;
use crate::diagnostics::say;
use crate::output::{TreeNode, json_line, print, visible};
use crate::run::execute;
use crate::signals::{INTERRUPTED, first_stop_signal};
use lazaret_service::wording::time;

pub(super) fn approvals(journal: &Journal, is_json: bool) -> anyhow::Result<ExitCode> {
    let waiting = journal.approvals()?;
    print(|out| match waiting.as_slice() {
        all if is_json => all.iter().try_for_each(|call| json_line::write(out, call)),
        [] => writeln!(out, "No call waits for approval."),
        all => {
            all.iter().try_for_each(|call| writeln!(out, "{}", question(call)))?;
            writeln!(out, "Answer with `lazaret approve CALL` or `lazaret deny CALL`.")
        }
    })
}

fn question(waiting: &Waiting) -> TreeNode {
    let taint = waiting
        .tainted_by
        .iter()
        .map(|taint| format!("by {taint}, whose author may have chosen these arguments"));
    let lines =
        [("input", waiting.source.clone()), ("arguments", visible(&waiting.arguments.to_string()))]
            .into_iter()
            .chain(waiting.reasons.iter().map(|reason| ("note", reason.clone())))
            .chain(taint.map(|taint| ("tainted", taint)))
            .chain([("expires", time(waiting.expires_unix_ms))]);
    let below = lines.map(|(label, text)| TreeNode::line(label, &text)).collect();
    TreeNode::run(
        &waiting.call.to_string(),
        &format!(": `{}` would call `{}`", waiting.agent, waiting.tool),
        below,
    )
}

pub(super) fn answer(
    journal: &Journal,
    args: &Answer,
    is_approved: bool,
) -> anyhow::Result<ExitCode> {
    let call = match args.call.parse::<RunId>() {
        Ok(run) => only_call_of(journal, run)?,
        Err(_) => args.call.parse()?,
    };
    continue_run(journal, call.run(), &args.resume, async |runtime| {
        runtime.answer(call, is_approved).await
    })
}

fn only_call_of(journal: &Journal, run: RunId) -> anyhow::Result<CallId> {
    let mut waiting = journal.approvals()?;
    waiting.retain(|it| it.run == run || it.call.run() == run);
    match waiting.as_slice() {
        [only] => Ok(only.call),
        [] => bail!("no call of the run {run} waits for approval"),
        _ => bail!(
            "several calls of the run {run} wait, so name one; `lazaret approvals` lists them"
        ),
    }
}

pub(super) fn resume(journal: &Journal, run: RunId, args: &ResumeArgs) -> anyhow::Result<ExitCode> {
    match journal.result(run)? {
        Some(line) => {
            say("It had ended already, so nothing was run.");
            print_result(&line, args.json, Vec::new())
        }
        None => continue_run(journal, run, args, async |runtime| runtime.resume(run).await),
    }
}

/// Continues a run with its original flags and the current version of its config file.
fn continue_run(
    journal: &Journal,
    run: RunId,
    args: &ResumeArgs,
    work: impl AsyncFnOnce(&Runtime) -> Result<Report, lazaret::Error>,
) -> anyhow::Result<ExitCode> {
    let mut grants = Option::<Grants>::deserialize(journal.note(run)?)?.unwrap_or_default();
    grants.config = args.config.clone().or(grants.config);
    grants.policy.extend_from_slice(&args.policy);
    let config = config(&grants, approve::has_terminal())?.approver_name(approve::user());
    let shared =
        args.nats.as_ref().map(|urls| Settings::of(&config).map(|it| (urls, it))).transpose()?;
    let runtime = Runtime::new(config)?;
    let report = execute(&runtime, async {
        if let Some((urls, settings)) = shared {
            runtime.check_policies()?;
            NatsClient::connect(urls, &settings).await?.share_quotas_of(&runtime).await?;
        }
        tokio::select! {
            report = work(&runtime) => anyhow::Ok(Some(report?)),
            () = first_stop_signal()? => Ok(None),
        }
    })??;
    let Some(report) = report else {
        say("Interrupted. It can be resumed again.");
        return Ok(ExitCode::from(INTERRUPTED));
    };
    print_result(&report, args.json, Vec::new())
}

pub(super) fn settle(journal: &Journal, args: &Settle) -> anyhow::Result<ExitCode> {
    let result = args
        .result
        .as_deref()
        .map(lazaret_core::json::parse)
        .transpose()
        .context("--result is not JSON")?;
    let finding = if args.done { Finding::Done(result) } else { Finding::NotDone };
    let resumable = journal.settle_as(args.call, finding, Some(&approve::user()))?;
    print(|out| match resumable {
        Some(run) => writeln!(out, "Settled. Go on with `lazaret resume {run}`."),
        None => writeln!(
            out,
            "Settled in the audit. The journal has no record of the run, so it cannot be resumed."
        ),
    })
}
