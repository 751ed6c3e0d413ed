//! The audit log's events. Documents, file names, arguments and replies appear only as digests.

use lazaret_core::scope::Dropped;
use lazaret_core::{Code, Scope, Spend, Status, excerpt};
use lazaret_engine::Sha;
use serde::Serialize;

use crate::policy::{FileDigests, Grant, PlanSource, Policy, code_for};
use crate::report::{CallId, RunId, Way};

/// The status of a run that has not ended, whether or not its process still lives.
pub const UNFINISHED: &str = "unfinished";

/// A substring of every `Pruned` entry. Searching for it works even if damaged entries cannot be parsed.
pub const PRUNED: &str = r#""event":"pruned""#;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "an event is serialised at once, and never stored")]
pub enum Event<'a> {
    Started(StartedEvent<'a>),
    Resumed {
        scope: &'a Scope,
        #[serde(flatten)]
        digests: &'a FileDigests,
    },
    ModelCalled {
        model: &'a str,
        cost_micros: u64,
        cost_is_known: bool,
        #[serde(flatten)]
        usage: ModelUsage,
    },
    WriteBegan {
        call: CallId,
        target: &'a str,
        arguments_sha256: Sha,
    },
    Called {
        call: CallId,
        target: &'a str,
        effect: &'a str,
        arguments_sha256: Sha,
        code: Option<&'a Code>,
    },
    /// A call that an evaluation did not make.
    Withheld {
        call: CallId,
        target: &'a str,
        arguments_sha256: Sha,
    },
    /// A call that was refused before it was made, or a model call that gave no answer.
    CallFailed {
        #[serde(skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<&'a str>,
        code: &'a Code,
        reason: &'a str,
    },
    /// Attempts that failed in an outage. They count against the batch, and not against the run.
    Waived {
        target: &'a str,
        spend: Spend,
    },
    Denied {
        reason: &'a str,
        /// The rule's own text, or the name of the bound or quota.
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<&'a str>,
    },
    Approval {
        call: CallId,
        target: &'a str,
        arguments_sha256: Sha,
        answer: ApprovalAnswer,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<&'a str>,
    },
    Unsealed {
        sha256: Sha,
    },
    /// A planner's model wrote a plan.
    Planned {
        sha256: Sha,
    },
    Settled {
        call: CallId,
        took_effect: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<&'a str>,
    },
    /// The run's input was given to a new run.
    Retried {
        new_run: RunId,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<&'a str>,
    },
    Ended {
        status: Status,
        code: Option<&'a Code>,
        output_sha256: Option<Sha>,
        tainted: bool,
        spend: Spend,
    },
    Erased,
    /// An operator set counts of one quota back to zero.
    QuotaReset {
        tool: &'a str,
        quota: &'a str,
        /// The keyed digest of the one key that was reset. Without it, all were.
        key_sha256: Option<Sha>,
        keys: u64,
        /// Whether the counts are those that workers share, and not this journal's.
        shared: bool,
    },
    /// The journal was unwritable for so long that this many trees lost some or all of their entries.
    Dropped {
        runs: u64,
    },
    /// Replaces the deleted entries up to `through`. `sha256` is the hash of the last of them.
    Pruned {
        through: u64,
        sha256: Sha,
    },
}

/// What a model's provider says of one request.
#[derive(Default, Serialize)]
pub struct ModelUsage {
    /// The name that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_model: Option<String>,
    /// The name in the reply, if that is another, such as a dated version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// The part of the input that was read from the provider's cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
}

#[derive(Serialize)]
pub struct StartedEvent<'a> {
    pub(crate) agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<String>,
    /// The config's name for the key that signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) signer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) signer_key_id: Option<String>,
    pub(crate) way: Way,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<&'a str>,
    /// Who requested the run, such as the name of a service token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller: Option<&'a str>,
    pub(crate) parent: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<RunId>,
    pub(crate) component_sha256: Option<Sha>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plan_sha256: Option<Sha>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) instructions_sha256: Option<Sha>,
    #[serde(flatten)]
    pub(crate) digests: &'a FileDigests,
    pub(crate) scope: &'a Scope,
    #[serde(skip_serializing_if = "is_nothing")]
    pub(crate) dropped: &'a Dropped,
    pub(crate) input_sha256: Sha,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) documents_sha256: Vec<Sha>,
    pub(crate) recorded: bool,
    /// Whether a worker did the run. The rest of its audit is then in that worker's journal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) on_worker: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalAnswer {
    Waiting,
    Approved,
    Refused,
    Expired,
    /// The approver withdrew the call. The next entry approves the arguments that replace it.
    Changed,
}

fn is_nothing(dropped: &&Dropped) -> bool {
    **dropped == Dropped::default()
}

impl<'a> StartedEvent<'a> {
    /// Builds the event for a root run with no documents.
    pub(crate) fn of(
        policy: &'a Policy,
        grant: &'a Grant,
        input_sha256: Sha,
        recorded: bool,
    ) -> Self {
        let component = grant.definition.component();
        let signer = component.and_then(|agent| policy.signers.of(agent, grant.name()).ok()?);
        Self {
            agent: grant.name(),
            version: grant.definition.manifest().map(|manifest| excerpt(&manifest.version)),
            signer,
            signer_key_id: signer.and_then(|_| component?.signature()?.key_id()),
            instructions_sha256: grant.definition.instructions_sha256(),
            digests: &policy.digests,
            way: Way::Root,
            name: None,
            caller: None,
            parent: None,
            follows: None,
            plan_sha256: grant.definition.plan().and_then(PlanSource::file).map(|file| file.sha256),
            component_sha256: code_for(grant).ok().flatten().map(|agent| Sha(agent.digest())),
            scope: &grant.scope,
            dropped: &grant.dropped,
            input_sha256,
            documents_sha256: Vec::new(),
            recorded,
            on_worker: false,
        }
    }
}

impl<'a> Event<'a> {
    pub(crate) fn ended(
        outcome: &'a lazaret_core::outcome::Outcome,
        tainted: bool,
        spend: Spend,
    ) -> Self {
        let code = outcome.as_ref().err().map(|failure| &failure.code);
        Self::Ended {
            status: code.map_or(Status::Answered, Code::status),
            code,
            output_sha256: outcome.as_ref().ok().map(|answer| Sha::of_json(answer.output())),
            tainted,
            spend,
        }
    }
}
