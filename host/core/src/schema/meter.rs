//! Limits the work done by the validator, which has no limit of its own.
//!
//! A small schema can make the validator take exponential time and memory, or recurse through thousands of
//! references. The validator cannot be cancelled, so an exhausted meter stops it by unwinding the stack.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use super::Rejection;

#[cfg(panic = "abort")]
compile_error!(
    "Lazaret stops a runaway schema check by unwinding, so it needs `panic = \"unwind\"`"
);

/// Enough stack to recurse into the most deeply nested value that the parser accepts.
pub(super) const STACK_FOR_NESTING: usize = 1 << 20;

const BASE_STEPS: usize = 2_000_000;
const STEPS_PER_BYTE: usize = 200;
const STEPS_PER_DEADLINE_CHECK: usize = 1_024;

/// Building an error report allocates memory, so it gets far fewer steps than the pass/fail check.
const STEPS_TO_EXPLAIN: usize = 300_000;

pub(super) struct Meter<'a> {
    steps_left: Cell<usize>,
    /// The bytes of JSON pointers that may still be listed.
    bytes_left: Cell<usize>,
    stack_floor: Cell<usize>,
    out_of_time: &'a dyn Fn() -> bool,
}

/// Runs `work`, and returns the rejection if a meter stops it. Callers discard any partial state on an error.
pub(super) fn metered<T>(work: impl FnOnce() -> T) -> Result<T, Rejection> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        match payload.downcast::<Rejection>() {
            Ok(rejection) => *rejection,
            Err(real_panic) => panic::resume_unwind(real_panic),
        }
    })
}

/// Unwinds to [`metered`]. Unlike a panic, this runs no panic hook and prints nothing.
fn stop(why: Rejection) -> ! {
    panic::resume_unwind(Box::new(why))
}

fn take(left: &Cell<usize>, amount: usize) {
    left.set(left.get().checked_sub(amount).unwrap_or_else(|| stop(Rejection::TooCostly)));
}

impl<'a> Meter<'a> {
    pub(super) fn new(text_length: usize, out_of_time: &'a dyn Fn() -> bool) -> Self {
        Self {
            steps_left: Cell::new(
                text_length.saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS),
            ),
            bytes_left: Cell::new(text_length.saturating_mul(16).saturating_add(1 << 20)),
            stack_floor: Cell::new(0),
            out_of_time,
        }
    }

    /// Stops the validator from stepping into a value with less than this much stack left.
    pub(super) fn set_stack_floor(&self, bytes: usize) {
        self.stack_floor.set(bytes);
    }

    pub(super) fn limit_to_explaining(&self) {
        self.steps_left.set(STEPS_TO_EXPLAIN);
    }

    pub(super) fn step(&self, steps: usize) {
        let before = self.steps_left.get();
        take(&self.steps_left, steps);
        if before / STEPS_PER_DEADLINE_CHECK != self.steps_left.get() / STEPS_PER_DEADLINE_CHECK {
            self.check_deadline();
        }
    }

    /// Charges for the memory of a JSON pointer that the caller stores.
    pub(super) fn keep(&self, pointer: &str) {
        take(&self.bytes_left, pointer.len());
    }

    /// Checks that enough stack is left to recurse into an array or an object.
    pub(super) fn enter(&self) {
        if stacker::remaining_stack().is_some_and(|left| left < self.stack_floor.get()) {
            stop(Rejection::TooCostly);
        }
    }

    /// Charges for reading text. Also checks the deadline, since a regex can be slow even on a short string.
    pub(super) fn read(&self, text: &str) {
        self.check_deadline();
        self.step((text.len() / 16).saturating_add(1));
    }

    pub(super) fn check_deadline(&self) {
        if (self.out_of_time)() {
            stop(Rejection::OutOfTime);
        }
    }
}
