//! The kernel's entry point: admits jobs, and runs each input from reading to report.

mod admit;
mod attachments;
mod brief;
mod job;
mod perform;
mod plans;
mod reading;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use lazaret_core::{Code, Error, Failure, Outcome};
use lazaret_engine::{Engine, Sha};

pub use self::admit::{AdmittedJob, Needs};
pub use self::job::LoadedInput;
use self::perform::perform;
use crate::call::Callees;
use crate::children::RunHandle;
use crate::policy::{Grant, Policy, through_ancestors};
use crate::report::RunId;
use crate::run::{Environment, Launcher, Run};
use crate::sandbox::{Admission, Linked};

/// Runs agents under one [`Policy`].
pub struct Kernel {
    pub environment: Arc<Environment>,
    /// A run can call only what is listed here, and only if its grant allows that.
    pub callees: Arc<Callees>,
    linked: Linked,
    /// The digests of the plans that passed their check, each with its functions.
    checked_plans: Mutex<HashSet<Sha>>,
}

impl Kernel {
    pub fn new(policy: Policy, engine: Engine) -> Arc<Self> {
        let (environment, callees) = (Arc::new(Environment::new(policy, engine)), Arc::default());
        Arc::new(Self {
            environment,
            linked: Linked::new(&callees),
            callees,
            checked_plans: Mutex::default(),
        })
    }

    /// Checks a grant's component against the policy, then compiles and links it. `remedy` formats
    /// the advice on how to grant a missing capability.
    pub async fn admit(
        &self,
        grant: &Grant,
        remedy: fn(&str) -> String,
    ) -> Result<Admission, Error> {
        self.linked.admit(&self.environment, grant, remedy).await
    }

    /// Looks up a live run that is allowed to start children.
    pub fn parent(&self, run: RunId) -> Option<RunHandle> {
        self.environment.parent(run).map(RunHandle)
    }
}

impl Launcher for Kernel {
    fn launch<'a>(
        &'a self,
        run: &'a Arc<Run>,
        input: BoxFuture<'a, Result<String, Failure>>,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let admitted = run.within(self.admit(&run.grant, through_ancestors)).await?;
            let sandbox =
                admitted.map_err(|error| Failure::new(Code::GuestFailed, error.to_string()))??;
            perform(run, sandbox.as_deref(), &input.await?).await
        })
    }
}
