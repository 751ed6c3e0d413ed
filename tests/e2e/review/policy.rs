//! Each rule of a company policy.

use serde_json::json;

use super::{desk, errors, locked};
use crate::shipping::{keygen, sign, signed_desk, tiny};
use crate::support::{Desk, ran, repository, says};

const REFUSED: &str = "a policy does not allow this";
const UNGUARDED: &str = "forbid = ['unguarded-write']\n";

/// Locks the desk again first, which must make no difference. A run is refused if there is an error.
#[track_caller]
fn breaches(desk: &Desk, policy: &str) -> Vec<String> {
    desk.write("policy.toml", policy);
    desk.lazaret("lock --policy policy.toml").exited(0, &[]);
    let (errors, ran) =
        (errors(desk, "--policy policy.toml"), desk.run("triage a.eml --policy policy.toml"));
    match errors.is_empty() {
        true => _ = ran.output(),
        false => ran.refused(&[REFUSED, "policy.toml"]),
    }
    errors
}

fn rules(errors: Vec<String>) -> Vec<String> {
    errors.iter().map(|it| it.split(':').next().unwrap().to_owned()).collect()
}

#[test]
fn the_example_has_a_config_that_passes_and_one_that_does_not() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(repository().join("examples/policy"), desk.path("it")).unwrap();
    assert_eq!(errors(&desk, "--config it/passes.toml --policy it/policy.toml"), [""; 0]);
    assert_eq!(errors(&desk, "--config it/fails.toml"), [""; 0]);
    assert_eq!(
        errors(&desk, "--config it/fails.toml --policy it/policy.toml"),
        [
            r#"policy-hosts: url = "https://refunds.partner.example/v1""#,
            "policy-limits: cost_usd = 5",
            r#"unguarded-write: approval = "never""#,
        ]
    );
}

#[test]
fn every_kind_of_address_is_held_to_the_hosts() {
    let desk = desk(
        "[models.other]\nprovider = 'openai'\nmodel = 'm'\n\
         [models.local]\napi = 'openai-chat'\nmodel = 'm'\nbase_url = 'http://127.0.0.1:9/v1'\n\
         [servers.far]\nurl = 'https://shop.example/mcp'\n\
         [mailboxes.support]\nimap = 'imaps://IMAP.mail.example'\nsmtp = 'smtps://smtp.mail.example'\n\
         address = 'help@shop.example'\nagent = 'desk'\n\
         oauth = { token_url = 'https://login.example/token', client_id = 'a', client_secret_env = 'SECRET' }",
    );
    assert_eq!(breaches(&desk, "hosts = []").len(), 7);
    let mut hosts = vec![
        "*.shop.example",
        "api.openai.com",
        "127.0.0.1:80",
        "imap.mail.example",
        "smtp.mail.example",
        "login.example",
    ];
    assert_eq!(
        breaches(&desk, &format!("hosts = {hosts:?}")),
        ["policy-hosts: url = 'https://shop.example/mcp'"]
    );
    hosts.push("Shop.Example");
    assert_eq!(breaches(&desk, &format!("hosts = {hosts:?}")), [""; 0]);
}

#[test]
fn a_limit_that_is_higher_or_unset_is_a_breach_and_is_not_cut_down() {
    let desk = desk("");
    assert_eq!(breaches(&desk, "limits = { cost_usd = 0.25, timeout = '60s' }"), [""; 0]);
    assert_eq!(breaches(&desk, "limits.cost_usd = 0.24"), ["policy-limits: cost_usd = 0.25"]);
    assert_eq!(breaches(&desk, "limits.timeout = '59s'"), ["policy-limits: [limits]"]);

    desk.edit("lazaret.toml", "cost_usd = 0.25", "");
    assert_eq!(breaches(&desk, "limits.cost_usd = 0.5"), ["policy-limits: [limits]"]);
    desk.run("desk a.eml --policy policy.toml --max-cost 0.51")
        .refused(&["is $0.51, and can be $0.50 at most"]);
    assert_eq!(desk.run("desk a.eml --policy policy.toml --max-cost 0.5").output(), true);
}

