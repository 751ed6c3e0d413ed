//! The settings of every executor on which the command and the service run agents.

use tokio::runtime::Builder;

/// Checking a reader's output against its schema reserves a little over Tokio's usual 2 MiB of stack. With less,
/// each check maps a stack of its own, and unmapping that interrupts every other core.
const STACK_SIZE: usize = 4 << 20;

/// A builder for a multi-threaded executor.
pub fn executor() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_stack_size(STACK_SIZE).enable_all();
    builder
}
