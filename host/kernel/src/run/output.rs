//! Validates a run's output: replaces handles with their text, then applies the schemas and the checks.

use std::sync::Arc;

use lazaret_core::rule::Facts;
use lazaret_core::{Answer, Code, Failure, Outcome, Provenance, Rejection, json, schema};
use serde_json::Value;

use super::{HANDLE_PREFIX, OpenedHandles, Run, checked};
use crate::report::refused_output;

impl Run {
    /// Validates `text` as this run's output. Also returns the provenance of the sealed text in it. Blocks.
    pub(crate) fn validate_output(
        &self,
        text: &str,
        out_of_time: &dyn Fn() -> bool,
    ) -> Result<(Answer, Provenance), Rejection> {
        // With no handles, skip handle expansion: a reader must be able to output text that looks like one.
        let (output, length, opened) = match self.has_handles() {
            true => self.open(text)?,
            false => (json::parse(text)?, text.len(), OpenedHandles::default()),
        };
        let documents = || {
            let documents = self.state().documents.clone();
            // Check quotes only against the run's initial documents: a tool could echo the run's own text.
            documents.iter().take(self.documents_given).map(|held| held.value()).collect()
        };
        let answer = self.grant.output.contract.accept(output, length, documents, out_of_time);
        let answer = answer.map_err(|rejection| opened.without_sealed_text(rejection))?;
        self.apply_checks(answer.output())?;
        Ok((answer, opened.provenance))
    }

    /// The rejection has only the operator's words in it.
    fn apply_checks(&self, output: &Value) -> Result<(), Rejection> {
        for check in &self.grant.definition.checks {
            let condition = || format!("`{}`", check.require.source());
            let cause = match check.holds(output, &Facts::default()) {
                Ok(true) => continue,
                Ok(false) => "it fails a check",
                Err(error) => {
                    self.log(self.name(), &format!("{}: {error}", condition()));
                    "a check cannot be evaluated on it"
                }
            };
            let told = check.message.clone().unwrap_or_else(condition);
            return Err(Rejection::plain(format!("{cause}: {told}")));
        }
        Ok(())
    }
}

pub(crate) async fn check_output(run: &Arc<Run>, output: String) -> Outcome {
    if output.len() > run.grant.limits.output_size.bytes() {
        return Err(output_too_large(run, "the output is larger"));
    }
    let (checked_run, contract) = (run.clone(), &run.grant.output.contract);
    let is_quick = schema::is_quick(output.len(), contract.schemas())
        && !contract.has_quotations()
        && run.grant.definition.checks.is_empty()
        && (!run.has_handles() || !output.contains(HANDLE_PREFIX));
    let judged = checked(is_quick, run.deadline(), move |out_of_time| {
        checked_run.validate_output(&output, out_of_time)
    });
    let (answer, passed_on) = judged.await?.map_err(refused_output)?;
    run.pass_on(&passed_on);
    run.keep_quotations(&answer);
    Ok(answer)
}

pub(crate) fn output_too_large(run: &Run, subject: &str) -> Failure {
    let key = if run.grant.definition.is_reader() { "input_size" } else { "output_size" };
    let message = format!(
        "{subject} than the limit of {}; raise `{key}` under [limits]",
        run.grant.limits.output_size
    );
    Failure::new(Code::LimitExceeded, message)
}
