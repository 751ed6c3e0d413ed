//! `lazaret replay`.

use std::process::ExitCode;

use lazaret::journal::{Difference, Replay};
use lazaret::{Agent, Config, Runtime};
use lazaret_core::text::{Escaped, counted};

use super::args;
use super::show::print_result;
use crate::diagnostics::say;
use crate::output::TreeNode;
use crate::run::execute;

pub(super) fn replay(args: &args::Replay) -> anyhow::Result<ExitCode> {
    let (runtime, build) =
        (Runtime::new(Config::default())?, args.with.as_ref().map(Agent::load).transpose()?);
    let replay = execute(&runtime, runtime.replay(args.run, build))??;
    if let Some(engines) = &replay.engine {
        let (recorded, replayed) = (Escaped(&engines.recorded), &engines.replayed);
        say(format_args!(
            "warning: it was recorded on {recorded}, and this is {replayed}, which may count fuel differently"
        ));
    }
    let code = print_result(&replay, args.json, vec![verdict(&replay)])?;
    // A new build is expected to use a different amount of fuel.
    let is_expected = |it: &Difference| args.with.is_some() && it.is_in_fuel_alone();
    Ok(if replay.difference.as_ref().is_none_or(is_expected) { code } else { ExitCode::FAILURE })
}

fn verdict(replay: &Replay) -> TreeNode {
    let Some(Difference { agent, after_calls, recorded, replayed, .. }) = &replay.difference else {
        let guests = counted(replay.sandboxes as u64, "guest");
        return TreeNode::line(
            "replayed",
            &format!("{guests}, with the same calls, output and fuel"),
        );
    };
    let below = vec![
        TreeNode::line("recorded", &recorded.to_string()),
        TreeNode::line("replayed", &replayed.to_string()),
    ];
    TreeNode {
        below,
        ..TreeNode::line(
            "differs",
            &format!("in `{agent}`, after {}", counted(*after_calls, "call")),
        )
    }
}
