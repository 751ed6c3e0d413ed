//! What has to stay the same, besides the task, for results to belong in one file.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use lazaret::Splitting;
use lazaret_core::text::Escaped;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// By `AGENT/SLOT`.
    pub(crate) models: BTreeMap<String, String>,
    pub(crate) splitting: Splitting,
}

impl Settings {
    /// Those of a batch that version 0.1.0 began and that has split an mbox.
    pub(super) fn of_old_mailboxes() -> Self {
        Self { models: BTreeMap::new(), splitting: Splitting::WithoutBareSeparators }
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
        Ok(Self { models, splitting: earlier.splitting })
    }
}
