//! Gets a plan ready before any input is read: checks its source, and compiles what it can start.

use lazaret_core::plan::Builtin;
use lazaret_core::{Error, Kind, lock};
use lazaret_engine::Sha;
use serde_json::json;

use super::Kernel;
use crate::plan::{PlanFault, functions_granted, functions_wanted};
use crate::policy::{Grant, Helper, Import, PlanSource, through_ancestors};
use crate::sandbox::{Sandbox, Tape};
use crate::store::GuestExit;

impl Kernel {
    /// Fails if a plan file has a mistake that can be found without running it. Unless `is_whole`, a caller
    /// has narrowed the scope, so a function that the plan then lacks is no mistake.
    pub async fn prepare_plan(
        &self,
        grant: &Grant,
        sandbox: &Sandbox,
        is_whole: bool,
    ) -> Result<(), Error> {
        let policy = &self.environment.policy;
        if let Some(PlanSource::File(file)) = grant.definition.plan() {
            let functions =
                if is_whole { functions_granted(grant) } else { functions_wanted(grant) };
            let brief = json!({"do": "check", "source": file.source, "functions": functions});
            let digest = Sha::of_json(&brief);
            if !lock(&self.checked_plans).contains(&digest) {
                // The parser runs in the sandbox too, where it can call nothing.
                let tape = Tape::empty(&sandbox.agent, brief.to_string());
                match tape.play(&self.environment.engine, &sandbox.agent).await?.replayed {
                    GuestExit::Returned(_) => lock(&self.checked_plans).insert(digest),
                    GuestExit::Failed(text) if let Some(fault) = PlanFault::parse(&text) => {
                        return Err(fault.into_error(file, grant, policy));
                    }
                    _ => {
                        let cause = format!(
                            "{}: it is too long or nested too deeply to be read",
                            file.name
                        );
                        return Err(policy.error_under(Kind::Agent, grant.name(), cause));
                    }
                };
            }
        }
        let helpers = [
            (Import::Ask, Builtin::Ask, Helper::Ask(None)),
            (Import::Compute, Builtin::Compute, Helper::Compute(String::new(), None)),
        ];
        let may_call = |builtin| grant.definition.plan().is_some_and(|it| it.may_call(builtin));
        for (.., helper) in
            helpers.into_iter().filter(|it| it.0.is_granted(grant) && may_call(it.1))
        {
            self.admit(&helper.grant(grant, policy)?, through_ancestors)
                .await?
                .map_err(Error::new)?;
        }
        Ok(())
    }
}
