//! The schemas that a run's output must match, and which of its fields a parent may read.

use lazaret_core::schema::{Classes, ClosedUpTo, Contract};
use lazaret_core::{Error, Schema};

use super::Definition;

pub struct OutputRules {
    pub contract: Contract,
    /// Field classes from the operator's schemas alone. Set if the manifest is unpinned, and so untrusted.
    by_operator: Option<Classes>,
}

impl OutputRules {
    /// `callers` is a schema that the caller adds to the definition's.
    pub(crate) fn new(
        definition: &Definition,
        callers: Option<&Schema>,
        limits: ClosedUpTo,
    ) -> Result<Self, Error> {
        let refused = |error| {
            Error::new(format_args!(
                "the output schema of `{}` is refused: {error}",
                definition.name
            ))
        };
        let all = callers.into_iter().chain(definition.output_schemas()).cloned().collect();
        let operators =
            Vec::from_iter(callers.into_iter().chain(&definition.output_schema).cloned());
        let by_operator = definition.unvouched_manifest().map(|_| Classes::new(&operators, limits));
        Ok(Self {
            contract: Contract::new(all, limits).map_err(refused)?,
            by_operator: by_operator.transpose().map_err(refused)?,
        })
    }

    /// The field classes that decide which fields a parent receives unsealed.
    pub fn for_parent(&self) -> &Classes {
        self.by_operator.as_ref().unwrap_or(self.contract.classes())
    }
}
