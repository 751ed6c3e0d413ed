//! What holds in every tree, tried on seeded random ones with failures and cancellations.
//!
//! A seed fixes the config and the choices. The order in which runs meet is left to the scheduler.

mod world;

use std::collections::BTreeSet;
use std::sync::Arc;

use lazaret_core::ledger::Budget;
use lazaret_core::outcome::Code;

use self::world::World;
use crate::tree::Node;
use crate::{Report, Spend, lock};

fn descendants(node: &Node) -> Vec<Arc<Node>> {
    let children = node.state().children.clone();
    children.into_iter().flat_map(|child| descendants(&child).into_iter().chain([child])).collect()
}

fn code(node: &Node) -> Option<Code> {
    node.state().failure().map(|failure| failure.code.clone())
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

fn check_run(node: &Node) {
    let (below, limits) = (descendants(node), &node.grant.limits);
    assert!(node.state().outcome.is_some());
    assert!(below.len() as u64 <= limits.descendants.0);
    assert_within(amounts(node.account.spend()), ceilings(node.account.budget));
    assert_within(ceilings(node.account.budget), ceilings(limits.into()));
    let mut of_children = Spend::default();
    node.state().children.iter().for_each(|child| of_children += child.account.spend());
    assert_within(amounts(of_children), amounts(node.account.spend()));

    for descendant in &below {
        let (held, given) = (&node.grant.scope, &descendant.grant.scope);
        assert!(given.capabilities().is_subset(held.capabilities()));
        assert!(given.classifications().is_subset(held.classifications()));
        assert!(given.accounts().unwrap().is_subset(held.accounts().unwrap()));
        assert!(descendant.until <= node.until);
        assert!(u64::from(descendant.depth() - node.depth()) <= limits.depth.0);
        assert_ne!(descendant.grant.name(), node.grant.name());
        assert_within(ceilings(descendant.account.budget), ceilings(node.account.budget));
        if code(descendant) == Some(Code::OutcomeUnknown) {
            assert_eq!(code(node), Some(Code::OutcomeUnknown));
        }
    }
}

fn check_tree(world: &World, root: &Node, report: &Report) {
    let (tree, below) = (root.tree(), descendants(root));
    below.iter().map(|node| &**node).chain([root]).for_each(check_run);

    assert!(lock(&tree.ledger).is_balanced());
    assert_eq!(tree.brood.get().unwrap().seats_taken(), 0);
    let engine = world.runtime.engine();
    assert_eq!(engine.free_slots(), engine.capacity);
    assert!(below.iter().all(|node| world.runtime.parent(node.id).is_err()));

    // The model and the tools keep their own count, which the ledger must cover.
    let witnessed = std::mem::take(&mut *lock(&world.witnessed));
    assert!(witnessed.model_calls <= report.spend.model_calls);
    assert!(witnessed.tool_calls.len() as u64 <= report.spend.tool_calls);
    for (run, needed, account) in witnessed.tool_calls {
        let scope = &below.iter().find(|node| node.id == run).unwrap().grant.scope;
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
            for node in descendants(&root) {
                endings.insert(code(&node).map_or("answered".to_owned(), |code| code.to_string()));
                ways.insert(format!("{:?}", node.record().way));
                deepest = deepest.max(node.depth());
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
            endings.extend(descendants(&root).iter().filter_map(|node| code(node)));
        }
        assert_eq!(world.runtime.journal().unwrap().verify(None).unwrap().fault, None);
    }
    let expected = [Code::Cancelled, Code::Deadline, Code::OutOfFuel, Code::OutcomeUnknown];
    assert!(
        sandboxes > 200 && expected.iter().all(|code| endings.contains(code)),
        "{sandboxes}, {endings:?}"
    );
}
