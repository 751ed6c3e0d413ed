//! Declared groups of children (branches and races), verifiers, and the checks that a race must pass.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::capability::DELEGATE;
use lazaret_core::{Code, Effect, Failure};
use serde_json::Value;

use super::{Child, Grant};

const MAX_ALTERNATIVES: usize = 8;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum ChildGroup {
    Branches { branches: Vec<Child>, agree: Vec<String> },
    Race { alternatives: Vec<Child>, verifier: Verifier },
}

/// What judges each alternative's output.
///
/// The verifier receives `{name, output, assumptions, assumptions_sha256}`. Anything but `true` rejects.
#[derive(Clone)]
#[must_use]
pub struct Verifier {
    pub(crate) judge: Judge,
    pub(crate) timeout: Duration,
}

#[derive(Clone)]
pub(crate) enum Judge {
    Agent(Box<Child>),
    Function(Arc<dyn Fn(Value) -> BoxFuture<'static, Option<bool>> + Send + Sync>),
}

impl ChildGroup {
    pub fn children(&self) -> impl Iterator<Item = &Child> + Clone {
        let (group, verifier) = match self {
            Self::Branches { branches, .. } => (branches, None),
            Self::Race { alternatives, verifier } => (alternatives, verifier.child()),
        };
        group.iter().chain(verifier)
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = &str> {
        self.children().map(|child| child.agent.as_str())
    }
}

impl Verifier {
    /// An agent, which is started as a child once for each output.
    pub fn agent(agent: Child) -> Self {
        Self { judge: Judge::Agent(Box::new(agent)), timeout: DEFAULT_TIMEOUT }
    }

    /// The caller's own code. An error or a panic rejects.
    pub fn function<Judging, E: 'static>(
        judge: impl Fn(Value) -> Judging + Send + Sync + 'static,
    ) -> Self
    where
        Judging: Future<Output = Result<bool, E>> + Send + 'static,
    {
        let judge = move |candidate| judge(candidate).map(Result::ok).boxed();
        Self { judge: Judge::Function(Arc::new(judge)), timeout: DEFAULT_TIMEOUT }
    }

    /// Sets the timeout for verifying one output: 5 s by default, and 30 s at most.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    #[doc(hidden)]
    pub fn time_limit(&self) -> Duration {
        self.timeout
    }

    #[doc(hidden)]
    pub fn child(&self) -> Option<&Child> {
        match &self.judge {
            Judge::Agent(child) => Some(child),
            Judge::Function(_) => None,
        }
    }
}

pub fn check_race(alternatives: usize, verifier: &Verifier) -> Result<(), Failure> {
    let message = match alternatives {
        1..=MAX_ALTERNATIVES if verifier.timeout <= MAX_TIMEOUT => return Ok(()),
        1..=MAX_ALTERNATIVES => format!("a verifier can have {} s at most", MAX_TIMEOUT.as_secs()),
        _ => format!(
            "a race takes 1 to {MAX_ALTERNATIVES} alternatives, and this one has {alternatives}"
        ),
    };
    Err(Failure::new(Code::LimitExceeded, message))
}

/// Refuses a race participant that requests write, host or delegate rights, granted or not. The effects of a
/// losing alternative could not be undone.
pub fn check_can_race(grant: &Grant) -> Result<(), Failure> {
    let lasting = [Effect::Write.capability(), Effect::Host.capability(), DELEGATE];
    lasting.into_iter().find(|capability| grant.asked_for(capability)).map_or(
        Ok(()),
        |capability| {
            let message = format!(
                "`{}` asks for `{capability}`, so it cannot take part in a race",
                grant.name()
            );
            Err(Failure::new(Code::PermissionDenied, message))
        },
    )
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("agent", &self.child())
            .field("timeout", &self.timeout)
            .finish()
    }
}
