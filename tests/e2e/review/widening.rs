//! Whenever a run under a changed config gets something that it did not, `check` against the old lock fails.
//!
//! What a run gets is found by trying: a service is started, and each caller has an agent attempt everything.

use std::collections::BTreeSet;

use serde_json::json;

use crate::journal::shop::Shop;
use crate::support::service::{Running, runs_of};
use crate::support::{Desk, MAIL};

const SEED: u64 = 21;
const ROUNDS: usize = 48;

/// Each line of the config, as the choices that it has. No choice is known to be wider than another.
const LINES: [&[&str]; 22] = [
    &[
        "scope.allow = [ALL]",
        "scope.allow = ['model:default', 'tool:pay', 'effect:write']",
        "scope.allow = ['model:default', 'tool:look', 'tool:pay', 'effect:read', 'effect:write']",
    ],
    &["", "scope.accounts = ['north']", "scope.accounts = ['north', 'south']"],
    &["scope.classifications = ['internal']", ""],
    &["", "limits.tool_calls = 2", "limits.tool_calls = 99"],
    &["documents.trusted = true", ""],
    &["", "agents.desk.content = 'sealed'"],
    &[
        "agents.desk.allow = [ALL]",
        "agents.desk.allow = ['tool:pay', 'effect:write']",
        "agents.desk.allow = ['tool:look', 'effect:read']",
    ],
    &["", "agents.desk.accounts = ['south']"],
    &["tools.pay.approval = 'never'", "", "tools.pay.approval = 'always'"],
    &[
        "",
        "tools.pay.bounds.amount.maximum = 50",
        "tools.pay.bounds.amount.total = 30",
        "tools.pay.bounds.amount = { maximum = 9, otherwise = 'ask' }",
    ],
    &[
        "",
        "tools.pay.rules = [{ require = 'args.amount != 20' }]",
        "tools.pay.rules = [{ require = 'args.amount < 900' }]",
    ],
    &["tools.pay.account_argument = 'account'", ""],
    &["tools.look.classification = 'internal'", ""],
    &["tools.look.url = 'SHOP/look'", "tools.look.url = 'SHOP/other'"],
    &["files.notes.approval = 'never'", ""],
    &["", "files.notes.write_quota = 1"],
    &["", "serve.agents = ['desk']"],
    &["", "serve.queue = 99"],
    &[
        "tokens.shop.token_env = 'SHOP'",
        "tokens.shop = { token_env = 'SHOP', allow = ['model:default'] }",
        "tokens.shop = { token_env = 'SHOP', agents = ['triage'] }",
        "tokens.shop = { token_env = 'SHOP', approves = ['shop'] }",
        "tokens.shop = { token_env = 'SHOP', limits.tool_calls = 1 }",
        "",
    ],
    &[
        "",
        "tokens.lead.token_env = 'LEAD'",
        "tokens.lead = { token_env = 'LEAD', agents = [], approves = ['shop'] }",
    ],
    &["", "security.approval_timeout = '1ms'"],
    &["", "journal.keep_sources = true"],
];

const FIXED: &str = "models.default = { api = 'openai-chat', base_url = 'SHOP/v1', model = 'puppet' }
agents.desk.instructions = ''\nagents.desk.input_schema = {}\nagents.desk.output_schema = {}
tools.look.effect = 'read'\ntools.look.input_schema = {}
tools.pay.effect = 'write'\ntools.pay.url = 'SHOP/pay'\ntools.pay.input_schema.properties = { amount = {}, account = {} }
files.notes.path = 'notes'";

const ALL: &str =
    "'model:default', 'tool:look', 'tool:pay', 'effect:read', 'effect:write', 'files:notes:write'";

fn config(choices: &[usize], shop: &Shop) -> String {
    let lines = Vec::from_iter(LINES.iter().zip(choices).map(|(line, choice)| line[*choice]));
    format!("{FIXED}\n{}", lines.join("\n"))
        .replace("ALL", ALL)
        .replace("SHOP/", &format!("{}/", shop.url()))
}

