//! Races alternatives that cannot write or delegate. The first answer that the verifier accepts wins.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lazaret_core::shares::Share;
use lazaret_core::{Answer, Budget, Caveat, Code, Failure, json, lock};
use lazaret_engine::{Sha, run_as_task};
use serde_json::{Value, json};

use super::supervisor::{check_child, check_numbered, divided, start};
use super::{seen_by, start_one};
use crate::policy::{Child, ChildKey, Judge, Verifier, check_can_race, check_race};
use crate::report::{Verdict, Way, Winner};
use crate::run::{RaceResult, Run};
use crate::store::RaceRow;

/// All the runs of one race. They are cancelled if the race is dropped.
struct RaceRuns(Mutex<Vec<Arc<Run>>>);

impl Verifier {
    async fn verdict(
        &self,
        parent: &Arc<Run>,
        race_runs: &RaceRuns,
        place: ChildKey,
        candidate: Value,
    ) -> Verdict {
        let accepted = match &self.judge {
            Judge::Function(judge) => {
                let judge = judge.clone();
                let judging = run_as_task(async move { judge(candidate).await });
                match tokio::time::timeout(self.timeout, judging).await {
                    Ok(judged) => judged.ok().flatten(),
                    Err(_) => return Verdict::TimedOut,
                }
            }
            Judge::Agent(agent) => {
                let (within, ceiling) =
                    (Some(self.timeout), Some(race_runs.for_a_verifier(parent)));
                let request =
                    Child { within, ceiling, place, ..(**agent).clone().input(candidate) };
                let Some(run) = start_verifier(parent, &request) else { return Verdict::Failed };
                lock(&race_runs.0).push(run.clone());
                match run.ended().await {
                    Err(failure) if failure.code == Code::Deadline => return Verdict::TimedOut,
                    outcome => outcome.ok().map(|answer| *answer.output() == Value::Bool(true)),
                }
            }
        };
        match accepted {
            Some(true) => Verdict::Accepted,
            Some(false) => Verdict::Rejected,
            None => Verdict::Failed,
        }
    }
}

/// Starts a verifier. If that is refused, as by a limit, adds a caveat: a race must not fail its parent.
fn start_verifier(parent: &Arc<Run>, request: &Child) -> Option<Arc<Run>> {
    let started = start_one(parent, request, Way::Verifier);
    if let (Err(refusal), Ok(())) = (&started, parent.check_running()) {
        let message =
            format!("an alternative of `{}` was not verified: {}", parent.name(), refusal.message);
        parent.tree().add_caveat(Caveat::new("verifier_not_started", message));
    }
    started.ok()
}

pub(crate) async fn speculate(
    parent: &Arc<Run>,
    requests: &[Child],
    verifier: &Verifier,
) -> Result<RaceResult, Failure> {
    check_race(requests.len(), verifier)?;
    let mut group = check_numbered(parent, requests)?;
    let judge = verifier.child().map(|request| check_child(parent, request)).transpose()?;
    group.iter().chain(&judge).try_for_each(|child| check_can_race(&child.grant))?;
    let mut candidates = Vec::new();
    for (child, request) in group.iter_mut().zip(requests) {
        let assumptions = request.stated_assumptions();
        let digest = Sha::of(&[json::canonical(&assumptions).as_bytes()]).to_string();
        candidates.push(
            json!({"name": child.name, "assumptions": assumptions, "assumptions_sha256": digest}),
        );
        child.assumptions_sha256 = Some(digest);
    }
    let spare: Option<NonZeroU32> = judge.map(|judge| judge.weight);
    let alternatives = start(parent, Way::Alternative, divided(group, spare, Share::Branch))?;

    let race_runs = RaceRuns(Mutex::new(alternatives.clone()));
    let key = (alternatives.first().map_or(parent.id, |first| first.id), 0);
    // A race that finished before a resume keeps its winner and verdicts.
    let over = parent.history().and_then(|history| Some((history, history.rows.races.get(&key)?)));
    let mut racing = FuturesUnordered::new();
    for (index, (run, candidate)) in alternatives.iter().zip(candidates).enumerate() {
        if over.is_some_and(|(history, _)| {
            !history.rows.children.contains_key(&(parent.id, ChildKey::Judging(run.id)))
        }) {
            continue;
        }
        let may_win = over.is_none_or(|(_, race)| race.winner == Some(index));
        let accepted = accepted_answer(parent, &race_runs, verifier, run, candidate);
        racing.push(
            accepted.map(move |answer| Some(Winner { index, answer: answer.filter(|_| may_win)? })),
        );
    }
    let mut winner = None;
    while (winner.is_none() || over.is_some())
        && let Some(next) = parent.within(racing.next()).await?
    {
        winner = winner.or(next);
    }
    drop(racing);
    // Wait for the losers to end, so that their spend is final and their child slots are free.
    for run in race_runs.cancel() {
        _ = run.ended().await;
    }
    parent.check_running()?;
    parent.append(|page| {
        page.put_row(key.0, key.1, || RaceRow { winner: winner.as_ref().map(|it| it.index) })
    });
    Ok(RaceResult { winner, alternatives })
}

async fn accepted_answer(
    parent: &Arc<Run>,
    race_runs: &RaceRuns,
    verifier: &Verifier,
    run: &Run,
    mut candidate: Value,
) -> Option<Answer> {
    let answer = run.ended().await.ok()?;
    candidate["output"] = match verifier.judge {
        Judge::Agent(_) => seen_by(parent, run, &answer).ok()?,
        Judge::Function(_) => answer.output().clone(),
    };
    let place = if run.is_repeatable() { ChildKey::Judging(run.id) } else { ChildKey::Anywhere };
    let verdict = verifier.verdict(parent, race_runs, place, candidate).await;
    run.state().verdict = Some(verdict);
    (verdict == Verdict::Accepted).then_some(answer)
}

impl RaceRuns {
    /// One verifier's budget: an equal share of what the parent has left, after setting aside what
    /// the race's running children may still spend.
    fn for_a_verifier(&self, parent: &Run) -> Budget {
        let runs = lock(&self.0).clone();
        let running = runs.iter().filter(|run| run.state().outcome.is_none());
        let promised: Vec<_> = running.map(|run| run.account.left()).collect();
        let count = |way| {
            runs.iter()
                .filter(|run| {
                    run.way() == way && (way == Way::Verifier || run.state().failure().is_none())
                })
                .count()
        };
        let to_come = count(Way::Alternative).saturating_sub(count(Way::Verifier)).max(1);
        parent.account.left().unpromised(&promised, to_come as u64)
    }

    fn cancel(&self) -> Vec<Arc<Run>> {
        let runs = std::mem::take(&mut *lock(&self.0));
        runs.iter().for_each(|run| run.cancel());
        runs
    }
}

impl Drop for RaceRuns {
    fn drop(&mut self) {
        self.cancel();
    }
}
