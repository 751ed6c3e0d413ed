//! The agent that `lazaret test` runs: a component, or a plan or a prompt agent from a config.

use std::path::Path;

use anyhow::bail;
use lazaret::{Agent, Config, Runtime, Task, review};
use lazaret_core::capability::Capability;
use lazaret_core::listed;
use lazaret_toolchain::{Language, Purpose};

use super::case::{Case, Shared};
use super::test::Test;
use crate::config::DEFAULT_CONFIG;
use crate::run::agent_name;

const BACKTRACE_FRAMES: usize = 40;

pub(super) enum Subject {
    Component {
        agent: Agent,
        wanted: Vec<Capability>,
        frames: usize,
    },
    /// A config, and the agent for the cases that name none.
    Configured(Box<Config>, Option<String>),
}

impl Subject {
    pub(super) fn of(args: &Test, cases: &[Case]) -> anyhow::Result<Self> {
        let name = args.agent.as_deref().and_then(agent_name);
        let file = args.config.clone().unwrap_or_else(|| args.folder.join(DEFAULT_CONFIG));
        let has_only_a_config =
            args.agent.is_none() && file.exists() && Language::of(&args.folder).is_err();
        let names_an_agent =
            name.is_some() && file.exists() || cases.iter().any(|it| it.agent.is_some());
        if args.config.is_some() || names_an_agent || has_only_a_config {
            if name.is_none() && args.agent.is_some() {
                bail!("with a config, --agent takes the name of one of its agents");
            }
            return Ok(Self::Configured(Config::load(file)?.into(), name.map(str::to_owned)));
        }
        let agent = match &args.agent {
            Some(file) => Agent::load(file)?,
            None => super::built(&args.folder, Purpose::Testing)?,
        };
        let rights = super::inspected(&agent)?.capabilities.into_iter();
        // An agent with no manifest does not name its model slot, so use `default`.
        let wanted = rights
            .filter_map(|it| it.capability.replace("model:NAME", "model:default").parse().ok());
        // An interpreter prints the agent's backtrace itself. A Wasm backtrace would only add noise.
        let is_interpreted = Language::of(&args.folder).is_ok_and(|it| it != Language::Rust);
        let frames = if is_interpreted { 0 } else { BACKTRACE_FRAMES };
        Ok(Self::Component { wanted: wanted.collect(), agent, frames })
    }

    /// The runtime and the task for one case. `finish` makes the last changes to the config.
    pub(super) fn set_up(
        &self,
        case: &Case,
        (scratch, calls): (&Path, &Shared<Vec<serde_json::Value>>),
        finish: impl FnOnce(Config) -> Config,
    ) -> anyhow::Result<(Runtime, Task)> {
        match self {
            Self::Component { agent, wanted, frames } => {
                let config = case.config(wanted, scratch, calls)?.without_journal();
                Ok((Runtime::new(finish(config.for_author(*frames)))?, Task::new(agent.clone())))
            }
            Self::Configured(config, usual) => {
                let real = Runtime::new(Config::clone(config))?;
                let name =
                    case.agent.clone().or(usual.clone()).map_or_else(|| only_root(&real), Ok)?;
                // A child that the case does not script runs for real, with scripted models and tools.
                let is_real = |it: &Capability| {
                    it.name_of(lazaret_core::Kind::Agent).is_some_and(|child| !case.scripts(child))
                };
                let scope = real.inspect(&real.task(&name)?)?.tree.scope;
                let wanted = Vec::from_iter(scope.into_iter().filter(|it| !is_real(it)));
                let mut config = Config::clone(config)
                    .with_stand_ins(case.config(&wanted, scratch, calls)?)
                    // Quotas are counted in a journal, and each case starts them at zero.
                    .journal(scratch.join(".journal"));
                config.limits = case.limits.replacing(config.limits);
                let approves = case.approve;
                let config = config.on_approval(move |_| std::future::ready(approves));
                let runtime = Runtime::new(finish(config))?;
                Ok((runtime.clone(), runtime.task(&name)?))
            }
        }
    }
}

fn only_root(runtime: &Runtime) -> anyhow::Result<String> {
    match <[_; 1]>::try_from(review::survey(runtime)?.roots) {
        Ok([name]) => Ok(name),
        Err(all) => bail!(
            "say which agent to run, with `agent` in the case or with --agent; the config has {}",
            listed(all.iter().map(String::as_str))
        ),
    }
}
