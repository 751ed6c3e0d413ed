//! One of the built-in readers, ready to run.

use std::sync::Arc;

use lazaret_core::scope::RootScope;
use lazaret_core::{Error, Limits, Outcome};
use lazaret_engine::{Agent, Reader, try_blocking};

use crate::launch::Kernel;
use crate::policy::{Child, Definition, Grant, GrantSource, by_operator};
use crate::run::{Allowance, Run, Tree};
use crate::sandbox::{GuestDocument, PartCollector, Sandbox};

pub(super) struct Admitted {
    pub(super) grant: Arc<Grant>,
    pub(super) sandbox: Arc<Sandbox>,
}

impl Admitted {
    /// A reader gets `parts` and nothing else, whatever the operator's scope.
    pub(super) async fn new(
        kernel: &Kernel,
        limits: &Limits,
        which: Reader,
    ) -> Result<Self, Error> {
        let capabilities = "parts".parse().into_iter().collect();
        let scope = RootScope { capabilities, ..RootScope::default() }.whole();
        let source = GrantSource { scope: &scope, limits, ceiling: limits, model: None };
        let definition =
            Arc::new(Definition::of(&try_blocking(move || Agent::reader(which)).await?));
        let (request, output) =
            (Child::new(&definition.name), kernel.environment.output_rules(&definition)?);
        let grant = Grant::new(source, &definition, &request, output).map_err(Error::new)?;
        let sandbox = kernel.admit(&grant, by_operator).await?.map_err(Error::new)?;
        let sandbox = sandbox.ok_or_else(|| Error::new("a reader has no code"))?;
        Ok(Self { grant: Arc::new(grant), sandbox })
    }

    /// Runs the reader on one file, as a separate root run (not a child) limited to `share` of the
    /// input's budget.
    pub(super) async fn run(
        &self,
        tree: &Arc<Tree>,
        share: Allowance,
        input: &str,
        documents: &[GuestDocument<'_>],
        collector: &mut PartCollector,
    ) -> Outcome {
        let run = Run::root(tree, &self.grant, share, Vec::new())?;
        self.sandbox.run(&run, input, documents, collector).await
    }
}
