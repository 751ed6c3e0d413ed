//! The laws of scope and spend, on generated cases, against oracles that share no code with them.

use std::collections::BTreeSet;

use lazaret_core::capability::Capability;
use lazaret_core::ledger::{AccountId, Budget, Call, Ledger, Refusal, Reservation};
use lazaret_core::scope::{Ask, Labels, RootScope};
use lazaret_core::spend_limit::{Cost, Shortfall};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, subsequence};
use proptest::test_runner::RngSeed;

const CAPABILITIES: [&str; 5] = ["log", "clock", "model:a", "model:b", "tool:refund"];
const LABELS: [&str; 3] = ["x", "y", "z"];

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    }
}

fn capabilities() -> impl Strategy<Value = BTreeSet<Capability>> {
    subsequence(CAPABILITIES.to_vec(), 0..=5)
        .prop_map(|names| names.iter().flat_map(|name| name.parse()).collect())
}

fn labels() -> impl Strategy<Value = Labels> {
    subsequence(LABELS.to_vec(), 0..=3)
        .prop_map(|names| names.into_iter().map(str::to_owned).collect())
}

fn roots() -> impl Strategy<Value = RootScope> {
    (capabilities(), option::of(labels()), labels()).prop_map(
        |(capabilities, accounts, classifications)| RootScope {
            capabilities,
            accounts,
            classifications,
        },
    )
}

fn asks() -> impl Strategy<Value = Ask> {
    (capabilities(), option::of(labels()), option::of(labels())).prop_map(
        |(capabilities, accounts, classifications)| Ask { capabilities, accounts, classifications },
    )
}

#[derive(Debug, Clone)]
enum Step {
    Open(Budget),
    Close,
    Burn(u64),
    Reserve(Call, u64),
    /// Settles an open reservation at this share of its worst case, in percent, or as unknown.
    Settle(Option<u64>),
}

