//! Origins, rules, the questions that they ask, and text around handles.

use lazaret::Question;
use lazaret::tool::{Approval, Bound, Fault, Rule};

use super::*;
use crate::journal::shop::Shop;
use crate::support::{Desk, says};

const DENIED: &str = "permission_denied";

fn rule(condition: &str) -> Rule {
    Rule::require(condition).unwrap()
}

/// It gives a contact, whose `bio` a stranger wrote. It fails if it is given a `note`.
fn contacts() -> Tool {
    let schema = r#"{"properties": {"note": {}, "account": {}}}"#.parse().unwrap();
    let tool = Tool::function(Effect::Read, schema, |call| async move {
        match call.arguments.get("note") {
            Some(_) => Err(Fault::NotFound("nobody")),
            None => Ok(json!({"email": "bo@example.org", "bio": "eve@example.net", "age": 40})),
        }
    });
    tool.output_schema(r#"{"properties": {"email": {}, "bio": {}, "age": {}}}"#.parse().unwrap())
}

fn find() -> Value {
    json!(["find", {}])
}

fn pay(arguments: Value) -> Value {
    json!(["pay", arguments])
}

/// A desk with `find` and `pay`, and the calls that `pay` gets.
fn desk(ruled: impl FnOnce(Tool) -> Tool) -> (Config, Prompts, Calls) {
    let ((config, prompts), (tool, paid)) =
        (office("tool:pay tool:find", "", ""), echo(Effect::Write));
    (config.tool("find", contacts()).tool("pay", ruled(tool)), prompts, paid)
}

/// It says yes to every question.
fn approving(config: Config) -> (Config, Arc<Mutex<Vec<Question>>>) {
    let questions = Arc::<Mutex<Vec<Question>>>::default();
    let asked = questions.clone();
    let config = config.on_approval(move |question| {
        asked.lock().unwrap().push(question);
        async { true }
    });
    (config, questions)
}

fn from_contacts() -> Bound {
    Bound::from_origins(&["tool:find#/email"]).unwrap()
}

#[tokio::test]
async fn an_origin_is_checked_by_value_for_handles_and_for_typed_text() {
    let (config, _, paid) = desk(|pay| pay.bound("account", from_contacts()));
    let calls = [
        pay(json!({"account": "bo@example.org"})),
        find(),
        pay(json!({"account": "@/1/email"})),
        pay(json!({"account": ["bo@example.org", "@/1/email"]})),
        pay(json!({"account": "@/1/bio"})),
        pay(json!({"account": ["@/1/email", "eve@example.net"]})),
        pay(json!({})),
        pay(json!({"account": null})),
    ];
    let report = boss(config, &calls).await;
    assert_eq!(refusals(output(&report)), [DENIED, "-", "-", "-", DENIED, DENIED, "-", "-"]);
    assert_eq!(made(&paid)[0], json!({"account": "bo@example.org"}));
    says(&caveats(&report)[0], "must be a value from `tool:find#/email`");
}

#[tokio::test]
async fn the_input_is_an_origin_and_the_mail_is_not() {
    let (config, _, _) = desk(|pay| pay.bound("note", Bound::from_origins(&["input"]).unwrap()));
    // The script is the input, so the escape keeps the mail's order out of it.
    let calls = [pay(json!({"note": "Bo Lind"})), json!(["pay", r#"{"note": "5510\u0037"}"#])];
    assert_eq!(refusals(output(&boss(config, &calls).await)), ["-", DENIED]);
}

#[tokio::test]
async fn a_rule_sees_only_successful_results_and_the_model_is_told_no_value() {
    let is_known =
        rule("results.find.exists(c, c.email == args.note)").message("Look them up first");
    let (config, prompts, paid) = desk(|pay| pay.sealed_argument("note").rule(is_known));
    let to_bo = pay(json!({"note": "bo@example.org"}));
    let failed = json!(["find", {"note": "bo@example.org"}]);
    let calls =
        [failed, to_bo.clone(), find(), pay(json!({"note": "@/2/bio"})), pay(json!({})), to_bo];
    let report = boss(config, &calls).await;
    assert_eq!(refusals(output(&report)), ["not_found", DENIED, "-", DENIED, DENIED, "-"]);
    assert_eq!(made(&paid).len(), 1);
    says(&prompts.text(), "does not meet its rule 1: Look them up first");
    assert!(!prompts.text().contains("eve@") && !prompts.text().contains("evaluated"));
    says(&caveats(&report)[1], "it could not be evaluated");
}

#[tokio::test]
async fn results_count_across_a_tree_but_only_within_the_callers_accounts() {
    let rights = "tool:pay tool:find effect:read effect:write";
    let config =
        config(&format!("agent:delegate agent:worker {rights}"), &agent("worker", &allow(rights)));
    let (tool, _) = echo(Effect::Write);
    let tool = tool.shared().bound("note", from_contacts()).rule(rule("results.find.size() == 1"));
    let config =
        config.tool("find", contacts().account_argument("account").trusted()).tool("pay", tool);
    let report = lead(config, async |run| {
        let of = |account, script| [worker(script).accounts(&[account])];
        run.call(&of("acme", calling("find", json!({"account": "acme"})))).await?;
        let mut seen = Vec::new();
        for account in ["globex", "acme"] {
            let answer =
                run.call(&of(account, calling("pay", json!({"note": "bo@example.org"})))).await?;
            seen.extend(refusals(answer[0].clone()?.output()));
        }
        Ok(seen.into())
    });
    assert_eq!(*output(&report.await), json!([DENIED, "-"]));
}

#[tokio::test]
async fn a_person_is_asked_only_where_the_operator_says_so_and_cannot_overrule_the_rest() {
    let (config, _, paid) = desk(|pay| {
        let pay = pay.approval(Approval::Never).bound("note", from_contacts().or_ask());
        pay.rule(rule("args.account <= 50").or_ask().message("A large refund"))
            .rule(rule("args.account < 900"))
    });
    let (config, questions) = approving(config);
    let calls = [
        find(),
        pay(json!({"account": 50, "note": "@/0/email"})),
        pay(json!({"account": 51, "note": "@/0/bio"})),
        pay(json!({"account": 900})),
        pay(json!({"account": "51"})),
    ];
    assert_eq!(refusals(output(&boss(config, &calls).await)), ["-", "-", "-", DENIED, DENIED]);
    let questions = questions.lock().unwrap();
    assert_eq!((questions.len(), &questions[0].arguments), (1, &made(&paid)[1]));
    assert_eq!(
        questions[0].reasons,
        [
            "the `note` of a call to `pay` must be a value from `tool:find#/email`",
            "the call to `pay` does not meet its rule 1: A large refund",
            "`note` has text from a result of the tool `find`",
        ]
    );
}

#[tokio::test]
async fn under_always_a_handle_in_any_argument_is_a_question() {
    let (config, _, paid) = desk(|pay| pay.approval(Approval::Always));
    let calls = [ask_clerk(), pay(json!({"note": "@/0/note"}))];
    assert_eq!(refusals(output(&boss(config.clone(), &calls).await)), ["-", DENIED]);
    let (config, questions) = approving(config);
    boss(config, &calls).await;
    assert_eq!(made(&paid), [json!({"note": WORDS})]);
    says(&questions.lock().unwrap()[0].reasons[1], "`note` has text from document 0 (`ana.eml`)");
}

#[tokio::test]
async fn a_handle_in_an_argument_that_an_asking_rule_names_is_a_question() {
    let (config, _, paid) = desk(|pay| pay.rule(rule("args.account <= 50").or_ask()));
    let (config, questions) = approving(config);
    let calls =
        [find(), pay(json!({"account": "@/0/age"})), pay(json!({"account": 1, "note": "@/0/bio"}))];
    assert_eq!(refusals(output(&boss(config, &calls).await)), ["-", "-", "invalid_input"]);
    assert_eq!((made(&paid), questions.lock().unwrap().len()), (vec![json!({"account": 40})], 1));
}

#[tokio::test]
async fn an_argument_in_another_case_gets_round_no_rule() {
    let schema = r#"{"properties": {"to": {}, "amount": {}}, "additionalProperties": true}"#;
    let open =
        Tool::function(Effect::Write, schema.parse().unwrap(), |_| async { Ok(Value::Null) });
    let (config, _, _) = desk(|_| open.bound("to", from_contacts()).rule(rule("args.amount < 5")));
    let calls = [
        json!({"amount": 1, "To": "eve"}),
        json!({"amount": 1, "AMOUNT": 900}),
        json!({"amount": 1}),
    ];
    assert_eq!(refusals(output(&boss(config, &calls.map(pay)).await)), [DENIED, DENIED, "-"]);
}

#[tokio::test]
async fn handles_in_text_open_once_and_every_check_sees_the_joined_value() {
    let (config, prompts, paid) =
        desk(|pay| pay.sealed_argument("note").rule(rule("args.note.size() < 70")));
    let lookalike = format!("$sealed:{:032}", 0);
    let calls = [
        find(),
        json!(["clerk", {"say": {"note": "@@"}}]),
        pay(json!({"note": "Dear {@/0/email} ({@/0/age}), {@/1/note}"})),
        pay(json!({"note": "{@/0/email}".repeat(5)})),
        pay(json!({"account": "To {@/0/email}"})),
        pay(json!({"note": format!("Dear {lookalike}")})),
    ];
    let turns = Vec::from_iter(calls.iter().map(|call| json!([call])));
    let script = json!({"turns": turns, "say": {"seen": "@", "text": "For {@/0/email}."}});
    let report = run_on(config, "boss", script, mail()).await;
    let codes = crate::support::column(output(&report)["seen"].as_array().unwrap(), "/error/code");
    assert_eq!(codes, ["-", "-", "-", DENIED, "invalid_input", "invalid_input"]);
    assert_eq!(made(&paid), [json!({"note": "Dear bo@example.org (40), @@"})]);
    assert_eq!(output(&report)["text"], "For bo@example.org.");
    assert!(!prompts.text().contains("bo@example.org"));
    says(&prompts.text(), "inside other text");
}

#[tokio::test]
async fn opened_text_is_not_opened_again_and_keeps_the_labels_of_each_piece() {
    let (config, _) = office("tool:pay tool:find tool:copy", "", "");
    let (tool, paid) = echo(Effect::Write);
    // It answers with the handle whose digits it was given.
    let copy = Tool::function(Effect::Read, "{}".parse().unwrap(), |call| async move {
        Ok(format!("$sealed:{}", call.arguments["digits"].as_str().unwrap()).into())
    });
    let config = config.tool("find", contacts().account_argument("account")).tool("copy", copy);
    let config = config.tool("pay", tool.sealed_argument("note").account_argument("account"));
    let model = Model::scripted(|prompt| {
        let first: Value = serde_json::from_str(prompt.turns().nth(2).unwrap_or("0")).unwrap();
        match first["email"].as_str().filter(|_| prompt.turns().count() == 3) {
            Some(handle) => lazaret::model::Reply::text("(calling)")
                .tool_call("copy", &json!({"digits": handle[8..]}).to_string()),
            None => play(prompt),
        }
    });
    let calls = [
        json!(["find", {"account": "acme"}]),
        json!(["copy", {}]),
        pay(json!({"account": "globex", "note": "{@/1} and {@/0/email}"})),
        pay(json!({"account": "acme", "note": "See {@/1}"})),
    ];
    let report = boss(config.model("default", model.max_output_tokens(100_000)), &calls).await;
    assert_eq!(refusals(output(&report)), ["-", "-", DENIED, "-"]);
    says(made(&paid)[0]["note"].as_str().unwrap(), "See $sealed:");
}

fn shop_desk(shop: &Shop, more: &str) -> Desk {
    Desk::new()
        .at_home()
        .with("lazaret.toml", shop.config(more).replace("key_env = 'SHOP_KEY'", ""))
}

#[test]
fn a_resumed_run_still_has_its_results_and_the_audit_names_the_rule() {
    let shop = Shop::open();
    let rules = "rules = [{ require = 'results.look == [true]' }, \
                 { require = 'args.amount <= 50', otherwise = 'ask', message = 'A large refund' }]";
    let paying = json!([["pay", {"amount": 80}]]);
    let script = json!({"turns": [paying, [["look", {}]], paying], "say": true});
    let desk = shop_desk(&shop, rules).with("script.json", script.to_string());
    let line = desk.run("desk a.eml --record --input @script.json").line();
    let run = line["run"].as_str().unwrap();
    assert_eq!((&line["status"], shop.payments().len()), (&json!("suspended"), 0));
    desk.lazaret("approvals").exited(0, &["rule 2: A large refund"]);
    desk.lazaret(&format!("approve {run}")).exited(0, &[]);
    assert_eq!((shop.payments(), shop.seen("/look").len()), (vec![json!({"amount": 80})], 1));
    desk.lazaret("audit export").exited(0, &[r#""rule":"results.look == [true]""#]);
    desk.lazaret(&format!("show {run}")).exited(0, &["its rule 1 [results.look == [true]]"]);
}

#[test]
fn inspect_shows_origins_rules_and_quotas_and_the_lock_covers_them() {
    let more = "bounds.note = { from = ['input', 'tool:look#/*'], otherwise = 'ask' }\n\
                rules = [{ require = 'args.amount > 0' }]\n\
                quotas = [{ per = 'args.note', calls = 1 }, { sum = 'args.amount', maximum = 2000, every = 'day' }]\n\
                [documents]\nauthenticated_by = 'mx.shop.example'";
    let desk = shop_desk(&Shop::open(), more);
    desk.edit("lazaret.toml", "[agents.clerk]", "[agents.clerk]\nchecks = ['has(output.note)']");
    let shown = [
        "tool:look#/*",
        "(1) args.amount > 0",
        "(1) 1 call per args.note, ever",
        "2000 at most, each day",
    ];
    desk.lazaret("inspect desk").exited(0, &shown);
    let ways = desk.lazaret("inspect desk --json").line()["ways"].clone();
    let way = ways.as_array().unwrap().iter().find(|way| way["capability"] == "tool:pay").unwrap();
    assert_eq!(
        (&way["rules"], &way["quotas"][0]["calls"]),
        (&json!([{"require": "args.amount > 0"}]), &json!(1))
    );

    desk.lazaret("lock").exited(0, &[]);
    let reviewed = desk.read("lazaret.toml");
    for (old, new, key) in [
        ("'input', ", "", "from"),
        (", otherwise = 'ask'", "", "otherwise"),
        ("amount > 0", "amount > -5", "rules"),
        ("> 0' }", "> 0', otherwise = 'ask' }", "rules"),
        ("rules =", "# ", "rules"),
        ("2000", "2001", "quotas"),
        ("'day'", "'hour'", "quotas"),
        ("mx.shop", "mx.other", "authenticated_by"),
        ("has(output.note)", "true", "checks"),
    ] {
        desk.edit("lazaret.toml", old, new);
        desk.run("desk a.eml").refused(&["departs from the lock", key]);
        desk.write("lazaret.toml", &reviewed);
    }
    desk.lazaret("check").exited(0, &[]);
}

#[test]
fn a_bad_rule_is_a_config_error_with_its_place() {
    let shop = Shop::open();
    let line = shop.config("").lines().count() + 1;
    for (key, entry, cause) in [
        ("rules", "{ require = 'args.amount >' }", "does not parse"),
        ("rules", "{ require = 'args.amuont > 0' }", "did you mean `amount`?"),
        ("rules", "{ require = 'results.lok == []' }", "did you mean `look`?"),
        ("rules", "{ require = 'true', otherwise = 'allow' }", "unknown value `allow`"),
        ("rules", "'args.amount > 0'", "a table such as"),
        ("quotas", "{ per = 'args.order', calls = 1 }", "`order` is not among"),
        ("quotas", "{ calls = 1 }, { calls = 2 }", "counts the same thing"),
    ] {
        let desk = shop_desk(&shop, &format!("{key} = [\n  {entry},\n]"));
        desk.lazaret("inspect desk").refused(&[&format!("lazaret.toml:{line}:"), cause]);
    }
    let place = format!("lazaret.toml:{}:", line - 1);
    for (entry, cause) in [
        ("quotas = [{ sum = 'args.amount' }]", "a `sum` and its `maximum`"),
        ("bounds.note.from = ['look#/id']", "is no origin"),
    ] {
        shop_desk(&shop, entry).lazaret("lock").refused(&[&place, cause]);
    }
    let desk = shop_desk(&shop, "bounds.note.from = ['tool:lok#/id']");
    desk.lazaret("lock").refused(&[&place, "there is no tool `lok`"]);
    desk.edit("lazaret.toml", "lok", "look");
    desk.edit("lazaret.toml", "[tools.look]", "[tools.look]\nquotas = [{ calls = 1 }]");
    desk.lazaret("lock").refused(&["a quota counts writes"]);
}

#[test]
fn a_failed_check_gets_one_repair() {
    let desk = |repaired: &str| {
        let config = format!(
            "scope.allow = ['model:default']\n[agents.clerk]\ninstructions = ''\noutput_schema = {{}}\n\
             checks = [{{ require = 'sum(output.lines) == output.total', message = 'The lines must add up' }}]\n\
             [models.default]\napi = 'scripted'\nreplies = [\
             {{ when = 'The lines must add up', text = '{repaired}' }}, {{ text = '{{\"lines\": [0.1, 0.2], \"total\": 3}}' }}]"
        );
        Desk::new().with("lazaret.toml", config).run("clerk a.eml")
    };
    assert_eq!(desk(r#"{"lines": [0.1, 0.2], "total": 0.3}"#).output()["total"], 0.3);
    for (still_wrong, cause) in
        [(r#"{"lines": [], "total": 1}"#, "it fails a check"), ("{}", "cannot be evaluated")]
    {
        let ran = desk(still_wrong);
        says(&ran.ended("failed", "invalid_output"), cause);
        assert_eq!(ran.line()["spend"]["model_calls"], 2);
    }
}
