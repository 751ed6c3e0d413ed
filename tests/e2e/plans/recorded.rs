//! Plans through the command: approvals, kills, replays and saved plans.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::journal::shop::Shop;
use crate::support::{Desk, Ran, ran, says};

const RIGHTS: &str =
    "allow = ['tool:pay', 'tool:look', 'effect:read', 'effect:write', 'text:select']";

const PAYING: &str = "subject = compute(lambda mail: mail['subject'].upper(), documents[0])
for amount in [1, 2, 3]:
    if reveal(look(), {'type': 'boolean'}):
        pay(amount=amount, note=subject)
{'paid': subject}
";

/// The shop's tools, with `pay` in [tools.pay], and a scripted model that replies with `PAYING`.
fn desk(shop: &Shop, pay: &str, main: &str) -> Desk {
    let config = shop.config(pay);
    let tools = &config[config.find("[tools.look]").unwrap()..];
    let scope = RIGHTS.replace("['", "['model:default', '");
    let model = format!("[models.default]\napi = 'scripted'\nreplies = [{{ text = {PAYING:?} }}]");
    let config = format!("scope.{scope}\n{model}\n{tools}[agents.main]\n{RIGHTS}\n{main}\n");
    Desk::new().at_home().with("plan.py", PAYING).with("lazaret.toml", config)
}

fn payments() -> Vec<Value> {
    [1, 2, 3].map(|amount| json!({"amount": amount, "note": "REFUND"})).into()
}

fn about(desk: &Desk, command: &str, line: &Value) -> Ran {
    desk.lazaret(&format!("{command} {}", line["run"].as_str().unwrap()))
}

const FILE: &str = "plan = 'plan.py'";
const PLANNER: &str = "planner = true\ninstructions = 'Pay.'";

#[test]
fn a_plan_waits_for_each_approval_and_replays() {
    for main in [FILE, PLANNER] {
        let shop = Shop::open();
        let desk = desk(&shop, "approval = 'always'", main);
        let mut line = desk.run("main a.eml --record").line();
        for paid in 0..3 {
            assert_eq!((&line["status"], shop.payments().len()), (&json!("suspended"), paid));
            let call = desk.lazaret("approvals --json").line()["call"].take();
            line = desk.lazaret(&format!("approve {}", call.as_str().unwrap())).line();
        }
        assert_eq!((&line["output"], shop.payments()), (&json!({"paid": "REFUND"}), payments()));
        assert_eq!(line["spend"]["model_calls"], u32::from(main == PLANNER));
        assert_eq!(about(&desk, "replay", &line).line(), line);
        assert_eq!(shop.seen("/").len(), 6);
        says(&about(&desk, "show", &line).stdout, "   4          pay(amount=amount, note=subject)");
    }
}

#[test]
fn a_waiting_run_keeps_its_plan_and_quotes_that_after_the_file_is_edited() {
    let shop = Shop::open();
    let desk = desk(&shop, "approval = 'always'", FILE);
    assert_eq!(desk.run("main a.eml --record").line()["status"], "suspended");
    desk.write("plan.py", format!("{}{PAYING}", "edited = True\n".repeat(4)));
    let call = desk.lazaret("approvals --json").line()["call"].take();
    let line = desk.lazaret(&format!("deny {}", call.as_str().unwrap())).line();
    says(&line["error"].to_string(), "line 4 of plan.py, `pay(amount=amount, note=subject)`");
    assert!(!about(&desk, "show", &line).stdout.contains("edited"));
}

#[test]
fn the_audit_of_a_resumed_plans_piece_names_the_recorded_plan() {
    let shop = Shop::open();
    let plan = "pay(amount=1, note='')\ncompute(lambda mail: mail['subject'], documents[0])\n{}";
    let desk = desk(&shop, "approval = 'always'", FILE).with("plan.py", plan);
    assert_eq!(desk.run("main a.eml --record").line()["status"], "suspended");
    desk.write("plan.py", format!("# Edited.\n{plan}"));
    let call = desk.lazaret("approvals --json").line()["call"].take();
    desk.lazaret(&format!("approve {}", call.as_str().unwrap())).output();
    let entries = desk.lazaret("audit export").lines();
    let digests = Vec::from_iter(entries.iter().filter_map(|it| it["entry"].get("plan_sha256")));
    assert!(digests.len() >= 2 && digests.iter().all(|it| *it == digests[0]), "{digests:?}");
}

#[test]
fn a_plan_that_is_killed_goes_on_and_repeats_no_write() {
    let shop = Shop::open();
    let desk = desk(&shop, "", FILE);
    shop.stall_at(Some(5));
    let mut process =
        desk.command("run main a.eml --record").stdout(Stdio::null()).spawn().unwrap();
    shop.wait_for(3, "/look");
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(shop.payments(), payments()[..2]);

    let run = &desk.lazaret("runs --json").line()["runs"][0];
    assert_eq!(about(&desk, "resume", run).output(), json!({"paid": "REFUND"}));
    assert_eq!(shop.payments(), payments());
}

#[test]
fn a_saved_plan_runs_with_no_planner() {
    let shop = Shop::open();
    let desk = desk(&shop, "", PLANNER);
    let line =
        desk.run("main a.eml --record --save-plan saved.py").exited(0, &["saved.py: saved"]).line();
    about(&desk, "show --save-plan shown.py", &line).exited(0, &[]);
    assert_eq!([desk.read("saved.py"), desk.read("shown.py")], [PAYING; 2]);
    desk.run("main a.eml --save-plan saved.py").refused(&["it exists"]);
    assert_eq!(shop.payments(), payments());

    desk.edit("lazaret.toml", PLANNER, "plan = 'saved.py'");
    let again = desk.run("main a.eml").line();
    assert_eq!((&again["output"], &again["spend"]["model_calls"]), (&line["output"], &json!(0)));
    desk.run("main a.eml --save-plan other.py").refused(&["planner = true"]);
    about(&desk, "show --save-plan other.py", &again).refused(&["no model wrote a plan"]);
}

#[test]
fn a_tainted_planners_plan_is_not_saved() {
    let shop = Shop::open();
    for cause in ["content = 'text'", "revealed_bits = 0"] {
        let desk = desk(&shop, "approval = 'never'", &format!("{PLANNER}\n{cause}"));
        let mut command = desk.command("run main a.eml --record --save-plan saved.py");
        let line = ran(&mut command, b"").exited(1, &["its planner was tainted"]).line();
        assert_eq!(line["status"], "answered");
        about(&desk, "show --save-plan saved.py", &line).refused(&["its planner was tainted"]);
        assert!(!desk.path("saved.py").exists());
    }
}
