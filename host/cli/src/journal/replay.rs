//! `lazaret replay`.

use std::path::Path;
use std::process::ExitCode;

use lazaret::journal::{Difference, Replay};
use lazaret::{Agent, Config, Runtime};
use lazaret_core::text::{Escaped, counted};
use serde::Deserialize;

use super::args;
use super::show::print_result;
use crate::args::Grants;
use crate::config::config_file;
use crate::diagnostics::say;
use crate::output::TreeNode;
use crate::run::execute;

pub(super) fn replay(args: &args::Replay) -> anyhow::Result<ExitCode> {
    let build = args.with.as_ref().map(Agent::load).transpose()?;
    let config = args.with.as_ref().map(|file| signers_for(args, file)).transpose()?;
    let runtime = Runtime::new(config.unwrap_or_default())?;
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

/// A config with only the signers and the policies that a new build is held to.
fn signers_for(args: &args::Replay, build: &Path) -> anyhow::Result<Config> {
    let had = Option::<Grants>::deserialize(super::open()?.note(args.run)?)?.unwrap_or_default();
    let named = args.config.as_deref().or(had.config.as_deref().filter(|file| file.exists()));
    let config = match config_file(named) {
        Some(file) => Config::load_signers(&file, build)?.0,
        None if had.config.is_some() => {
            say(
                "warning: the run's config is gone, so no signer is checked; name one with --config",
            );
            Config::default()
        }
        None => Config::default(),
    };
    Ok(config.with_policies(&had.policy).with_policies(&args.policy))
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
