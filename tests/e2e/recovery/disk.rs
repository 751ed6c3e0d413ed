//! Commands whose disk fails, by way of `disk.c`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Desk, repository};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("disk.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&library);
    assert!(
        compile
            .arg(repository().join("tests/e2e/recovery/disk.c"))
            .arg("-ldl")
            .status()
            .unwrap()
            .success()
    );
    library
});

/// `prefix` is how the paths of the files that fail begin, within the desk.
fn on_failing_disk(desk: &Desk, prefix: &str, arguments: &str) -> Command {
    let folder = format!("{}{prefix}", desk.path("").canonicalize().unwrap().display());
    let mut command = desk.command(arguments);
    command.env("LD_PRELOAD", &*LIBRARY).env("DISK_FOLDER", folder);
    command
}

/// `lazaret`, killed just after its `step`th commit to the journal, write to a file, or rename.
pub fn crashing_after(desk: &Desk, step: usize, arguments: &str) -> Command {
    let mut command = on_failing_disk(desk, "", arguments);
    command.env("DISK_CRASH_AFTER", step.to_string());
    command
}

/// `lazaret`, for which the files under `prefix` cannot be written while the desk has a file `full`.
pub fn filling(desk: &Desk, prefix: &str, arguments: &str) -> Command {
    let mut command = on_failing_disk(desk, prefix, arguments);
    command.env("DISK_FULL_WHILE", desk.path("full"));
    command
}
