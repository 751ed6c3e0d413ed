//! The settings, besides the task, that must stay the same for all results in one file.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use lazaret::{Runtime, Splitting, Task};
use lazaret_core::text::Escaped;
use serde::{Deserialize, Serialize};

use crate::args::{RunArgs, STDIN};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// The model of each slot, keyed by `AGENT/SLOT`.
    pub(super) models: BTreeMap<String, String>,
    pub(super) splitting: Splitting,
    /// The working folders from which the batch has been run with relative paths.
    pub(super) folders: BTreeSet<String>,
}

impl Settings {
    pub(super) fn new(runtime: &Runtime, task: &Task, args: &RunArgs) -> std::io::Result<Self> {
        let is_relative =
            args.paths.iter().any(|path| path.is_relative() && path.as_os_str() != STDIN);
        let here = is_relative.then(std::env::current_dir).transpose()?;
        Ok(Self {
            // The error can be ignored here: if the models cannot be found, the task or its inputs
            // fail anyway.
            models: runtime.models_of(task).unwrap_or_default(),
            splitting: args.splitting(),
            folders: here.iter().map(|folder| folder.to_string_lossy().into_owned()).collect(),
        })
    }

    /// The settings of a batch that version 0.1.0 began and that has split an mbox.
    pub(super) fn of_old_mailboxes() -> Self {
        let (models, folders) = Default::default();
        Self { models, splitting: Splitting::WithoutBareSeparators, folders }
    }

    /// Merges these settings with the batch's `earlier` ones, and fails if they conflict.
    ///
    /// The model may change if every result so far can be rerun, so that a mistyped model can be corrected.
    pub(super) fn after(self, earlier: &Self, has_lasting_results: bool) -> anyhow::Result<Self> {
        match (earlier.splitting == Splitting::Never, self.splitting == Splitting::Never) {
            (true, false) => bail!("it was begun with --no-split; add that, or use another --out"),
            (false, true) => {
                bail!("it was begun without --no-split; leave that out, or use another --out")
            }
            _ => {}
        }
        let mut models = earlier.models.clone();
        for (slot, model) in self.models {
            let before = models.insert(slot, model.clone()).unwrap_or_else(|| model.clone());
            ensure!(
                before == model || !has_lasting_results,
                "it was begun with another model, `{}` and not `{}`; use the same, or another --out",
                Escaped(&before),
                Escaped(&model)
            );
        }
        Ok(Self { models, splitting: earlier.splitting, folders: &earlier.folders | &self.folders })
    }
}