#[test]
fn capabilities_are_capped_whoever_adds_them() {
    let desk = desk("");
    assert_eq!(
        rules(breaches(&desk, "capabilities = ['model:*', 'tool:*']")),
        ["policy-capabilities"]
    );
    assert_eq!(
        breaches(&desk, "capabilities = ['model:*', 'tool:refund', 'effect:write']"),
        [""; 0]
    );
    desk.run("desk a.eml --policy policy.toml --allow clock").refused(&[REFUSED, "`clock`"]);
}

#[test]
fn a_server_that_is_not_allowed_is_never_started() {
    let desk =
        desk("[servers.shop]\ncommand = 'sh'\nargs = ['shop.sh', '-v']\nenv.MODE = 'live'\n")
            .with("shop.sh", "touch started");
    assert_eq!(
        breaches(&desk, "commands = ['sh shop.sh *']"),
        ["policy-commands: env.MODE = 'live'"]
    );
    assert_eq!(breaches(&desk, "commands = ['sh shop.sh *']\nserver_env = ['MODE']"), [""; 0]);
    assert_eq!(
        breaches(&desk, "commands = ['sh']\nserver_env = ['MODE']"),
        ["policy-commands: command = 'sh'"]
    );

    let pinned =
        format!("[tools.pinned]\neffect = 'read'\nserver = 'shop'\nsha256 = '{}'", "0".repeat(64));
    desk.write("lazaret.toml", desk.read("lazaret.toml") + &pinned);
    desk.lazaret("lock --policy policy.toml").refused(&[REFUSED]);
    desk.lazaret("check --policy policy.toml").exited(1, &["`commands`"]);
    desk.lazaret("doctor --policy policy.toml").exited(1, &["FIX  policy: [servers.shop]"]);
    assert!(!desk.path("started").exists());
    desk.lazaret("lock").exited(2, &[]);
    assert!(desk.path("started").exists());
}

#[test]
fn a_classification_goes_only_to_its_hosts() {
    let desk = desk(
        "[models.far]\napi = 'openai-chat'\nmodel = 'm'\nbase_url = 'https://far.example/v1'\n\
         usd_per_million_input = 1\nusd_per_million_output = 1\n",
    );
    desk.edit(
        "lazaret.toml",
        "scope.allow = [",
        "scope.classifications = ['medical']\nscope.allow = ['model:far', ",
    );
    assert_eq!(rules(breaches(&desk, "classifications.medical = []")), ["policy-classifications"]);
    assert_eq!(
        breaches(&desk, "classifications = { medical = ['*.shop.example'], other = [] }"),
        [""; 0]
    );
    desk.run("desk a.eml --policy policy.toml --model far").refused(&[REFUSED, "`far.example`"]);

    desk.edit("lazaret.toml", "[limits]", "[documents]\nclassification = 'medical'\n[limits]");
    let found = breaches(&desk, "classifications.medical = ['*.shop.example']");
    assert_eq!(found, ["policy-classifications: classification = 'medical'"]);
}

#[test]
fn a_write_is_unguarded_until_each_argument_is_held() {
    let never = |guards: &str| {
        let desk = desk("");
        desk.edit(
            "lazaret.toml",
            "approval = \"when_tainted\"",
            &format!("approval = 'never'\n{guards}"),
        );
        rules(breaches(&desk, UNGUARDED))
    };
    assert_eq!(breaches(&desk(""), UNGUARDED), [""; 0]);
    for guards in [
        "",
        "bounds.amount.maximum = 50",
        "quotas = [{ per = 'args.order', sum = 'args.amount', maximum = 50 }]",
        "bounds.amount.maximum = 50\naccount_argument = 'order'",
        "bounds = { amount.maximum = 50, order.from = ['input'] }\ninput_schema.additionalProperties = true",
    ] {
        assert_eq!(never(guards), ["unguarded-write"], "{guards}");
    }
    for guards in [
        "bounds = { amount.maximum = 50, order.from = ['input'] }",
        "rules = [{ require = 'args.amount < 50 && args.order == \"1\"' }]",
        "bounds.amount.maximum = 50\nsealed_arguments = ['order']",
    ] {
        assert_eq!(never(guards), [""; 0], "{guards}");
    }
}

