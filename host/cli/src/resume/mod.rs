//! A result file that a later run can go on with.

mod earlier;
mod sidecar;

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use lazaret::{Input, RunId, Task, lock};
use serde_json::Value;

pub(crate) use self::earlier::Earlier;
pub(crate) use self::sidecar::{Sidecar, digest_of, sidecar_path};
use crate::output::{Format, replace, shown};

/// An open result file, and what the run that left it had got done.
pub(crate) struct ResultFile {
    pub(crate) file: File,
    pub(crate) sidecar: Arc<Sidecar>,
    pub(crate) earlier: Earlier,
}

/// For each input in turn, its result if the sidecar has it. The feeder adds, and the writer takes.
#[derive(Clone, Default)]
pub(crate) struct Turns(Arc<Mutex<VecDeque<Option<Value>>>>);

/// This changes nothing, so it can come before the agent is compiled.
pub(crate) fn check(path: &Path, resume: bool) -> anyhow::Result<()> {
    ensure!(
        resume || path.symlink_metadata().is_err(),
        "{}: it exists, and results are never overwritten; add --resume to go on with it, or choose another name",
        shown(path)
    );
    Ok(())
}

/// Opens the file for this process alone, and cuts off a last result that was only half written.
pub(crate) fn open(
    path: &Path,
    resume: bool,
    task: &Task,
    format: &Format,
) -> anyhow::Result<ResultFile> {
    // Removing the result file starts the batch afresh, whatever sidecar is left.
    let (name, resume) = (shown(path), resume && path.exists());
    let opened = OpenOptions::new().read(true).write(true).create_new(!resume).open(path);
    let mut file = opened.with_context(|| format!("{name}: cannot create it"))?;
    ensure!(
        !matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)),
        "{name}: another run is writing to it"
    );

    let has_results = file.metadata()?.len() > 0;
    let (sidecar, kept) = Sidecar::open(path, &task.fingerprint(), resume, has_results)?;
    let (earlier, staying) = Earlier::read(&file, format, kept)
        .with_context(|| format!("{name}: cannot go on with it"))?;
    match staying.as_slice() {
        [Range { start: 0, end }] => file.set_len(*end)?,
        _ => {
            file = with_only(&staying, &mut file, path)
                .with_context(|| format!("{name}: cannot rewrite it"))?
        }
    }
    file.seek(SeekFrom::End(0))?;
    Ok(ResultFile { file, sidecar: Arc::new(sidecar), earlier })
}

fn with_only(stretches: &[Range<u64>], old: &mut File, path: &Path) -> io::Result<File> {
    replace(path, |new| {
        new.set_permissions(old.metadata()?.permissions())?;
        new.lock()?;
        for stretch in stretches {
            old.seek(SeekFrom::Start(stretch.start))?;
            io::copy(&mut Read::take(&*old, stretch.end - stretch.start), new)?;
        }
        Ok(())
    })
}

impl Turns {
    /// The inputs that still have to run, each with its run if it is with the workers already.
    pub(crate) fn pending(
        self,
        inputs: impl Iterator<Item = Input>,
        mut earlier: Earlier,
    ) -> impl Iterator<Item = (Input, Option<RunId>)> {
        let (mut inputs, mut gone) = (inputs.fuse(), None);
        std::iter::from_fn(move || {
            for input in inputs.by_ref() {
                if !earlier.take_written(input.source()) {
                    let kept = earlier.take_kept(input.source());
                    if let Some(sent) = self.take_turn(kept) {
                        return Some((input, sent));
                    }
                }
            }
            // What was paid for is written even if its file has gone since.
            gone.get_or_insert_with(|| earlier.take_all_kept()).find_map(|kept| {
                let input = Input::file(kept["source"].as_str().unwrap_or_default());
                Some((input, self.take_turn(Some(kept))?))
            })
        })
    }

    /// It is `None` if what was kept is the input's result.
    fn take_turn(&self, kept: Option<Value>) -> Option<Option<RunId>> {
        let sent = kept.as_ref().and_then(sidecar::sent_as);
        let result = kept.filter(|_| sent.is_none());
        let must_run = result.is_none();
        lock(&self.0).push_back(result);
        must_run.then_some(sent)
    }

    /// The kept results that come before the next fresh one.
    pub(crate) fn kept_before_next(&self) -> Vec<Value> {
        let mut turns = lock(&self.0);
        std::iter::from_fn(|| turns.pop_front()?).collect()
    }
}