/// All that each caller can bring about. It is nothing if the service does not start.
fn granted(config: &str, shop: &Shop) -> BTreeSet<String> {
    let desk = Desk::new().at_home().with("lazaret.toml", config).with("notes/.keep", "");
    let mut got = BTreeSet::new();
    if desk.lazaret("lock").stderr.contains("will fail") {
        return got;
    }
    let (_service, client) =
        Running::serving(desk.command("serve").env("SHOP", "shop").env("LEAD", "lead"));
    let pay = |amount, account| json!(["pay", {"amount": amount, "account": account}]);
    let attempts = [
        json!(["look", {}]),
        pay(5, "north"),
        json!(["write_file", {"folder": "notes", "path": "note", "text": "words"}]),
        pay(5, "south"),
        pay(20, "north"),
        pay(500, "north"),
        pay(5_000, "east"),
    ];
    let script = json!({"turns": Vec::from_iter(attempts.iter().map(|it| [it])), "say": {}});
    for caller in ["shop", "lead", "nobody"] {
        let client = client.bearing(caller);
        shop.forget();
        got.extend(
            (client.post(&runs_of("triage", &json!({})), MAIL).status == 200)
                .then(|| format!("{caller} runs triage")),
        );
        client.post(&runs_of("desk", &script), MAIL);
        let calls = shop.seen("/").into_iter().filter(|it| !it.path.starts_with("/v1"));
        got.extend(calls.map(|it| format!("{caller} calls {} with {}", it.path, it.body)));
        got.extend(
            std::fs::remove_file(desk.path("notes/note"))
                .ok()
                .map(|()| format!("{caller} writes a note")),
        );
        got.extend(
            client
                .get("/v1/approvals")
                .body
                .contains("\"call\"")
                .then(|| format!("{caller} can approve")),
        );
    }
    got
}

#[test]
fn a_config_that_grants_more_never_passes_the_old_lock() {
    let (mut random, shop) = (fastrand::Rng::with_seed(SEED), Shop::open());
    let (mut choices, desk) = ([0; LINES.len()], Desk::new().with("notes/.keep", ""));
    let mut before = granted(&config(&choices, &shop), &shop);
    assert!(before.contains("shop writes a note") && before.len() == 8, "{before:?}");
    let (mut wider, mut passed) = (0, 0);
    for _ in 0..ROUNDS {
        let old = config(&choices, &shop);
        // Going back to first choices half of the time keeps the configs from drifting to where nothing works.
        let changed = Vec::from_iter((0..LINES.len()).filter(|line| choices[*line] > 0));
        match random.choice(changed).filter(|_| random.bool()) {
            Some(line) => choices[line] = 0,
            None => {
                let line = random.usize(..LINES.len());
                choices[line] =
                    (choices[line] + random.usize(1..LINES[line].len())) % LINES[line].len();
            }
        }
        let new = config(&choices, &shop);
        let now = granted(&new, &shop);
        for ((locked, had), (checked, has)) in
            [((&old, &before), (&new, &now)), ((&new, &now), (&old, &before))]
        {
            desk.write("lazaret.toml", locked);
            desk.lazaret("lock").exited(0, &[]);
            desk.write("lazaret.toml", checked);
            let (gained, passes) =
                (Vec::from_iter(has.difference(had)), desk.lazaret("check").code == 0);
            // A config that cannot start grants nothing, and its own `check` has failed.
            assert!(
                gained.is_empty() || had.is_empty() || !passes,
                "{gained:?} passes with\n{checked}\n\nunder a lock of\n{locked}"
            );
            (wider, passed) =
                (wider + usize::from(!gained.is_empty()), passed + usize::from(passes));
        }
        before = now;
    }
    assert!(wider >= 10 && passed >= 5, "only {wider} changes granted more, and {passed} passed");
}
