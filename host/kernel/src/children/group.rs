//! Runs a group: branches or a race that the config declares, with no guest code to start them.

use std::sync::Arc;

use lazaret_core::{Answer, Code, Failure, Outcome};
use serde_json::{Value, json};

use super::wording::child_failed;
use super::{branches, branches_as_json, race_as_json, speculate};
use crate::policy::{Child, ChildGroup, ChildKey};
use crate::run::{EndedBranch, Findings, RaceResult, Run, check_output};

impl ChildGroup {
    /// Runs the group. A child with no input of its own gets the parent's.
    pub(crate) async fn execute(
        &self,
        parent: &Arc<Run>,
        input: Value,
    ) -> Result<Findings, Failure> {
        let given_input = |group: &[Child]| -> Vec<Child> {
            let input = |child: &Child| child.input.as_ref().unwrap_or(&input).clone();
            let in_turn = |child: &Child| Child { place: ChildKey::InTurn(0), ..child.clone() };
            group.iter().map(|child| in_turn(child).input(input(child))).collect()
        };
        match self {
            Self::Race { alternatives, verifier } => {
                speculate(parent, &given_input(alternatives), verifier).await.map(Findings::Race)
            }
            Self::Branches { branches: group, agree } => {
                let ended = branches(parent, &given_input(group), agree).await?;
                match ended.first() {
                    Some((first, Err(failure)))
                        if ended.iter().all(|(_, outcome)| outcome.is_err()) =>
                    {
                        let message =
                            format!("no branch answered; {}", child_failed(first, failure).message);
                        let is_retryable = |(_, outcome): &EndedBranch| {
                            outcome.as_ref().is_err_and(|it| it.retryable)
                        };
                        Err(Failure::new(Code::ChildFailed, message)
                            .retryable_if(ended.iter().any(is_retryable)))
                    }
                    _ => Ok(Findings::Branches(ended)),
                }
            }
        }
    }
}

impl Findings {
    pub(crate) fn seen_by(&self, reader: &Run) -> Result<Value, Failure> {
        self.as_json(Some(reader))
    }

    /// Makes the findings the output of an agent that has only a group. Each child's fields keep
    /// their classes.
    pub(crate) async fn into_output_of(self, supervisor: &Arc<Run>) -> Outcome {
        for (_, child, _) in self.answers() {
            supervisor.pass_on(&child.output_provenance());
            supervisor.learn(child.learned());
        }
        // The findings are already unsealed, so no string in them may be resolved as a handle.
        supervisor.drop_handles();
        let answer = check_output(supervisor, self.as_json(None)?.to_string()).await?;
        if !supervisor.grant.output.contract.schemas().is_empty() {
            return Ok(answer);
        }
        let answer = answer.made_of(self.answers().into_iter().map(|(at, _, part)| (at, part)));
        supervisor.state().findings = Some(Arc::new(self));
        Ok(answer)
    }

    fn as_json(&self, reader: Option<&Run>) -> Result<Value, Failure> {
        match self {
            Self::Branches(ended) => Ok(json!({"branches": branches_as_json(ended, reader)?})),
            Self::Race(raced) => race_as_json(raced, reader),
        }
    }

    /// Each answer that is in the JSON, with its pointer and its run.
    fn answers(&self) -> Vec<(String, &Run, &Answer)> {
        match self {
            Self::Branches(ended) => (ended.iter().enumerate())
                .filter_map(|(index, (run, outcome))| {
                    Some((format!("/branches/{index}/output"), &**run, outcome.as_ref().ok()?))
                })
                .collect(),
            Self::Race(RaceResult { winner, alternatives }) => (winner.iter())
                .filter_map(|winner| {
                    let run = alternatives.get(winner.index)?;
                    Some((format!("/alternatives/{}/output", winner.index), &**run, &winner.answer))
                })
                .collect(),
        }
    }
}
