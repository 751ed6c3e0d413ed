//! Records a live sandbox's tape. After a resume, also checks that the guest repeats its recorded calls.

use std::sync::Arc;

use lazaret_core::{Code, Failure, Provenance, listed};
use lazaret_engine::Sha;
use serde_json::Value;

use super::engine_version;
use crate::report::RunId;
use crate::run::Run;
use crate::sandbox::{GuestDocument, Sandbox};
use crate::store::{Bytes, Exchange, GuestCall, GuestExit, TapeEnd, TapeStart, Wire};

/// Functions whose replies vary with time, chance or the config. A resumed guest gets the recorded replies.
const AS_RECORDED: [&str; 7] = [
    "clock/now",
    "random/bytes",
    "tools/offers",
    "files/folders",
    "children/offers",
    "children/branches",
    "children/speculate",
];

pub(crate) struct Recorder {
    run: Arc<Run>,
    tape: RunId,
    exchanges: u64,
    /// The import call in progress.
    asked: Option<GuestCall>,
    debit: u64,
    burnt: u64,
    /// The guest's fuel when the host last returned control to it.
    fuel: u64,
    /// The run's provenance as last written to the tape.
    provenance: Provenance,
}

impl Recorder {
    /// Starts a tape for a guest that is about to run with `fuel`. Returns `None` if the tree is
    /// not recorded.
    pub(crate) fn begin(
        run: &Arc<Run>,
        sandbox: &Sandbox,
        (input, documents): (&str, &[GuestDocument<'_>]),
        fuel: u64,
    ) -> Option<Box<Self>> {
        let (recording, grant, agent) = (run.recording()?, &run.grant, &sandbox.agent);
        let tape = if grant.definition.is_reader() {
            run.id.variant(recording.next_reader())
        } else {
            run.id
        };
        let schemas = grant.output.contract.schemas();
        let own = usize::from(agent.manifest().is_some_and(|it| it.output_schema.is_some()));
        // Restore the recorded taint and labels, even if the config now trusts those sources.
        if let Some(earlier) = recording.history.rows.openings.get(&(tape, 0)) {
            run.mark_read(&earlier.provenance);
        }
        let provenance = run.provenance();
        let opening = || TapeStart {
            engine: engine_version(),
            name: run.name().to_owned(),
            component: Sha(agent.digest()),
            component_name: agent.name().to_owned(),
            imports: agent.imports().map(str::to_owned).collect(),
            input: input.to_owned(),
            documents: documents
                .iter()
                .map(|it| (it.name.to_owned(), Bytes(it.bytes.to_vec())))
                .collect(),
            schemas: schemas
                .iter()
                .rev()
                .skip(own)
                .map(|schema| schema.as_json().clone())
                .collect(),
            fuel,
            memory: grant.limits.memory.0,
            largest_argument: sandbox.most_in_one_call(run).0,
            provenance: provenance.clone(),
        };
        run.append(|page| page.with_component(agent).put_row(tape, 0, opening));
        Some(Box::new(Self {
            run: run.clone(),
            tape,
            exchanges: 0,
            asked: None,
            debit: 0,
            burnt: 0,
            fuel,
            provenance,
        }))
    }

    /// Returns the recorded start of a run that made calls before a resume. Fails if its component
    /// changed or lost an import.
    pub(crate) fn recalled_start<'a>(
        run: &'a Arc<Run>,
        sandbox: &Sandbox,
    ) -> Result<Option<&'a TapeStart>, Failure> {
        let history = run
            .history()
            .map(|history| &history.rows)
            .filter(|it| it.exchanges.contains_key(&(run.id, 0)));
        let Some(opening) = history.and_then(|history| history.openings.get(&(run.id, 0))) else {
            return Ok(None);
        };
        let agent = &sandbox.agent;
        let lost = Vec::from_iter(
            opening
                .imports
                .iter()
                .map(String::as_str)
                .filter(|it| !agent.imports().any(|own| own == *it)),
        );
        match () {
            // A built-in agent may change in an upgrade, provided that it still makes the same calls.
            () if !agent.is_builtin() && opening.component.0 != agent.digest() => {
                Err(run.diverge("is another component now"))
            }
            () if lost.is_empty() => Ok(Some(opening)),
            () => {
                let message = format!("its scope no longer lets it import {}", listed(lost));
                Err(Failure::new(Code::PermissionDenied, message))
            }
        }
    }

    pub(crate) fn enter(
        &mut self,
        function: &str,
        arguments: &impl Wire,
        fuel: u64,
    ) -> Result<(), Failure> {
        self.burnt += self.fuel.saturating_sub(fuel);
        self.asked = Some(GuestCall::new(function, arguments));
        match self.recalled() {
            Some(earlier) if Some(&earlier.asked) != self.asked.as_ref() => {
                Err(self.run.diverge("makes another call than it did"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn charge(&mut self, units: u64) {
        self.debit += units;
    }

    /// The reply that the current call got before the resume.
    pub(crate) fn recalled_reply(&self) -> Option<&Value> {
        self.recalled().map(|earlier| &earlier.reply)
    }

    pub(crate) fn leave<R: Wire>(
        &mut self,
        function: &str,
        mut reply: R,
        fuel: u64,
    ) -> Result<R, Failure> {
        // Do not record a reply once the run has stopped: the stop may have caused it, and a resume
        // would replay it.
        self.run.check_running_in_time()?;
        let mut json = reply.to_json();
        if let Some(earlier) = self.recalled_reply().filter(|earlier| **earlier != json) {
            let same = R::from_json(earlier).filter(|_| AS_RECORDED.contains(&function));
            reply = same.ok_or_else(|| self.run.diverge("is given another reply than it was"))?;
            json = earlier.clone();
        }
        if let Some(earlier) = self.recalled().and_then(|earlier| earlier.provenance.as_ref()) {
            self.run.mark_read(earlier);
        }
        let provenance = Some(self.run.provenance()).filter(|now| *now != self.provenance);
        provenance.iter().for_each(|now| self.provenance.clone_from(now));
        if let Some(asked) = self.asked.take() {
            let debit = std::mem::take(&mut self.debit);
            self.run.append(|page| {
                page.put_row(self.tape, self.exchanges, || Exchange {
                    asked,
                    reply: json,
                    debit,
                    fuel,
                    provenance,
                })
            });
            (self.exchanges, self.burnt, self.fuel) =
                (self.exchanges + 1, self.burnt + debit, fuel);
        }
        self.run.state().exchanges = self.exchanges;
        Ok(reply)
    }

    /// Closes the tape. `returned` is `None` if the guest was interrupted, as by a deadline or a
    /// cancellation.
    pub(crate) fn end(
        self,
        returned: Option<&wasmtime::Result<Result<String, String>>>,
        fuel: u64,
    ) {
        let (ending, last) = match self.asked {
            Some(asked) => (GuestExit::StoppedIn(asked, self.debit), self.debit),
            None => {
                (returned.map_or(GuestExit::Cut, GuestExit::of), self.fuel.saturating_sub(fuel))
            }
        };
        let closing = TapeEnd { exchanges: self.exchanges, ending, fuel: self.burnt + last };
        self.run.append(|page| page.put_row(self.tape, 0, || closing));
    }

    /// The recorded exchange for the current call. Readers have no side effects, so they rerun without one.
    fn recalled(&self) -> Option<&Exchange> {
        self.run
            .history()
            .filter(|_| self.tape == self.run.id)?
            .rows
            .exchanges
            .get(&(self.tape, self.exchanges))
    }
}