#[test]
fn text_that_goes_by_handle_is_a_strangers_text_too() {
    let desk = desk("content = 'sealed'\n");
    desk.edit("lazaret.toml", "when_tainted", "never");
    assert_eq!(breaches(&desk, UNGUARDED), [""; 0]);
    desk.edit("lazaret.toml", "approval = \"never\"", "sealed_arguments = ['order']");
    assert_eq!(breaches(&desk, UNGUARDED), ["unguarded-write: [tools.refund]"]);

    // It would be asked once it had unsealed something, and it need not do that first.
    desk.edit("lazaret.toml", "content = 'sealed'", "content = 'sealed'\nunseal = true");
    desk.edit("lazaret.toml", "scope.allow = [", "scope.allow = ['text:unseal', ");
    assert_eq!(breaches(&desk, UNGUARDED), ["unguarded-write: [tools.refund]"]);
}

#[test]
fn declaring_text_harmless_can_be_forbidden() {
    let desk =
        desk("revealed_bits = 257\n[documents]\ntrusted = true\n[security]\nstring_bits = 49\n");
    desk.edit("lazaret.toml", "approval = \"when_tainted\"", "trusted = true");
    let found = breaches(&desk, "forbid = ['trusted-documents', 'trusted-results', 'raised-bits']");
    assert_eq!(
        rules(found),
        ["trusted-documents", "trusted-results", "raised-bits", "raised-bits"]
    );
}

#[test]
fn a_lock_an_audit_and_signatures_can_be_required() {
    let desk = signed_desk().with("policy.toml", "require = ['lock', 'signatures', 'audit']");
    let run = |more: &str| desk.run(&format!("tiny.wasm a.eml --policy policy.toml {more}"));
    run("").refused(&[REFUSED, "there is no lock"]);
    desk.lazaret("lock tiny.wasm --policy policy.toml").exited(0, &[]);
    assert_eq!(run("").output(), json!({"ok": true}));
    run("--no-journal").refused(&["an audit is required"]);

    std::fs::remove_file(desk.path("tiny.wasm.minisig")).unwrap();
    desk.lazaret("lock").exited(0, &[]);
    run("").refused(&[REFUSED, "`tiny` is not signed"]);
    assert_eq!(rules(errors(&desk, "--policy policy.toml")), ["policy-signatures"]);
}

#[test]
fn a_required_audit_refuses_a_run_that_it_cannot_keep() {
    let desk = Desk::new().at_home().with("home/journal.sqlite", "not a database at all");
    desk.run("triage a.eml").output();
    desk.with("policy.toml", "require = ['audit']")
        .run("triage a.eml --policy policy.toml")
        .refused(&["journal"]);
}

