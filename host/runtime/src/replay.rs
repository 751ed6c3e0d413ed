//! Replays a recorded tree: each sandbox runs again against its tape, the recorded replies of the host.
//!
//! A sandbox learns of the others only through those replies. So the order in which children ended and the
//! winner of a race are on its tape, and the tapes can be played one by one.

use std::collections::BTreeSet;

use lazaret_core::schema::{ClosedUpTo, Contract};
use lazaret_core::{Outcome, Rejection, excerpt, json};
use lazaret_journal::RecordedTree;
use lazaret_kernel::{
    Bytes, GuestExit, HANDLE_PREFIX, PlaybackResult, Tape, TapeStart, declared_failure,
    engine_version, refused_output,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Agent, Code, Error, Failure, RunId, Runtime, Schema, Sha, Status};

/// The result of a replay. It serialises as `lazaret replay --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// The result line, with the fuel that the replay measured. If the replay diverged from the recording,
    /// the line has the new outcome or the code `replay_diverged`.
    #[serde(flatten)]
    pub line: Value,
    /// The first difference in what a guest did, or else the first in fuel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// Set if the run was recorded on another version of the engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engines>,
    /// How many sandboxes were run.
    #[serde(skip)]
    pub sandboxes: usize,
}

/// The point at which a replay diverged from the recording.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The name of the run whose guest did something else.
    pub agent: String,
    /// How many of its calls to the host were the same before that.
    pub after_calls: u64,
    /// What the guest did in the recording, such as `{"call": …}`, `{"output": …}` or `{"fuel": …}`. This is
    /// untrusted text.
    pub recorded: Value,
    /// What the guest did in the replay.
    pub replayed: Value,
}

/// Two versions of the engine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Engines {
    /// The version that made the recording.
    pub recorded: String,
    /// The version that ran the replay.
    pub replayed: String,
}

impl Difference {
    /// Whether the guests behaved the same, and differed only in the fuel that they used.
    pub fn is_in_fuel_alone(&self) -> bool {
        self.recorded.get("fuel").is_some()
    }
}

impl Runtime {
    /// Runs a [recorded](crate::Task::record) tree again from the journal alone, with no side effects.
    ///
    /// If `build` is given, it replaces each component with the same name, or else the root's component. It
    /// must pass this runtime's signers, under the name of each agent that it stands in for.
    pub async fn replay(&self, run: RunId, build: Option<Agent>) -> Result<Replay, Error> {
        let RecordedTree { tree, concluded, tapes, components } =
            self.with_journal(move |journal| journal.recorded_tree(run)).await?;
        let replaced = build.as_ref().map(|build| replaced_by(build, tree, &tapes)).transpose()?;
        if let Some((build, replaced)) = build.as_ref().zip(replaced) {
            let history = self.with_journal(move |journal| journal.history(tree)).await?;
            for name in agents_with(&history, &replaced.to_string()) {
                self.config().check_component(build, name)?.map_err(Error::new)?;
            }
        }
        let recorded_fuel = concluded.line["spend"]["fuel"].as_u64().unwrap_or(0);
        let (mut on_tapes, mut measured) = (0_u64, 0_u64);
        let mut replay =
            Replay { line: concluded.line, difference: None, engine: None, sandboxes: tapes.len() };

        for (id, tape) in tapes {
            let TapeStart { name, engine, component, .. } = &tape.opening;
            let (name, fuel) = (name.clone(), tape.closing.fuel);
            if *engine != engine_version() {
                replay.engine =
                    Some(Engines { recorded: excerpt(engine), replayed: engine_version() });
            }
            let new = build.as_ref().filter(|_| replaced == Some(*component));
            let agent = new
                .or(components.get(component))
                .ok_or_else(|| Error::new("a component is missing"))?;
            let check = (id == tree).then(|| OutputCheck::of(&tape.opening, agent));
            let played = tape.play(self.engine(), agent).await?;
            (on_tapes, measured) =
                (on_tapes.saturating_add(fuel), measured.saturating_add(played.fuel));
            replay.add_playback(name, fuel, played, check);
        }
        // A resumed tree can have tapes that the resuming process never reached, so its totals may differ.
        if on_tapes != recorded_fuel && !concluded.was_resumed {
            replay.note_fuel("(the whole tree)".to_owned(), 0, recorded_fuel, measured);
        }
        let untaped = if concluded.was_resumed { recorded_fuel } else { on_tapes };
        replay.line["spend"]["fuel"] =
            untaped.saturating_add(measured).saturating_sub(on_tapes).into();
        Ok(replay)
    }
}

