//! Leaves room for sandboxes where the address space has a limit.

use std::os::unix::process::CommandExt;
use std::{env, process};

use rustix::process::{Resource, getrlimit};

const ARENAS: &str = "MALLOC_ARENA_MAX";

/// Under an address-space limit, re-executes the program with at most one malloc arena per GiB. Otherwise
/// glibc reserves 64 MiB for each thread that allocates, and it reads this setting only at start-up.
pub(crate) fn limit_malloc_arenas() {
    if let Some(limit) = getrlimit(Resource::As).current
        && env::var_os(ARENAS).is_none()
        && let Ok(program) = env::current_exe()
    {
        let mut again = process::Command::new(program);
        again.args(env::args_os().skip(1)).env(ARENAS, (limit >> 30).max(1).to_string());
        // `exec` returns only on failure. Carry on then, since there may still be enough address space.
        _ = again.exec();
    }
}