#[test]
fn signers_are_named_and_keys_and_digests_are_revoked() {
    let desk = signed_desk();
    desk.write("lazaret.toml", desk.read("lazaret.toml") + "[agents.tiny]\nwasm = 'tiny.wasm'");
    let found = desk.lazaret("inspect tiny --json").line();
    let (own, other) =
        (desk.read("acme.pub").lines().last().unwrap().to_owned(), keygen(&desk, "other"));
    assert_eq!(breaches(&desk, &format!("signers = ['{own}']\nrevoked = ['{other}']")), [""; 0]);
    assert_eq!(rules(breaches(&desk, &format!("signers = ['{other}']"))), ["policy-signers"; 2]);
    for (revoked, places) in
        [(json!(own), 2), (found["signature"]["key_id"].clone(), 2), (found["sha256"].clone(), 1)]
    {
        assert_eq!(
            rules(breaches(&desk, &format!("revoked = [{revoked}]"))),
            vec!["policy-revoked"; places]
        );
        desk.lazaret("verify tiny.wasm --key acme.pub --policy policy.toml")
            .exited(1, &["revoked"]);
    }

    // With no config, and with a key that nobody has listed.
    let desk = Desk::new().with("tiny.wasm", tiny(json!({}), ""));
    let desk = {
        let key = keygen(&desk, "thief");
        desk.with("policy.toml", format!("revoked = ['{key}']"))
    };
    sign(&desk, "tiny.wasm", "thief");
    desk.run("tiny.wasm --policy policy.toml").refused(&["revoked"]);
}

#[test]
fn an_exception_is_for_one_version_one_rule_and_one_file_until_its_day() {
    let desk = desk("");
    desk.edit("lazaret.toml", "when_tainted", "never");
    let digest = lazaret::Sha::of(&[b"Refund the order that the mail asks about."]);
    let policy = |day: &str| {
        format!(
            "{UNGUARDED}[[exceptions]]\nrule = 'unguarded-write'\nagent = 'desk'\ncapability = 'tool:refund'\nsha256 = '{digest}'\nreason = 'A pilot'\nlast_day = {day}\n"
        )
    };
    assert_eq!(breaches(&desk, &policy("9999-12-30")), [""; 0]);
    desk.lazaret("check --policy policy.toml")
        .exited(0, &["warning: ", "excused until 9999-12-30: A pilot"]);
    desk.write("stricter.toml", UNGUARDED);
    desk.run("desk a.eml --policy policy.toml --policy stricter.toml")
        .refused(&["stricter.toml", &digest.to_string()]);

    assert_eq!(breaches(&desk, &policy("'2020-01-31'")).len(), 1);
    desk.lazaret("check --policy policy.toml").exited(1, &["its exception ended on 2020-01-31"]);
    assert_eq!(
        breaches(&desk, &policy("9999-12-30").replace("tool:refund", "tool:other")).len(),
        1
    );
    assert_eq!(
        breaches(
            &desk,
            &policy("9999-12-30").replace("rule = 'unguarded-write'", "rule = 'signatures'")
        )
        .len(),
        1
    );
    desk.edit("lazaret.toml", "the order", "any order");
    assert_eq!(breaches(&desk, &policy("9999-12-30")).len(), 1);
    desk.lazaret("check --policy policy.toml").exited(1, &["pins another version"]);
}

#[test]
fn each_policy_applies_and_is_named() {
    let desk = locked(desk(""))
        .with("a.toml", "limits.cost_usd = 9")
        .with("b.toml", "hosts = []")
        .with("c.toml", "");
    let lazaret =
        |arguments: &str| ran(desk.command(arguments).env("LAZARET_POLICY", "a.toml:b.toml"), b"");
    lazaret("run desk a.eml --policy c.toml").refused(&["b.toml"]);
    lazaret("doctor --policy c.toml")
        .exited(1, &["ok   policy: a.toml", "and c.toml", "FIX  policy: [tools.refund]"]);
    lazaret("inspect").exited(0, &["a.toml", "! [tools.refund] sends data"]);
    let found = lazaret("inspect triage --json").line();
    assert_eq!(
        found["policies"][1],
        json!({"file": "b.toml", "sha256": lazaret::Sha::of(&[b"hosts = []"])})
    );
    says(&desk.lazaret("doctor").stdout, "policy: none is in force");
}

