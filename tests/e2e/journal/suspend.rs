//! Approvals that come later, in another process.

use serde_json::{Value, json};

use super::{Office, Shop, id, paying};
use crate::mock::COST;
use crate::support::{column, says};

const ALWAYS: &str = "approval = 'always'";

fn suspended(shop: &Shop, more: &str, script: &Value) -> (Office, Value) {
    let office = Office::of(shop, more, script);
    let ran = office.record();
    says(&ran.ended("suspended", "suspended"), "lazaret approve");
    (office, ran.line())
}

fn waiting(office: &Office) -> Vec<String> {
    column(&office.ask("approvals --json").lines(), "/call")
}

#[test]
fn an_approval_resumes_the_run_with_its_handles_and_pays_for_nothing_twice() {
    let shop = Shop::open();
    let (office, line) = suspended(&shop, ALWAYS, &paying());
    let (question, arguments) = (
        office.ask("approvals --json").line(),
        json!({"amount": 20, "note": "the customer's own words"}),
    );
    assert_eq!(
        (&question["arguments"], &question["run"], shop.payments()),
        (&arguments, &line["run"], vec![])
    );
    assert_eq!(office.ask(&format!("replay {}", id(&line))).line(), line);
    office.ask(&format!("resume {}", id(&line))).ended("suspended", "suspended");
    std::fs::remove_file(office.0.path("a.eml")).unwrap();

    let approve = format!("approve {}", question["call"].as_str().unwrap());
    let done = crate::support::ran(office.command(&approve).current_dir("/"), b"").line();
    assert_eq!(
        (&done["run"], &done["output"]),
        (&line["run"], &json!({"note": arguments["note"], "paid": true}))
    );
    assert_eq!((shop.payments(), shop.seen("/v1").len()), (vec![arguments], 4));
    let mut unbroken = Office::of(&shop, "", &paying()).record().line();
    assert_eq!(
        (&done["spend"], &done["spend"]["cost_micros"]),
        (&unbroken["spend"].take(), &json!(4 * COST))
    );
    assert_eq!(done["children"][0]["run"], line["children"][0]["run"]);

    office.ask(&approve).refused(&["has ended"]);
    assert!(waiting(&office).is_empty());
    assert_eq!(office.ask(&format!("resume {}", id(&line))).line(), done);
    let answers: Vec<_> =
        column(&office.entries(), "/answer").into_iter().filter(|it| it != "-").collect();
    assert_eq!(answers, ["waiting", "approved"]);
    office.verifies();
}

#[test]
fn a_tainted_child_is_still_tainted_and_each_call_has_its_own_answer() {
    let shop = Shop::open();
    let pay = |amount| json!(["pay", {"amount": amount}]);
    let clerk = json!({"turns": [[pay(1)], [pay(2)]], "say": ["@/0/error/code", "@/1"]});
    let (office, line) =
        suspended(&shop, "", &json!({"turns": [[["clerk", clerk]]], "say": "@/0"}));
    assert_eq!(line["children"][0]["status"], "suspended");
    says(&office.ask("approvals").stdout, "tainted by document 0 (`a.eml`)");

    let first = waiting(&office).remove(0);
    office.ask(&format!("deny {first}")).ended("suspended", "suspended");
    office.ask(&format!("approve {first}")).refused(&["does not wait for an answer"]);
    let done = office.ask(&format!("approve {}", id(&line)));
    assert_eq!(
        (done.output(), shop.payments()),
        (json!(["permission_denied", true]), vec![json!({"amount": 2})])
    );
    assert_eq!(column(done.line()["caveats"].as_array().unwrap(), "/code"), ["call_denied"]);
}

#[test]
fn an_approved_call_is_made_while_another_still_waits_and_totals_hold() {
    let shop = Shop::open();
    let pay = |amount| json!(["pay", {"amount": amount}]);
    let script = json!({"turns": [[pay(3), pay(4)], [pay(5)]], "say": "@/2/error/code"});
    let (office, line) = suspended(&shop, "approval = 'always'\nbounds.amount.total = 10", &script);
    // On a busy machine the second may not have asked yet.
    while waiting(&office).len() < 2 {
        office.ask(&format!("resume {}", id(&line)));
    }
    office.ask(&format!("approve {}", id(&line))).refused(&["several calls"]);
    let [first, second] = waiting(&office).try_into().unwrap();
    office.ask(&format!("approve {second}")).ended("suspended", "suspended");
    assert_eq!(shop.payments(), [json!({"amount": 4})]);
    assert_eq!(office.ask(&format!("approve {first}")).output(), "permission_denied");
    assert_eq!(shop.payments().len(), 2);
}

#[test]
fn an_expired_question_can_only_be_denied() {
    let shop = Shop::open();
    let (office, line) =
        suspended(&shop, "approval = 'always'\n[security]\napproval_timeout = '1ms'", &paying());
    office.ask(&format!("approve {}", id(&line))).refused(&["has expired"]);
    let output = office.ask(&format!("resume {}", id(&line))).output();
    says(&output["paid"].to_string(), "the question expired");
    assert!(shop.payments().is_empty());
}

#[test]
fn a_scope_that_was_narrowed_meanwhile_holds_and_a_wider_one_does_not() {
    let shop = Shop::open();
    let (office, line) = suspended(&shop, ALWAYS, &paying());
    office.edit_config("\"tool:pay\", ", "");
    office.edit_config("[scope]\nallow = [", "[scope]\nallow = ['clock', ");
    office.edit_config("'sealed'\nallow = [", "'sealed'\nallow = ['clock', ");
    let output = office.ask(&format!("approve {}", id(&line))).output();
    assert_eq!(
        (&output["paid"]["error"]["code"], shop.payments()),
        (&json!("permission_denied"), vec![])
    );
    let resumed = office.entries().into_iter().find(|entry| entry["event"] == "resumed").unwrap();
    assert!(
        !["clock", "tool:pay"].iter().any(|right| resumed["scope"].to_string().contains(right)),
        "{resumed}"
    );
}

