//! The host's own words for how a sandbox's run went wrong.

use std::io::ErrorKind;

use lazaret_core::manifest::Manifest;
use lazaret_core::schema::Rejection;
use wasmtime::Trap;

use crate::tree::Run;
use crate::{Code, Count, Failure};

/// Wasmtime's messages can hold the guest's names and bytes, so none of them is passed on.
pub(crate) fn why_stopped(run: &Run, error: &wasmtime::Error, was_short_of_money: bool) -> Failure {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone();
    }
    let crashed =
        |how: &str| Failure::new(Code::Trap, format!("the agent `{}` {how}", run.grant.name()));
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) if was_short_of_money => Failure::new(
            Code::BudgetExceeded,
            "all the fuel that its money buys is used; raise --max-cost or --total-cost",
        ),
        Some(Trap::OutOfFuel) => {
            let amount = match (&run.origin, run.grant.delegates()) {
                (None, false) => format!("all {} units of fuel are used", run.grant.limits.fuel),
                (Some(_), false) => {
                    format!("its {} units of fuel are used", Count(run.account.budget.fuel))
                }
                (_, true) => "the fuel that it did not keep for children is used".to_owned(),
            };
            Failure::new(Code::OutOfFuel, format!("{amount}; raise it with --fuel"))
        }
        Some(Trap::StackOverflow) => crashed("overflowed its stack"),
        Some(Trap::UnreachableCodeReached) => crashed("panicked or aborted"),
        Some(trap) => crashed(&format!("crashed ({trap})")),
        // Wasmtime keeps this error's type private.
        None if error.root_cause().to_string().starts_with("too much data is being copied") => {
            too_much(run, "the agent handed over more at once")
        }
        None if error.is::<wasmtime_wasi::I32Exit>() => {
            crashed("called `exit` instead of returning")
        }
        None if error.is::<wasmtime::OutOfMemory>() => {
            Failure::new(Code::OutOfMemory, "the system is out of memory")
        }
        None if let Some(kind) = system_fault(error.root_cause()) => {
            let remedy = match kind {
                ErrorKind::OutOfMemory => "; lower --jobs, or lift `ulimit -v` or `LimitAS`",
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

pub(crate) fn too_much(run: &Run, subject: &str) -> Failure {
    let key = if run.grant.definition.is_reader() { "input_size" } else { "output_size" };
    let message = format!(
        "{subject} than the limit of {}; raise `{key}` under [limits]",
        run.grant.limits.output_size
    );
    Failure::new(Code::LimitExceeded, message)
}

pub(crate) fn host_failed() -> Failure {
    Failure::new(Code::HostFailed, "Lazaret itself failed on this input; please report it")
}

pub(crate) fn declared_failure(manifest: Option<&Manifest>, code: String) -> Failure {
    if !manifest.is_some_and(|manifest| manifest.failure_codes.contains(&code)) {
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

pub(crate) fn refused_output(rejection: Rejection) -> Failure {
    rejection.into_failure(Code::InvalidOutput, "the output")
}
