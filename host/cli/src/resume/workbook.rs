//! A workbook as a result file. Nothing can be appended to one, so the batch keeps its results as JSON lines
//! in `FILE.results`, and makes the workbook from those when it ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use lazaret::Report;

use super::{Sidecar, digest_of};
use crate::diagnostics::say;
use crate::output::sheet::Sheet;
use crate::output::{BYTE_ORDER_MARK, replace, shown};

pub(crate) fn lines_path(workbook: &Path) -> PathBuf {
    workbook.with_added_extension("results")
}

/// Version 0.1.0 wrote JSON lines under any name but a `.csv`.
pub(crate) fn holds_json_lines(path: &Path) -> bool {
    let mut start = [0; 2];
    let is_a_zip = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"PK";
    !is_a_zip && !lines_path(path).exists()
}

pub(super) fn rebuild(path: &Path, sheet: &Sheet, sidecar: &Sidecar) -> io::Result<()> {
    let (digest, length) = digest_of(File::open(path)?)?;
    if length > 0 && sidecar.workbook_digest() != Some(digest) {
        let names = (1..).map(|number: u64| path.with_extension(format!("edited-{number}.xlsx")));
        let copy =
            names.into_iter().find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        std::fs::copy(path, &copy)?;
        say(format_args!(
            "{} had been changed, so that version is kept as {}.",
            shown(path),
            shown(&copy)
        ));
    }
    let parse = |line: io::Result<String>| {
        let line = line?;
        Ok(Report::from_stored(&mut serde_json::Deserializer::from_str(
            line.trim_start_matches(BYTE_ORDER_MARK),
        ))?)
    };
    let lines = BufReader::new(File::open(lines_path(path))?).lines();
    let reports =
        lines.filter(|line| !line.as_ref().is_ok_and(|it| it.trim().is_empty())).map(parse);
    let mut written = replace(path, |file| sheet.write_workbook(file, reports))?;
    written.rewind()?;
    sidecar.note_workbook(digest_of(written)?.0)
}