fn replaced_by(build: &Agent, tree: RunId, tapes: &[(RunId, Tape)]) -> Result<Sha, Error> {
    let same_name = tapes.iter().find(|(_, tape)| tape.opening.component_name == build.name());
    let chosen = same_name.or_else(|| tapes.iter().find(|(id, _)| *id == tree));
    chosen.map(|(_, tape)| tape.opening.component).ok_or_else(|| {
        Error::new(format_args!(
            "the run has no component named `{}`, and its root has none to replace",
            build.name()
        ))
    })
}

/// The names under which a component ran in a tree.
fn agents_with<'a>(run: &'a Value, digest: &str) -> BTreeSet<&'a str> {
    let own = run["agent"].as_str().filter(|_| run["component_sha256"] == digest);
    let children = run["children"].as_array().into_iter().flatten();
    children.flat_map(|child| agents_with(child, digest)).chain(own).collect()
}

impl Replay {
    fn add_playback(
        &mut self,
        agent: String,
        fuel: u64,
        played: PlaybackResult,
        check: Option<OutputCheck>,
    ) {
        if played.recorded == played.replayed {
            return self.note_fuel(agent, played.step, fuel, played.fuel);
        }
        if self.difference.as_ref().is_some_and(|first| !first.is_in_fuel_alone()) {
            return;
        }
        let outcome =
            check.and_then(|check| check.outcome(&played.replayed)).unwrap_or_else(|| {
                let message = format!(
                    "`{}` did not do what was recorded, so the replay could not go on",
                    excerpt(&agent)
                );
                Err(Failure::new(Code::ReplayDiverged, message))
            });
        self.set_outcome(&outcome);
        let [recorded, replayed] = [played.recorded, played.replayed].map(describe);
        self.difference = Some(Difference { agent, after_calls: played.step, recorded, replayed });
    }

    fn note_fuel(&mut self, agent: String, after_calls: u64, recorded: u64, replayed: u64) {
        if recorded != replayed {
            let [recorded, replayed] = [recorded, replayed].map(|fuel| json!({"fuel": fuel}));
            self.difference.get_or_insert(Difference { agent, after_calls, recorded, replayed });
        }
    }

    fn set_outcome(&mut self, outcome: &Outcome) {
        let Some(line) = self.line.as_object_mut() else { return };
        line.retain(|key, _| !["output", "error", "quotes"].contains(&key.as_str()));
        let (status, field, value, untrusted) = match outcome {
            Ok(answer) => (Status::Answered, "output", answer.output().clone(), answer.untrusted()),
            Err(failure) => (failure.code.status(), "error", json!(failure), &[][..]),
        };
        let fields = [("status", json!(status)), (field, value), ("untrusted", json!(untrusted))];
        line.extend(fields.map(|(key, value)| (key.to_owned(), value)));
    }
}

fn describe(ending: GuestExit) -> Value {
    match ending {
        GuestExit::Returned(output) => {
            json!({"output": json::parse(&output).unwrap_or(output.into())})
        }
        GuestExit::Failed(code) => json!({"error": code}),
        GuestExit::Crashed(how) => json!({"crash": how}),
        GuestExit::StoppedIn(asked, _) => json!({"call": asked}),
        GuestExit::Cut => json!({"cut": "by a deadline or a cancellation"}),
    }
}

/// What is needed to validate the root's output when a replay changes it.
struct OutputCheck {
    agent: Agent,
    schemas: Vec<Value>,
    documents: Vec<Value>,
}

impl OutputCheck {
    fn of(opening: &TapeStart, agent: &Agent) -> Self {
        let read = |(_, bytes): &(_, Bytes)| serde_json::from_slice(&bytes.0).unwrap_or_default();
        Self {
            agent: agent.clone(),
            schemas: opening.schemas.clone(),
            documents: opening.documents.iter().map(read).collect(),
        }
    }

    /// The outcome for the guest's new ending. `None` if only a live run could tell: the guest did not
    /// finish, or its output contains handles.
    fn outcome(self, ending: &GuestExit) -> Option<Outcome> {
        let text = match ending {
            GuestExit::Returned(text) if !text.contains(HANDLE_PREFIX) => text,
            GuestExit::Failed(code) => {
                return Some(Err(declared_failure(self.agent.manifest(), code.clone())));
            }
            _ => return None,
        };
        let own = self.agent.manifest().and_then(|manifest| manifest.output_schema.clone());
        let schemas: Option<_> =
            self.schemas.into_iter().map(|it| Schema::new(it).ok()).chain(own.map(Some)).collect();
        let contract = Contract::new(schemas?, ClosedUpTo::default()).ok()?;
        let accepted = json::parse(text)
            .map_err(Rejection::from)
            .and_then(|output| contract.accept(output, text.len(), || self.documents, &|| false));
        Some(accepted.map_err(refused_output))
    }
}
