//! The results of branches and races, and the [`Record`] snapshot of a run.

use std::sync::Arc;

use lazaret_core::{Kind, Outcome, Status};

use super::Run;
use crate::report::{Record, Winner};

pub(crate) type EndedBranch = (Arc<Run>, Outcome);

pub(crate) struct RaceResult {
    pub(crate) winner: Option<Winner>,
    pub(crate) alternatives: Vec<Arc<Run>>,
}

/// The results of a group's children.
pub(crate) enum Findings {
    Branches(Vec<EndedBranch>),
    Race(RaceResult),
}

impl Run {
    pub(crate) fn record(&self) -> Record {
        let (origin, state) = (self.origin.as_deref(), self.state());
        let error = state.failure().cloned();
        let status = error.as_ref().map_or(Status::Answered, |failure| failure.code.status());
        Record {
            run: self.id,
            parent: origin.map(|origin| origin.parent_id),
            tool_call: origin.and_then(|origin| origin.tool_call.clone()),
            follows: origin.and_then(|origin| origin.follows),
            depth: self.depth(),
            agent: self.grant.name().to_string(),
            name: self.name().to_owned(),
            way: self.way(),
            model: self.grant.slots(Kind::Model).next().map(|(_, model)| model.to_owned()),
            started: self.started,
            scope: self.grant.scope.clone(),
            dropped: self.grant.dropped.clone(),
            withheld: origin.map_or(0, |origin| origin.withheld),
            status: state.outcome.as_ref().map(|_| status),
            error,
            tainted_by: state.provenance.taint().map(ToString::to_string),
            quotes: state.outcome.iter().flatten().flat_map(|it| it.quotes()).cloned().collect(),
            spend: origin.map_or_else(|| self.tree().spend(), |_| self.account.spend()),
            assumptions_sha256: origin.and_then(|origin| origin.assumptions_sha256.clone()),
            verdict: state.verdict,
            transcript: state.transcript.clone(),
            children: state.children.iter().map(|child| child.record()).collect(),
        }
    }
}
