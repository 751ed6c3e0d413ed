//! What has to stay the same, besides the task, for results to belong in one file.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use lazaret::{Runtime, Splitting, Task};
use lazaret_core::text::Escaped;
use serde::{Deserialize, Serialize};

use crate::args::{RunArgs, STDIN};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// By `AGENT/SLOT`.
    pub(super) models: BTreeMap<String, String>,
    pub(super) splitting: Splitting,
    /// The folders from which it has been run with relative paths.
    pub(super) folders: BTreeSet<String>,
}

impl Settings {
    pub(super) fn new(runtime: &Runtime, task: &Task, args: &RunArgs) -> std::io::Result<Self> {
        let is_relative =
            args.paths.iter().any(|path| path.is_relative() && path.as_os_str() != STDIN);
        let here = is_relative.then(std::env::current_dir).transpose()?;
        Ok(Self {
            // A task whose models cannot be found is refused, and its inputs fail without one.
            models: runtime.models_of(task).unwrap_or_default(),
            splitting: args.splitting(),
            folders: here.iter().map(|folder| folder.to_string_lossy().into_owned()).collect(),
        })
    }

    /// Those of a batch that version 0.1.0 began and that has split an mbox.
    pub(super) fn of_old_mailboxes() -> Self {
        let (models, folders) = Default::default();
        Self { models, splitting: Splitting::WithoutBareSeparators, folders }
    }

    /// The settings with which a batch that had `earlier` goes on.
    ///
    /// A batch in which every input merely failed can change its model. That is how a mistyped
    /// model is put right.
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
