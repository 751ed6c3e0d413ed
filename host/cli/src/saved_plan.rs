//! `--save-plan`: keeps the plan that a model wrote, so that a person can review it and run it from a file.

use std::path::Path;

use anyhow::{bail, ensure};

use crate::diagnostics::say;
use crate::output::{shown, write_whole};

/// Fails if saving would replace something, which may be a plan that was reviewed.
pub(crate) fn check_place(file: &Path) -> anyhow::Result<()> {
    let is_taken = file.metadata().is_ok_and(|it| it.len() > 0);
    ensure!(!is_taken, "{}: it exists; give --save-plan a new file", shown(file));
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty());
    ensure!(folder.is_none_or(Path::is_dir), "{}: there is no such folder", shown(file));
    Ok(())
}

pub(crate) fn save(file: &Path, source: &str, is_tainted: bool) -> anyhow::Result<()> {
    if is_tainted {
        bail!(
            "the plan was not saved: its planner was tainted, and a plan file is trusted as the operator's own"
        );
    }
    check_place(file)?;
    write_whole(file, source)?;
    say(format_args!(
        "{}: saved. Review it, and then give the agent `plan` in place of `planner` and `instructions`",
        shown(file)
    ));
    Ok(())
}
