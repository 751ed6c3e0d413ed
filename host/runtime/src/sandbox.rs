//! One run of one agent, in a store that is made for it and thrown away after.

use std::sync::Arc;

use lazaret_core::ledger::Budget;
use lazaret_core::outcome::{Answer, Code, Failure, Outcome};
use lazaret_core::schema::{self, Rejection, Schema};
use tokio::time::Instant;
use wasmtime::component::{ComponentType, Lower, ResourceTable};
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::admission::Admitted;
use crate::funds::Account;
use crate::gate::{self, Gate, Run, Tray};
use crate::tree::{Share, Tree};
use crate::{Agent, Limits, Runtime};

const MAX_HANDLES: usize = 1_000;

/// Wasmtime saves a running guest's fuel count only at a call or when it yields. This bounds what
/// a loop that is ended by its deadline can leave uncounted.
const FUEL_BETWEEN_SAVES: u64 = 10_000_000;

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
    /// Runs the agent once and checks its output. What it hands back through `parts` lands in `tray`.
    pub(crate) async fn run(
        &self,
        tree: &Arc<Tree>,
        share: Share,
        input: &str,
        documents: &[Handed<'_>],
        tray: &mut Tray,
    ) -> Outcome {
        let deadline = tree.instant(share.until.min(self.limits.timeout.0));
        let engine = self.runtime.engine();
        let room =
            tokio::time::timeout_at(deadline, engine.room_for(self.admitted.pool_slots)).await;
        let room = room.ok().flatten().ok_or_else(|| self.too_late())?;

        let account = Account::open(
            tree,
            Budget { fuel: share.fuel(tree).min(self.limits.fuel.0), ..Budget::from(&self.limits) },
        )?;
        let fuel = account.fuel_left();
        let run = Run {
            admitted: self.admitted.clone(),
            account,
            deadline,
            output_schemas: self.output_schemas.clone(),
            log_sink: self.runtime.config().log_sink.clone(),
            resources: ResourceTable::new(),
            parts: std::mem::take(tray),
            last_failure: None,
        };
        let mut store = Store::new(&engine.wasm, Gate::new(run, self.limits.memory));
        // Dropping the call ends the guest wherever it is: computing, or waiting in the host.
        let returned =
            tokio::time::timeout_at(deadline, self.call(&mut store, fuel, input, documents)).await;

        let unspent = store.get_fuel().unwrap_or(0);
        let Run { account, last_failure, parts, .. } = store.into_data().into_run();
        *tray = parts;
        account.burn(fuel.saturating_sub(unspent));
        drop((account, room));

        match returned {
            Err(_) => Err(self.too_late()),
            Ok(Err(error)) => Err(self.why_stopped(&error)),
            Ok(Ok(Err(code))) => Err(self.returned_failure(code, last_failure)),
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
        let (is_quick, schemas) =
            (schema::is_quick(output.len(), &self.output_schemas), self.output_schemas.clone());
        checked(is_quick, deadline, move |out_of_time| {
            schema::check(&output, &schemas, out_of_time)
        })
        .await
    }

    /// An error value is the guest's text. It is only ever compared, and never shown.
    fn returned_failure(&self, code: String, told: Option<Failure>) -> Failure {
        let told = told.filter(|failure| failure.code.as_str() == code);
        told.unwrap_or_else(|| declared_failure(&self.admitted.agent, code))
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

/// Runs an output check. One that may take long gets a thread, so that it holds up no other run and
/// the deadline holds even within a pattern's match.
pub(crate) async fn checked(
    is_quick: bool,
    deadline: Instant,
    check: impl FnOnce(&dyn Fn() -> bool) -> Result<Answer, Rejection> + Send + 'static,
) -> Outcome {
    let check = move || check(&|| Instant::now() >= deadline);
    let verdict = match is_quick {
        true => check(),
        false => {
            match tokio::time::timeout_at(deadline, tokio::task::spawn_blocking(check)).await {
                Ok(finished) => finished.map_err(|_| host_failed())?,
                Err(_) => Err(Rejection::OutOfTime),
            }
        }
    };
    verdict.map_err(|rejection| rejection.into_failure(Code::InvalidOutput, "the output"))
}

pub(crate) fn declared_failure(agent: &Agent, code: String) -> Failure {
    if !agent.manifest().is_some_and(|manifest| manifest.failure_codes.contains(&code)) {
        return Failure::new(
            Code::GuestFailed,
            "the agent failed with an error that its manifest does not declare",
        );
    }
    let message = match code.as_str() {
        "empty" => "the file is empty, or has no text in it",
        "unsupported" => "this kind of file cannot be read",
        "corrupt" => "the file is damaged or cut short",
        "encrypted" => "the file is encrypted, or needs a password",
        "needs_ocr" => "the file is a scan or a picture, and its text cannot be read without OCR",
        "needs_one_document" => "the agent takes exactly one document",
        _ => "the agent failed with a code that its manifest declares",
    };
    Failure::new(Code::Declared(code), message)
}