fn budgets(scale: u64) -> impl Strategy<Value = Budget> {
    (0..100 * scale, option::of(0..100 * scale), 0..4 * scale, 0..4 * scale).prop_map(
        |(fuel, cost_micros, model_calls, tool_calls)| Budget {
            fuel,
            cost_micros,
            model_calls,
            tool_calls,
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => budgets(1).prop_map(Step::Open),
        1 => Just(Step::Close),
        3 => (0..60_u64).prop_map(Step::Burn),
        4 => (prop_oneof![Just(Call::Model), Just(Call::Tool)], 0..40_u64).prop_map(|(call, cost)| Step::Reserve(call, cost)),
        3 => option::of(0..=100_u64).prop_map(Step::Settle),
    ]
}

/// What one account did itself, apart from its children.
struct Own {
    id: AccountId,
    parent: Option<usize>,
    budget: Budget,
    used: [u64; 4],
}

fn total(accounts: &[Own], index: usize) -> [u64; 4] {
    let children = (0..accounts.len()).filter(|&child| accounts[child].parent == Some(index));
    children.map(|child| total(accounts, child)).fold(accounts[index].used, |sum, child| {
        [sum[0] + child[0], sum[1] + child[1], sum[2] + child[2], sum[3] + child[3]]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_child_holds_exactly_what_it_asked_for_and_its_parent_held(
        root in roots(),
        first in asks(),
        chain in prop::collection::vec(asks(), 1..5),
    ) {
        let mut parent = root.whole().narrow(&first).scope;
        for ask in chain {
            let narrowed = parent.narrow(&ask);
            let (child, dropped) = (narrowed.scope, narrowed.dropped);
            for name in CAPABILITIES {
                let asked = ask.capabilities.contains(name);
                prop_assert_eq!(child.allows(name), asked && parent.allows(name));
                prop_assert_eq!(dropped.capabilities.contains(name), asked && !parent.allows(name));
                prop_assert!(!child.allows(name) || root.capabilities.contains(name));
            }
            for label in LABELS.into_iter().chain(["named by nobody"]) {
                let asked = |labels: &Option<Labels>| labels.as_ref().map(|labels| labels.contains(label));
                let (account, class) = (asked(&ask.accounts), asked(&ask.classifications));
                let (held_account, held_class) = (parent.allows_account(label), parent.allows_classification(label));
                prop_assert_eq!(child.allows_account(label), account != Some(false) && held_account);
                prop_assert_eq!(child.allows_classification(label), class != Some(false) && held_class);
                prop_assert_eq!(dropped.accounts.contains(label), account == Some(true) && !held_account);
                prop_assert_eq!(dropped.classifications.contains(label), class == Some(true) && !held_class);
                prop_assert!(!child.allows_account(label) || asked(&root.accounts) != Some(false));
                prop_assert!(!child.allows_classification(label) || root.classifications.contains(label));
            }
            parent = child;
        }
    }

    #[test]
    fn spend_is_conserved(root in budgets(4), script in prop::collection::vec((any::<Index>(), steps()), 0..60)) {
        let mut ledger = Ledger::new(root);
        let mut accounts = vec![Own { id: Ledger::ROOT, parent: None, budget: root, used: [0; 4] }];
        let mut in_flight: Vec<(usize, u64, Reservation)> = Vec::new();

        for (pick, step) in script {
            let index = pick.index(accounts.len());
            let id = accounts[index].id;
            match step {
                Step::Open(budget) => {
                    let opened = ledger.open(id, budget);
                    accounts.extend(opened.map(|id| Own { id, parent: Some(index), budget, used: [0; 4] }));
                }
                Step::Close => ledger.close(id),
                Step::Burn(fuel) => {
                    accounts[index].used[0] += fuel.min(ledger.fuel_left(id));
                    let drawn = ledger.draw(id, fuel + 7);
                    let unburnt = drawn.fuel().saturating_sub(fuel);
                    ledger.put_back(drawn, unburnt);
                }
                Step::Reserve(call, worst_case) => {
                    if let Ok(reservation) = ledger.reserve(id, call, worst_case) {
                        accounts[index].used[1] += worst_case;
                        accounts[index].used[if call == Call::Model { 2 } else { 3 }] += 1;
                        in_flight.push((index, worst_case, reservation));
                    }
                }
                Step::Settle(_) if in_flight.is_empty() => {}
                Step::Settle(percent) => {
                    let (index, worst_case, reservation) = in_flight.swap_remove(pick.index(in_flight.len()));
                    let cost = percent.map(|percent| worst_case * percent / 100);
                    accounts[index].used[1] -= worst_case - cost.unwrap_or(worst_case);
                    ledger.settle(reservation, cost.map_or(Cost::Unknown, Cost::Known));
                }
            }

            let unburnt: u64 = accounts.iter().map(|account| ledger.fuel_left(account.id)).sum();
            prop_assert_eq!(unburnt + ledger.spend(Ledger::ROOT).fuel, root.fuel);
            for (index, Own { id, budget, .. }) in accounts.iter().enumerate() {
                let spend = ledger.spend(*id);
                prop_assert_eq!([spend.fuel, spend.cost_micros, spend.model_calls, spend.tool_calls], total(&accounts, index));
                prop_assert!(spend.fuel <= budget.fuel && budget.cost_micros.is_none_or(|limit| spend.cost_micros <= limit));
                prop_assert!(spend.model_calls <= budget.model_calls && spend.tool_calls <= budget.tool_calls);
            }
        }
    }
}

const BUDGET: Budget = Budget { fuel: 100, cost_micros: Some(100), model_calls: 9, tool_calls: 0 };

#[test]
fn a_budget_can_be_spent_to_its_last_unit() {
    let mut ledger = Ledger::new(BUDGET);
    let child = ledger.open(Ledger::ROOT, Budget { fuel: 40, ..BUDGET }).unwrap();
    let first = ledger.reserve(child, Call::Model, 70).unwrap();
    let waiting = Refusal::Money(Shortfall::Funds { left: 30, may_free_up: true });
    assert_eq!(ledger.reserve(Ledger::ROOT, Call::Model, 31).unwrap_err(), waiting);

    ledger.settle(first, Cost::Known(10));
    assert!(ledger.reserve(Ledger::ROOT, Call::Model, 90).is_ok());
    let drawn = ledger.draw(child, 30);
    ledger.close(child);
    ledger.put_back(drawn, 15);
    assert_eq!(ledger.fuel_left(Ledger::ROOT), 85);
    assert_eq!(ledger.reserve(child, Call::Model, 0).unwrap_err(), Refusal::Closed);
}

#[test]
fn a_limit_above_the_parents_is_an_error() {
    let mut ledger = Ledger::new(BUDGET);
    for (asked, name) in [
        (Budget { fuel: 101, ..BUDGET }, "fuel"),
        (Budget { cost_micros: Some(101), ..BUDGET }, "cost_usd"),
        (Budget { model_calls: 10, ..BUDGET }, "model_calls"),
        (Budget { tool_calls: 1, ..BUDGET }, "tool_calls"),
    ] {
        assert_eq!(ledger.open(Ledger::ROOT, asked), Err(Refusal::AboveParent(name)));
    }
}

#[test]
fn an_overrun_is_recorded_in_full_and_stops_paid_calls() {
    let mut ledger = Ledger::new(BUDGET);
    let reservation = ledger.reserve(Ledger::ROOT, Call::Model, 10).unwrap();
    ledger.settle(reservation, Cost::Known(25));
    assert_eq!(ledger.spend(Ledger::ROOT).cost_micros, 25);
    assert_eq!(
        ledger.reserve(Ledger::ROOT, Call::Model, 1).unwrap_err(),
        Refusal::Money(Shortfall::Overrun)
    );
    assert!(ledger.reserve(Ledger::ROOT, Call::Model, 0).is_ok());
}
