//! The check on a run's output: its handles are opened, and the whole is held to its contract.

use std::sync::Arc;

use lazaret_core::json;
use lazaret_core::outcome::{Answer, Outcome};
use lazaret_core::schema::{self, Classes, ClosedUpTo, Contract, Rejection};
use lazaret_core::taint::Provenance;

use super::{OpenedHandles, PREFIX};
use crate::agent::Definition;
use crate::checking::checked;
use crate::failures::{refused_output, too_much};
use crate::tree::Run;
use crate::{Error, Schema, lock};

pub(crate) struct OutputRules {
    pub(crate) contract: Contract,
    /// The classes by the operator's schema alone, where the manifest's words are a stranger's.
    by_operator: Option<Classes>,
}

impl OutputRules {
    /// `callers` is a schema that the caller adds to the definition's.
    pub(crate) fn new(
        definition: &Definition,
        callers: Option<&Schema>,
        limits: ClosedUpTo,
    ) -> Result<Self, Error> {
        let too_much = |error| {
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
            contract: Contract::new(all, limits).map_err(too_much)?,
            by_operator: by_operator.transpose().map_err(too_much)?,
        })
    }

    /// What decides which fields a parent is handed as they are.
    pub(crate) fn for_parent(&self) -> &Classes {
        self.by_operator.as_ref().unwrap_or(self.contract.classes())
    }
}

impl Run {
    /// Checks text as this run's output, and says where the text of its handles came from. This blocks.
    pub(crate) fn judge(
        &self,
        text: &str,
        out_of_time: &dyn Fn() -> bool,
    ) -> Result<(Answer, Provenance), Rejection> {
        // A reader holds no handle, and has to be able to pass on any text at all.
        let holds_none = lock(&self.handles).is_empty();
        let (output, length, opened) = match holds_none {
            true => (json::parse(text)?, text.len(), OpenedHandles::default()),
            false => self.open(text)?,
        };
        let documents = || {
            let documents = self.state().documents.clone();
            // A tool could echo the run's own words back as a document.
            documents.iter().take(self.documents_given).map(|held| held.value()).collect()
        };
        let answer = self.grant.output.contract.accept(output, length, documents, out_of_time);
        Ok((answer.map_err(|rejection| opened.without_sealed_text(rejection))?, opened.provenance))
    }
}

pub(crate) async fn check_output(run: &Arc<Run>, output: String) -> Outcome {
    if output.len() > run.grant.limits.output_size.bytes() {
        return Err(too_much(run, "the output is larger"));
    }
    #[cfg(test)]
    run.leave_handles_behind();
    let (checked_run, contract) = (run.clone(), &run.grant.output.contract);
    let is_quick = schema::is_quick(output.len(), contract.schemas())
        && !contract.has_quotations()
        && (lock(&run.handles).is_empty() || !output.contains(PREFIX));
    let judged = checked(is_quick, run.deadline(), move |out_of_time| {
        checked_run.judge(&output, out_of_time)
    });
    let (answer, passed_on) = judged.await?.map_err(refused_output)?;
    run.state().passed_on.absorb(&passed_on);
    Ok(answer)
}
