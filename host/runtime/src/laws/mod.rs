//! Property tests: invariants of run trees, on seeded random trees with failures and cancellations.
//!
//! A seed fixes the config and the choices. How runs interleave is left to the scheduler.

mod world;

use std::collections::BTreeSet;

use lazaret_core::Budget;
use lazaret_kernel::RunHandle;

use self::world::World;
use crate::{Code, Report, Spend, lock};

fn descendants(run: &RunHandle) -> Vec<RunHandle> {
    let children = run.allocation().children.into_iter();
    children.flat_map(|child| descendants(&child).into_iter().chain([child])).collect()
}

fn code(run: &RunHandle) -> Option<Code> {
    run.inspect().error.map(|failure| failure.code)
}

fn amounts(spend: Spend) -> [u64; 4] {
    [spend.fuel, spend.cost_micros, spend.model_calls, spend.tool_calls]
}

fn ceilings(budget: Budget) -> [u64; 4] {
    [budget.fuel, budget.cost_micros.unwrap(), budget.model_calls, budget.tool_calls]
}

#[track_caller]
fn assert_within(amounts: [u64; 4], ceilings: [u64; 4]) {
    assert!(
        amounts.iter().zip(ceilings).all(|(it, most)| *it <= most),
        "{amounts:?} > {ceilings:?}"
    );
}

fn check_run(run: &RunHandle) {
    let (below, record, given) = (descendants(run), run.inspect(), run.allocation());
    assert!(record.status.is_some());
    assert!(below.len() as u64 <= given.limits.descendants.0);
    assert_within(amounts(given.spend), ceilings(given.budget));
    assert_within(ceilings(given.budget), ceilings((&given.limits).into()));
    let mut of_children = Spend::default();
    given.children.iter().for_each(|child| of_children += child.allocation().spend);
    assert_within(amounts(of_children), amounts(given.spend));

    for descendant in &below {
        let (its_record, passed_on) = (descendant.inspect(), descendant.allocation());
        let (held, narrowed) = (&record.scope, &its_record.scope);
        assert!(narrowed.capabilities().is_subset(held.capabilities()));
        assert!(narrowed.classifications().is_subset(held.classifications()));
        assert!(narrowed.accounts().unwrap().is_subset(held.accounts().unwrap()));
        assert!(passed_on.until <= given.until);
        assert!(u64::from(its_record.depth - record.depth) <= given.limits.depth.0);
        assert_ne!(its_record.agent, record.agent);
        assert_within(ceilings(passed_on.budget), ceilings(given.budget));
        if code(descendant) == Some(Code::OutcomeUnknown) {
            assert_eq!(code(run), Some(Code::OutcomeUnknown));
        }
    }
}

fn check_tree(world: &World, root: &RunHandle, report: &Report) {
    let (tree, below) = (root.allocation(), descendants(root));
    below.iter().chain([root]).for_each(check_run);

    assert!(tree.is_ledger_balanced);
    assert_eq!(tree.child_slots_taken, Some(0));
    let engine = world.runtime.engine();
    assert_eq!(engine.free_slots(), engine.capacity);
    assert!(below.iter().all(|run| world.runtime.parent(run.id()).is_err()));

    // The model and the tools keep their own count, which the ledger must cover.
    let witnessed = std::mem::take(&mut *lock(&world.witnessed));
    assert!(witnessed.model_calls <= report.spend.model_calls);
    // An abandoned function is its own task, so one from the tree before can report late.
    let tool_calls =
        Vec::from_iter(witnessed.tool_calls.into_iter().filter(|it| it.0 > report.run));
    let counted = report.spend.tool_calls + report.bookkeeping.waived.tool_calls;
    assert!(tool_calls.len() as u64 <= counted, "{tool_calls:?}");
    for (id, needed, account) in tool_calls {
        let scope = below.iter().find(|run| run.id() == id).unwrap().inspect().scope;
        assert!(needed.iter().all(|it| scope.allows(it)) && scope.allows_account(&account));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_descendant_exceeds_an_ancestor_and_all_is_accounted_for() {
    let (mut endings, mut ways, mut deepest) = (BTreeSet::new(), BTreeSet::new(), 0);
    for seed in 0..12 {
        let world = World::new(seed, None);
        for _ in 0..15 {
            let (root, report) = world.grow_tree().await;
            println!("seed {seed}: {}", serde_json::json!(report));
            check_tree(&world, &root, &report);
            for run in descendants(&root) {
                endings.insert(code(&run).map_or("answered".to_owned(), |code| code.to_string()));
                ways.insert(format!("{:?}", run.inspect().way));
                deepest = deepest.max(run.inspect().depth);
            }
        }
    }
    // Trees that never met a limit would prove nothing.
    let expected = [
        "answered",
        "budget_exceeded",
        "cancelled",
        "child_failed",
        "deadline",
        "limit_exceeded",
        "model_failed",
        "out_of_fuel",
        "outcome_unknown",
    ];
    assert!(expected.iter().all(|ending| endings.contains(*ending)), "{endings:?}");
    assert!(ways.len() == 6 && deepest >= 3, "{ways:?}, {deepest} deep");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn random_trees_replay_to_the_same_output_and_fuel() {
    let folder = tempfile::tempdir().unwrap();
    let (mut sandboxes, mut endings) = (0, BTreeSet::new());
    for seed in 100..108 {
        let world = World::new(seed, Some(&folder.path().join("journal.sqlite")));
        for _ in 0..8 {
            let (root, report) = world.grow_tree().await;
            check_tree(&world, &root, &report);
            let replay = world.runtime.replay(report.run, None).await.unwrap();
            assert_eq!(
                (replay.difference, replay.line),
                (None, serde_json::json!(report)),
                "seed {seed}"
            );
            let witnessed = lock(&world.witnessed);
            assert_eq!((witnessed.model_calls, witnessed.tool_calls.len()), (0, 0));
            sandboxes += replay.sandboxes;
            endings.extend(descendants(&root).iter().filter_map(code));
        }
        assert_eq!(world.runtime.journal().unwrap().verify(None).unwrap().fault, None);
    }
    let expected = [Code::Cancelled, Code::Deadline, Code::OutOfFuel, Code::OutcomeUnknown];
    assert!(
        sandboxes > 200 && expected.iter().all(|code| endings.contains(code)),
        "{sandboxes}, {endings:?}"
    );
}
