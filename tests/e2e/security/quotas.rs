//! Quotas, across runs and processes.

use std::process::Stdio;

use lazaret::tool::Quota;

use super::*;
use crate::recovery::refunds::{self, Refunds, Step};
use crate::support::{Desk, says};

const ONCE: &str = "{ per = 'args.mail', calls = 1 }";

/// Mail number N asks for a refund with `mail` N.
fn desk(shop: &Refunds, quotas: &str) -> Desk {
    let desk = shop.desk(10, "").at_home();
    desk.edit(
        "lazaret.toml",
        "approval = 'never'",
        &format!("approval = 'never'\nquotas = [{quotas}]"),
    );
    desk
}

fn used(desk: &Desk, flags: &str) -> Vec<f64> {
    let lines = desk.lazaret(&format!("quotas --json {flags}")).lines();
    lines.iter().map(|line| line["used"].as_f64().unwrap()).collect()
}

#[test]
fn fifty_copies_of_a_mail_in_three_processes_get_one_refund() {
    let shop = Refunds::open();
    let desk = desk(&shop, ONCE);
    (0..50).for_each(|copy| desk.write(&format!("copies/{copy}.eml"), refunds::mail(7)));
    let start = |_| {
        desk.command("run desk copies").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut process in [0; 3].map(start) {
        assert!(process.wait().unwrap().success());
    }
    shop.assert_paid_once([7]);
    let audit = desk.lazaret("audit export").stdout;
    assert_eq!(
        [r#""write_began""#, r#""rule":"quota "#].map(|it| audit.matches(it).count()),
        [1, 149]
    );
    desk.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn only_a_reset_clears_a_count_and_it_is_audited() {
    let shop = Refunds::open();
    let desk = desk(&shop, ONCE).with("big.eml", refunds::mail(987_654_321));
    let run = desk.run("desk big.eml --record").line()["run"].clone();
    desk.run("desk in/0001.eml").output();
    desk.lazaret(&format!("erase {}", run.as_str().unwrap())).exited(0, &[]);
    desk.lazaret("prune --before 2999-01-01").exited(0, &["2 runs"]);
    let journal = std::fs::read(desk.path("home/journal.sqlite")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains("987654321"));
    says(
        &desk.run("desk big.eml").stdout,
        "would go over its quota 1 (1 call per `args.mail`, ever)",
    );

    desk.edit("lazaret.toml", ONCE, "{ per = ' args.mail ', calls = 2 }");
    desk.run("desk big.eml big.eml").exited(0, &[]);
    assert_eq!((shop.paid()[&987_654_321], used(&desk, "--key 987654321")), (2, vec![2.0]));

    desk.lazaret("quotas reset refnud").refused(&["no quota matches"]);
    desk.lazaret("quotas reset refund --key 987654321").exited(0, &["Reset 1 count"]);
    assert_eq!((used(&desk, "--key 987654321"), used(&desk, "")), (vec![0.0], vec![1.0]));
    desk.run("desk big.eml").output();
    assert_eq!(shop.paid()[&987_654_321], 3);
    let audit =
        desk.lazaret("audit export").exited(0, &[r#""event":"quota_reset","tool":"refund""#]);
    assert!(!audit.stdout.contains("987654321"));
    desk.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn a_call_takes_all_of_its_quotas_or_none() {
    let shop = Refunds::open();
    let desk =
        desk(&shop, &format!("{ONCE}, {{ sum = 'args.mail', maximum = 10, every = 'month' }}"));
    desk.run("desk in/0006.eml in/0005.eml in/0004.eml --jobs 1").exited(0, &[]);
    shop.assert_paid_once([4, 6]);
    assert_eq!(used(&desk, "--key 5"), [0.0]);
    desk.lazaret("quotas").exited(0, &["MAXIMUM", "args.mail", "never", "-01 00:00:00 UTC"]);
}

#[test]
fn it_is_given_back_only_if_the_write_surely_did_not_happen() {
    let shop = Refunds::open();
    let desk = desk(&shop, ONCE);
    shop.fail(|step, _| (step == Step::Refund).then_some(422));
    desk.run("desk in/0001.eml").output();
    assert_eq!(used(&desk, ""), [0.0]);

    shop.fail(|step, _| (step == Step::Refund).then_some(502));
    for (mail, finding, left) in [(2, "--done", 1.0), (3, "--not-done", 0.0)] {
        let message = desk
            .run(&format!("desk in/000{mail}.eml --record"))
            .ended("outcome_unknown", "outcome_unknown");
        assert_eq!(used(&desk, &format!("--key {mail}")), [1.0]);
        let call =
            message.split("lazaret settle ").nth(1).unwrap().split([' ', '`']).next().unwrap();
        desk.lazaret(&format!("settle {call} {finding}")).exited(0, &[]);
        assert_eq!(used(&desk, &format!("--key {mail}")), [left]);
        if left == 0.0 {
            shop.recover();
            desk.lazaret(&format!("resume {}", call.split('.').next().unwrap())).exited(0, &[]);
            assert_eq!(used(&desk, "--key 3"), [1.0]);
        }
    }
}

#[test]
fn a_quota_that_cannot_be_stored_denies_the_write() {
    let shop = Refunds::open();
    let desk = desk(&shop, ONCE);
    says(&desk.run("desk in/0001.eml --no-journal").stdout, "there is no journal to count it in");
    desk.write(
        "home/journal.sqlite",
        "not a database, and long enough to be taken for a damaged one",
    );
    desk.run("desk in/0001.eml").exited(1, &["could not be recorded"]);
    shop.assert_paid_once([]);
}

#[tokio::test]
async fn a_negative_amount_frees_nothing_and_a_missing_key_denies() {
    let (folder, (config, _), (pay, _)) =
        (tempfile::tempdir().unwrap(), office("tool:pay", "", ""), echo(Effect::Write));
    let quota = Quota::sum("args.account", 0.3).unwrap().per("args.note").unwrap();
    let config = config.tool("pay", pay.quota(quota)).journal(folder.path().join("journal"));
    let calls = [
        json!({"note": "a", "account": 0.1}),
        json!({"note": "A ", "account": 0.2}),
        json!({"note": "a", "account": -5}),
        json!({"note": "a", "account": 0.01}),
        json!({"note": "b", "account": 1e300}),
        json!({"note": "b", "account": "0.1"}),
        json!({"account": 0.1}),
        json!({"note": "b", "account": 0.3}),
    ];
    let report = boss(config, &calls.map(|arguments| json!(["pay", arguments]))).await;
    let were_made = Vec::from_iter(refusals(output(&report)).iter().map(|code| code == "-"));
    assert_eq!(were_made, [true, true, true, false, false, false, false, true]);
}