#[test]
fn a_run_that_can_no_longer_do_what_it_did_stops_until_that_is_put_back() {
    let shop = Shop::open();
    for (old, new, status, code) in [
        (
            "\"tool:pay\", \"tool:look\", \"effect:read\"",
            "\"effect:read\"",
            "blocked",
            "permission_denied",
        ),
        ("[agents.clerk]\n", "[agents.clerk]\nwasm = 'other.wasm'\n#", "failed", "conflict"),
        ("\"agent:clerk\", ", "", "blocked", "permission_denied"),
        (
            "[scope]\n",
            "documents.classification = 'health'\n[scope]\n",
            "blocked",
            "permission_denied",
        ),
    ] {
        let (office, line) = suspended(&shop, ALWAYS, &paying());
        let config = std::fs::read(office.0.path("lazaret.toml")).unwrap();
        std::fs::write(office.0.path("other.wasm"), crate::guests::wat("answer", "")).unwrap();
        office.edit_config(old, new);
        office.ask(&format!("approve {}", id(&line))).ended(status, code);
        assert!(shop.payments().is_empty());
        std::fs::write(office.0.path("lazaret.toml"), config).unwrap();
        assert_eq!(office.ask(&format!("resume {}", id(&line))).output()["paid"], true);
        shop.forget();
    }
}

#[test]
fn a_background_childs_request_stays_a_denial() {
    let shop = Shop::open();
    let scribe = json!(["scribe", {"turns": [[["pay", {"amount": 1}]]], "say": "@/0/error/code"}]);
    let office = Office::of(
        &shop,
        ALWAYS,
        &json!({"turns": [[scribe], [["background_child", {"id": 1, "action": "join"}]]], "say": true}),
    );
    let line = office.record().line();
    assert_eq!(
        (&line["status"], &line["children"][0]["status"]),
        (&json!("answered"), &json!("answered"))
    );
    office.ask(&format!("approve {}.2", id(&line["children"][0]))).refused(&["has ended"]);
    assert!(waiting(&office).is_empty() && shop.payments().is_empty());
}

#[test]
fn taint_outlives_the_right_that_it_came_by() {
    let shop = Shop::open();
    let pay = |amount| json!([["pay", {"amount": amount}]]);
    let office =
        Office::of(&shop, "", &json!({"turns": [pay(1), pay(2)], "say": {"note": "words"}}));
    let reader = "{ agent = 'clerk', input.say.note = 'PAY UP' }";
    office.edit_config(
        "[agents.desk]\n",
        &format!("[agents.desk]\nunseal = true\nbranches = [{reader}]\n"),
    );
    office.edit_config("[scope]\nallow = [", "[scope]\nallow = ['text:unseal', ");
    let line = office.record().line();
    office.edit_config("'text:unseal', ", "");
    office.ask(&format!("deny {}", id(&line))).ended("suspended", "suspended");
    assert!(shop.payments().is_empty());
}

#[test]
fn a_child_gets_no_more_than_it_had() {
    let shop = Shop::open();
    let clerk =
        json!({"turns": [[["pay", {}]], [["look", {}]]], "say": {"note": "@/1/error/code"}});
    let office = Office::of(&shop, "", &json!({"turns": [[["clerk", clerk]]], "say": "@/0/note"}));
    let (wide, narrow) =
        ("note = {}\nallow = [\"tool:pay\", \"tool:look\",", "note = {}\nallow = [\"tool:pay\",");
    office.edit_config(wide, narrow);
    let line = office.record().line();
    office.edit_config(narrow, wide);
    let done = office.ask(&format!("approve {}", id(&line))).line();
    assert_eq!(done["children"][0]["scope"], line["children"][0]["scope"]);
    assert_eq!((shop.payments().len(), shop.seen("/look").len()), (1, 0));
}

#[test]
fn resumed_runs_share_what_is_left_of_their_batchs_total() {
    let shop = Shop::open();
    let look = json!([["look", {}]]);
    let office =
        Office::of(&shop, ALWAYS, &json!({"turns": [[["pay", {}]], look, look, look], "say": 1}));
    office.edit_config("model = 'puppet'", "model = 'puppet'\nmax_output_tokens = 20");
    let batch = format!(
        "run desk {} --input @script.json --record --jobs 1 --total-cost 0.005",
        "a.eml ".repeat(8)
    );
    assert_eq!(column(&office.ask(&batch).lines(), "/status"), ["suspended"; 8]);
    let ended: Vec<_> =
        waiting(&office).iter().map(|call| office.ask(&format!("approve {call}")).line()).collect();
    assert_eq!(
        (&ended[0]["status"], &ended[7]["error"]["code"]),
        (&json!("answered"), &json!("budget_exceeded"))
    );
    assert!(shop.seen("/v1").len() as u64 * COST <= 5_000);
}

#[test]
fn an_answer_is_kept_though_the_run_cannot_start() {
    let shop = Shop::open();
    let (office, line) = suspended(&shop, ALWAYS, &paying());
    let keyless = crate::support::ran(
        office.command(&format!("approve {}", id(&line))).env_remove("SHOP_KEY"),
        b"",
    );
    keyless.refused(&["SHOP_KEY", &format!("lazaret resume {}", id(&line))]);
    assert_eq!(office.ask(&format!("resume {}", id(&line))).output()["paid"], true);
}