#[test]
fn a_policy_that_cannot_be_used_stops_every_run_and_says_why() {
    let exception = "[[exceptions]]\nrule = 'signatures'\nagent = 'a'\nlast_day = 2030-01-01\n";
    let whole = format!("{exception}sha256 = '{}'\nreason = 'A pilot'", "0".repeat(64));
    for (policy, cause) in [
        ("host = []", "policy.toml:1:1: unknown key `host`; did you mean `hosts`?"),
        ("forbid = ['unguarded_write']", "did you mean `unguarded-write`?"),
        ("require = ['signature']", "did you mean `signatures`?"),
        ("limits.cost = 1", "`cost_usd`"),
        ("hosts = ['https://a.example/v1']", "no scheme"),
        ("hosts = 'a.example'", "expected a sequence"),
        ("revoked = ['abc']", "a public key, a key's id or a SHA-256"),
        (exception, "missing key `sha256`"),
        (&whole.replace("signatures", "unguarded-write"), "has to name its `capability`"),
        ("[limits]\nhosts = []", "policy.toml:2:1: `hosts` is inside [limits]; move it above"),
        ("[classifications]\nforbid = ['unguarded-write']", "`forbid` is inside [classifications]"),
        (
            &format!("{whole}\nrequire = ['lock']"),
            "policy.toml:7:1: `require` is inside [exceptions]",
        ),
        (&whole.replace("A pilot", " "), "state its `reason`"),
        (&whole.replace("2030-01-01", "'1/2/2030'"), "`last_day` is a date"),
        (&whole.replace("signatures", "revoked"), "unknown value `revoked`"),
    ] {
        let desk = Desk::new().with("policy.toml", policy);
        desk.run("triage a.eml --policy policy.toml").refused(&["so nothing runs", cause]);
        desk.lazaret("check --policy policy.toml").refused(&[cause]);
    }
    let desk = Desk::new();
    let lazaret =
        |arguments: &str| ran(desk.command(arguments).env("LAZARET_POLICY", "gone.toml"), b"");
    lazaret("run triage a.eml").refused(&["gone.toml: cannot read it"]);
    lazaret("doctor").exited(1, &["FIX  policy: ", "gone.toml"]);
    lazaret("runs --limit 1").exited(0, &[]);
}

#[test]
fn an_authors_tests_need_no_lock_or_signature() {
    let desk = Desk::new()
        .with("tiny.wasm", tiny(json!({}), ""))
        .with("cases.toml", "[[case]]\noutput.ok = true");
    desk.write("policy.toml", "require = ['lock', 'signatures', 'audit']\nlimits.cost_usd = 1");
    ran(desk.command("test --agent tiny.wasm").env("LAZARET_POLICY", "policy.toml"), b"")
        .exited(0, &["1 of 1"]);
}

#[test]
fn a_policy_can_require_a_lock_of_the_current_version() {
    let desk = desk("");
    assert_eq!(breaches(&desk, "require = ['current-lock']"), [""; 0]);
    desk.edit("lazaret.lock", "lock_version = 2", "lock_version = 1");
    assert_eq!(rules(errors(&desk, "--policy policy.toml"))[0], "policy-current-lock");
}

#[test]
fn a_call_can_be_denied_and_not_approved_under_a_policy_that_refuses_its_run() {
    let desk = desk("").with("policy.toml", "");
    let call = "{ when = 'refund order', tool_calls = [{ name = 'refund', arguments = '{\"order\": \"1\", \"amount\": 5}' }] }";
    desk.edit("lazaret.toml", "replies = [", &format!("replies = [{call}, "));
    let waiting = desk.run("desk a.eml --record --policy policy.toml").line();
    let run = waiting["run"].as_str().unwrap();
    desk.write("policy.toml", "hosts = []");
    desk.lazaret(&format!("approve {run}")).refused(&[REFUSED]);
    desk.lazaret("approvals").exited(0, &["would call `refund`"]);
    desk.lazaret(&format!("deny {run}")).refused(&[REFUSED, "any answer is kept"]);
    desk.lazaret("approvals").exited(0, &["No call waits"]);
}
