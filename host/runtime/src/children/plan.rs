//! Branches or a race that the config declares, so that they need no code.

use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure};
use serde_json::{Value, json};

use super::wording::child_failed;
use super::{Child, Verifier, branches, branches_as_json, race_as_json, speculate};
use crate::tree::Node;

#[derive(Debug)]
pub(crate) enum Plan {
    Branches { branches: Vec<Child>, agree: Vec<String> },
    Race { alternatives: Vec<Child>, verifier: Verifier },
}

impl Plan {
    pub(crate) fn children(&self) -> impl Iterator<Item = &Child> + Clone {
        let (group, verifier) = match self {
            Self::Branches { branches, .. } => (branches, None),
            Self::Race { alternatives, verifier } => (alternatives, verifier.child()),
        };
        group.iter().chain(verifier)
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = &str> {
        self.children().map(|child| child.agent.as_str())
    }

    /// A child with no input of its own gets its parent's.
    pub(crate) async fn carry_out(
        &self,
        parent: &Arc<Node>,
        input: Value,
    ) -> Result<Value, Failure> {
        let given_input = |group: &[Child]| -> Vec<Child> {
            let input = |child: &Child| child.input.as_ref().unwrap_or(&input).clone();
            group.iter().map(|child| child.clone().input(input(child))).collect()
        };
        match self {
            Self::Race { alternatives, verifier } => {
                Ok(race_as_json(&speculate(parent, &given_input(alternatives), verifier).await?))
            }
            Self::Branches { branches: group, agree } => {
                let ended = branches(parent, &given_input(group), agree).await?;
                match ended.first() {
                    Some((first, Err(failure)))
                        if ended.iter().all(|(_, outcome)| outcome.is_err()) =>
                    {
                        let message =
                            format!("no branch answered; {}", child_failed(first, failure).message);
                        Err(Failure::new(Code::ChildFailed, message))
                    }
                    _ => Ok(json!({"branches": branches_as_json(&ended)})),
                }
            }
        }
    }
}
