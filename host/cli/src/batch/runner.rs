//! What a batch needs of whatever runs its inputs.

use std::io;
use std::sync::Arc;

use lazaret::{Report, Size};

use crate::args::RunArgs;
use crate::resume::{Pending, Sidecar};

pub(crate) trait Runner {
    type Results: Results;

    /// The most that one input can be.
    fn input_size(&self) -> Size;

    /// From now on it notes in the sidecar what a resume must not repeat.
    async fn keep_notes(&mut self, sidecar: &Arc<Sidecar>) -> anyhow::Result<()>;

    fn start(
        self,
        inputs: impl Iterator<Item = Pending> + Send + 'static,
        args: &RunArgs,
    ) -> Self::Results;
}

/// In the order of their inputs.
pub(crate) trait Results {
    /// Dropping the future loses no result.
    async fn next(&mut self) -> io::Result<Option<Report>>;

    /// Why the results ended before the inputs did, if they did.
    fn stopped_by(&self) -> Option<String>;

    /// For a batch that ends early.
    async fn abandon(self);
}
