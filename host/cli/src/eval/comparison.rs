//! What changed between two configs on the same cases, and whether that is more than chance.

use std::collections::BTreeSet;

use lazaret_core::text::counted;
use serde::Serialize;
use serde_json::Value;

use super::score::{Check, Score};
use super::statistics::chance;

const SIGNIFICANCE: f64 = 0.05;

/// Each change is from the other config to the one that is evaluated.
#[derive(Serialize)]
pub(super) struct Comparison {
    #[serde(flatten)]
    pub(super) other: Score,
    pub(super) fixed: Vec<Change>,
    pub(super) broken: Vec<Change>,
    /// The cases with fewer mistakes, and with more. A case's fields go wrong together, so the test counts cases.
    cases_better: usize,
    cases_worse: usize,
    p_value: f64,
    is_significant: bool,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub(super) source: String,
    pub(super) pointer: String,
    pub(super) expected: Value,
    pub(super) before: Value,
    pub(super) after: Value,
}

impl Comparison {
    pub(super) fn new(own: &Score, other: Score) -> Self {
        let (mut fixed, mut broken, mut cases_better, mut cases_worse) =
            (Vec::new(), Vec::new(), 0, 0);
        for (source, after) in &own.checks {
            let Some(before) = other.checks.get(source) else { continue };
            let (so_far, mut seen) = ((fixed.len(), broken.len()), BTreeSet::new());
            for Check { pointer, expected, .. } in
                after.iter().chain(before).filter(|it| seen.insert(&it.pointer))
            {
                // Only one side has a check for an item that it invented.
                let side = |all: &[Check]| {
                    all.iter()
                        .find(|it| it.pointer == *pointer)
                        .map_or((true, Value::Null), |it| (it.is_right, it.found.clone()))
                };
                let ((was_right, before), (is_right, after)) = (side(before), side(after));
                let change = Change {
                    source: source.clone(),
                    pointer: pointer.clone(),
                    expected: expected.clone(),
                    before,
                    after,
                };
                match (was_right, is_right) {
                    (false, true) => fixed.push(change),
                    (true, false) => broken.push(change),
                    _ => {}
                }
            }
            let (gained, lost) = (fixed.len() - so_far.0, broken.len() - so_far.1);
            cases_better += usize::from(gained > lost);
            cases_worse += usize::from(gained < lost);
        }
        let p_value = chance(cases_better, cases_worse);
        Self {
            other,
            fixed,
            broken,
            cases_better,
            cases_worse,
            p_value,
            is_significant: p_value < SIGNIFICANCE,
        }
    }

    pub(super) fn verdict(&self, own: &Score) -> String {
        let Self { cases_better, cases_worse, p_value, .. } = *self;
        let conclusion = match (self.is_significant, cases_better > cases_worse) {
            (true, true) => "It is better by more than chance",
            (true, false) => "It is worse by more than chance",
            (false, _) => "That difference could be chance",
        };
        let (better, p) = (
            counted(cases_better as u64, "case"),
            if p_value < 0.001 { "< 0.001".to_owned() } else { format!("= {p_value:.3}") },
        );
        format!(
            "Compared with {}, {} does better on {better} and worse on {cases_worse}. {conclusion} (p {p}).",
            self.other.config, own.config
        )
    }
}
