//! The interface through which a batch runs its inputs, locally or on workers.

use std::io;
use std::sync::Arc;

use lazaret::{Report, Size};

use crate::args::RunArgs;
use crate::resume::{Pending, Sidecar};

pub(crate) trait Runner {
    type Results: Results;

    /// The maximum size of one input.
    fn input_size(&self) -> Size;

    /// Makes the runner record in the sidecar the work that a resume must not repeat.
    async fn keep_notes(&mut self, sidecar: &Arc<Sidecar>) -> anyhow::Result<()>;

    fn start(
        self,
        inputs: impl Iterator<Item = Pending> + Send + 'static,
        args: &RunArgs,
    ) -> Self::Results;
}

/// A stream of results, in input order.
pub(crate) trait Results {
    /// Dropping the future loses no result.
    async fn next(&mut self) -> io::Result<Option<Report>>;

    /// Why the results ended before the inputs did, if they did.
    fn stopped_by(&self) -> Option<String>;

    /// Cleans up any runs that are still in progress when the batch ends.
    async fn abandon(self);
}
