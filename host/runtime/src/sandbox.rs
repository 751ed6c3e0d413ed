//! One run of one agent, in a store that is made for it and thrown away after.

use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure, Outcome};
use lazaret_core::schema::{self, Schema};
use tokio::time::Instant;
use wasmtime::component::{ComponentType, Lower, ResourceTable};
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::admission::Admitted;
use crate::funds::Tree;
use crate::gate::{self, Gate, Run};
use crate::{Agent, Limits, Runtime};

const MAX_HANDLES: usize = 1_000;

/// Wasmtime saves a running guest's fuel count only at a call or when it yields. This bounds what
/// a loop that is ended by its deadline can leave uncounted.
const FUEL_BETWEEN_SAVES: u64 = 10_000_000;

/// Output longer than this is checked off the executor, so that it holds up no other run.
const CHECKED_IN_PLACE: usize = 64 << 10;

/// A document as a guest is handed it.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct Handed<'a> {
    pub(crate) name: &'a str,
    pub(crate) bytes: &'a [u8],
}

/// An admitted agent, with what each of its runs is held to.
pub(crate) struct Sandbox {
    pub(crate) runtime: Runtime,
    pub(crate) admitted: Arc<Admitted>,
    pub(crate) limits: Limits,
    pub(crate) output_schemas: Arc<[Schema]>,
}

impl Sandbox {
    /// Runs the agent once and checks its output. The timeout counts from `started`.
    pub(crate) async fn run(
        &self,
        tree: &Arc<Tree>,
        started: Instant,
        input: &str,
        documents: &[Handed<'_>],
    ) -> Outcome {
        let deadline = started + self.limits.timeout.0;
        let engine = self.runtime.engine();
        let room =
            tokio::time::timeout_at(deadline, engine.room_for(self.admitted.pool_slots)).await;
        let room = room.ok().flatten().ok_or_else(|| self.too_late())?;

        let account = tree.open(&self.limits)?;
        let fuel = account.fuel_left();
        let run = Run {
            admitted: self.admitted.clone(),
            account,
            deadline,
            output_schemas: self.output_schemas.clone(),
            log_sink: self.runtime.config().log_sink.clone(),
            resources: ResourceTable::new(),
            last_failure: None,
        };
        let mut store = Store::new(&engine.wasm, Gate::new(run, self.limits.memory));
        // Dropping the call ends the guest wherever it is: computing, or waiting in the host.
        let returned =
            tokio::time::timeout_at(deadline, self.call(&mut store, fuel, input, documents)).await;

        let unspent = store.get_fuel().unwrap_or(0);
        let Run { account, last_failure, .. } = store.into_data().into_run();
        account.burn(fuel.saturating_sub(unspent));
        drop((account, room));

        match returned {
            Err(_) => Err(self.too_late()),
            Ok(Err(error)) => Err(self.why_stopped(&error)),
            Ok(Ok(Err(code))) => Err(returned_failure(&self.admitted.agent, code, last_failure)),
            Ok(Ok(Ok(output))) => self.check(output, deadline).await,
        }
    }

    async fn call(
        &self,
        store: &mut Store<Gate>,
        fuel: u64,
        input: &str,
        documents: &[Handed<'_>],
    ) -> wasmtime::Result<Result<String, String>> {
        // A start function runs during instantiation, so every limit is set first.
        store.set_fuel(fuel)?;
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_SAVES))?;
        store.limiter(|gate| &mut gate.memory);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store.set_max_component_handles(MAX_HANDLES);
        store.set_hostcall_fuel(
            self.limits.output_size.max(gate::largest_argument(&self.admitted.scope)).bytes(),
        );

        let instance = self.admitted.code.instantiate_async(&mut *store).await?;
        let run = instance.get_typed_func::<(&str, &[Handed<'_>]), (Result<String, String>,)>(
            &mut *store,
            self.admitted.run,
        );
        let run = run.map_err(|_| {
            Failure::new(
                Code::GuestFailed,
                "the agent's `run` does not have the type in the contract",
            )
        })?;
        Ok(run.call_async(store, (input, documents)).await?.0)
    }

    async fn check(&self, output: String, deadline: Instant) -> Outcome {
        if output.len() > self.limits.output_size.bytes() {
            return Err(self.too_much("the output is larger"));
        }
        let (is_short, schemas) = (output.len() <= CHECKED_IN_PLACE, self.output_schemas.clone());
        let check = move || schema::check(&output, &schemas, &|| Instant::now() >= deadline);
        let checked = match is_short {
            true => check(),
            false => tokio::task::spawn_blocking(check).await.map_err(|_| host_failed())?,
        };
        checked.map_err(|rejection| rejection.into_failure(Code::InvalidOutput, "the output"))
    }

    /// Wasmtime's messages can hold the guest's names and bytes, so none of them is passed on.
    fn why_stopped(&self, error: &wasmtime::Error) -> Failure {
        if let Some(failure) = error.downcast_ref::<Failure>() {
            return failure.clone();
        }
        let crashed = |how: &str| {
            Failure::new(Code::Trap, format!("the agent `{}` {how}", self.admitted.agent.name()))
        };
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => Failure::new(
                Code::OutOfFuel,
                format!("all {} units of fuel are used; raise it with --fuel", self.limits.fuel),
            ),
            Some(Trap::StackOverflow) => crashed("overflowed its stack"),
            Some(Trap::UnreachableCodeReached) => crashed("panicked or aborted"),
            Some(trap) => crashed(&format!("crashed ({trap})")),
            // Wasmtime keeps this error's type private.
            None if error.root_cause().to_string().starts_with("too much data is being copied") => {
                self.too_much("the agent handed over more at once")
            }
            None if error.is::<wasmtime::OutOfMemory>() => {
                Failure::new(Code::OutOfMemory, "the system is out of memory")
            }
            None => crashed("broke the rules of the component model"),
        }
    }

    fn too_much(&self, subject: &str) -> Failure {
        let key = if self.admitted.agent.is_reader() { "input_size" } else { "output_size" };
        let message = format!(
            "{subject} than the limit of {}; raise `{key}` under [limits]",
            self.limits.output_size
        );
        Failure::new(Code::LimitExceeded, message)
    }

    fn too_late(&self) -> Failure {
        Failure::new(
            Code::Deadline,
            format!("it did not finish within {}; raise it with --timeout", self.limits.timeout),
        )
    }
}

pub(crate) fn host_failed() -> Failure {
    Failure::new(Code::HostFailed, "Lazaret itself failed on this input; please report it")
}

/// An error value is the guest's text. It is only ever compared, and never shown.
fn returned_failure(agent: &Agent, code: String, told: Option<Failure>) -> Failure {
    if let Some(failure) = told.filter(|failure| failure.code.as_str() == code) {
        return failure;
    }
    if !agent.manifest().is_some_and(|manifest| manifest.failure_codes.contains(&code)) {
        return Failure::new(
            Code::GuestFailed,
            "the agent failed with an error that its manifest does not declare",
        );
    }
    let message = match code.as_str() {
        "empty" => "the file is empty",
        "unsupported" => "this kind of file cannot be read",
        "corrupt" => "the file is damaged",
        "encrypted" => "the file is encrypted",
        "needs_ocr" => "the file is a scan, with no text in it",
        "too_deep" => "the file is nested too deeply",
        "needs_one_document" => "the agent takes exactly one document",
        _ => "the agent failed with a code that its manifest declares",
    };
    Failure::new(Code::Declared(code), message)
}
