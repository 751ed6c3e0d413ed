//! Converts Wasmtime errors and traps into failures with host-written messages.

use std::io::ErrorKind;

use lazaret_core::{Code, Count, Failure, Setting};
use wasmtime::Trap;

use crate::run::{Run, output_too_large};

/// Explains why a guest stopped. Wasmtime's messages can contain guest text, so they are never passed on.
pub(crate) fn why_stopped(run: &Run, error: &wasmtime::Error, was_short_of_money: bool) -> Failure {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone();
    }
    let crashed =
        |how: &str| Failure::new(Code::Trap, format!("the agent `{}` {how}", run.grant.name()));
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) if was_short_of_money => Failure::new(
            Code::BudgetExceeded,
            format!(
                "all the fuel that its money buys is used; raise {} or {}",
                Setting::MaxCost,
                Setting::TotalCost
            ),
        ),
        Some(Trap::OutOfFuel) => {
            let amount = match (&run.origin, run.grant.delegates()) {
                (None, false) => format!("all {} units of fuel are used", run.grant.limits.fuel),
                (Some(_), false) => {
                    format!("its {} units of fuel are used", Count(run.account.budget.fuel))
                }
                (_, true) => "the fuel that it did not keep for children is used".to_owned(),
            };
            Failure::new(Code::OutOfFuel, format!("{amount}; raise it with {}", Setting::Fuel))
        }
        Some(Trap::StackOverflow) => crashed("overflowed its stack"),
        Some(Trap::UnreachableCodeReached) => crashed("panicked or aborted"),
        Some(trap) => crashed(&format!("crashed ({trap})")),
        // Wasmtime keeps this error's type private.
        None if error.root_cause().to_string().starts_with("too much data is being copied") => {
            output_too_large(run, "the agent handed over more at once")
        }
        None if error.is::<wasmtime_wasi::I32Exit>() => {
            crashed("called `exit` instead of returning")
        }
        None if error.is::<wasmtime::OutOfMemory>() => {
            Failure::new(Code::OutOfMemory, "the system is out of memory")
        }
        None if let Some(kind) = system_fault(error.root_cause()) => {
            let remedy = match kind {
                ErrorKind::OutOfMemory => {
                    &format!("; lower {}, or lift `ulimit -v` or `LimitAS`", Setting::Jobs)
                }
                _ => "",
            };
            Failure::new(
                Code::HostFailed,
                format!("the system could not set up its sandbox: {kind}{remedy}"),
            )
        }
        None => crashed("broke the rules of the component model"),
    }
}

fn system_fault(cause: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    #[cfg(unix)]
    if let Some(number) = cause.downcast_ref::<rustix::io::Errno>() {
        return Some(number.kind());
    }
    cause.downcast_ref().map(std::io::Error::kind)
}
