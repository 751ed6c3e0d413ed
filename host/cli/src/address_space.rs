//! Leaves room for sandboxes where the address space has a limit.

use std::os::unix::process::CommandExt;
use std::{env, process};

use rustix::process::{Resource, getrlimit};

const ARENAS: &str = "MALLOC_ARENA_MAX";

/// Glibc reserves 64 MiB for each thread that allocates, unless it is told otherwise at the start.
/// So this starts the program again in its own place, with one such arena for each GiB.
pub(crate) fn conserve() {
    if let Some(limit) = getrlimit(Resource::As).current
        && env::var_os(ARENAS).is_none()
        && let Ok(program) = env::current_exe()
    {
        let mut again = process::Command::new(program);
        again.args(env::args_os().skip(1)).env(ARENAS, (limit >> 30).max(1).to_string());
        // It returns only if it fails, and then there may be room all the same.
        _ = again.exec();
    }
}
