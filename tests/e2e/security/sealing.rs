//! Handles: who gets one, and where it can go.

use lazaret::Document;

use super::*;
use crate::support::says;

#[tokio::test]
async fn a_childs_text_is_a_handle_to_its_parent_and_text_to_the_caller() {
    let (config, prompts) = office("", "", "");
    let report =
        run_on(config, "boss", json!({"turns": [[ask_clerk()]], "say": "@/0"}), mail()).await;
    assert_eq!(output(&report), &json!({"kind": "refund", "note": WORDS}));
    says(&prompts.text(), r#""kind":"refund","note":"$sealed:"#);
    assert!(!prompts.text().contains(WORDS));
    assert_eq!(report.children[0].tainted_by.as_deref(), Some("document 0 (`ana.eml`)"));
}

#[tokio::test]
async fn text_that_no_stranger_had_a_hand_in_is_not_sealed() {
    let (config, prompts) = office("tool:rules", "", "");
    let config = config.tool("rules", giving(json!("OUR RULES")).trusted());
    let input = Input::labelled("", [Document::new("ours.txt", "Be kind.").trusted()]);
    run_on(config, "boss", json!({"turns": [[ask_clerk(), ["rules", {}]]]}), input).await;
    assert!(prompts.text().contains(WORDS) && prompts.text().contains("OUR RULES"));
}

#[tokio::test]
async fn an_order_can_be_looked_up_and_acted_on_without_taint() {
    let order = json!({"state": "shipped", "note": WORDS, WORDS: 1});
    let schema = r#"{"properties": {"state": {"enum": ["shipped"]}, "note": {}}}"#.parse().unwrap();
    let ((config, prompts), (pay, paid)) =
        (office("tool:find tool:pay", "", ""), echo(Effect::Write));
    let config = config.tool("find", giving(order.clone()).output_schema(schema)).tool("pay", pay);
    let report = boss(config, &[json!(["find", {}]), json!(["pay", {"note": "@/0/state"}])]).await;
    assert_eq!(
        (made(&paid), &output(&report)["results"][0]),
        (vec![json!({"note": "shipped"})], &order)
    );
    assert!(!prompts.text().contains(WORDS));
}

#[tokio::test]
async fn a_handle_goes_only_to_an_argument_that_takes_one() {
    let ((config, _), (pay, paid)) = (office("tool:pay", "", ""), echo(Effect::Write));
    let calls = [
        ask_clerk(),
        json!(["pay", {"account": ["@/0/note"]}]),
        json!(["pay", {"note": "@/0/note"}]),
    ];
    let report = boss(config.tool("pay", pay.sealed_argument("note")), &calls).await;
    assert_eq!(refusals(output(&report)), ["-", "invalid_input", "-"]);
    assert_eq!(made(&paid), [json!({"note": WORDS})]);
}

#[tokio::test]
async fn a_child_that_reads_opens_a_handle_and_one_that_does_not_passes_it_on() {
    let tables = [
        agent("reader", &allow("")),
        agent("carrier", &format!("content = 'sealed'\n{}", allow(""))),
    ];
    let (config, prompts) = office("agent:reader agent:carrier tool:find", "", &tables.concat());
    let hand_to = |child| json!([[child, {"say": "@/0"}]]);
    let script = json!({"turns": [[["find", {}]], hand_to("reader"), hand_to("carrier")]});
    let report =
        run(config.tool("find", giving(json!(WORDS))).keep_transcripts(), "boss", script).await;
    assert_eq!(output(&report)["results"], json!([WORDS, WORDS, WORDS]));
    let children = report.children.iter();
    let has_read = children
        .map(|it| (it.tainted_by.is_some(), format!("{:?}", it.transcript).contains(WORDS)));
    assert_eq!(Vec::from_iter(has_read), [(true, true), (false, false)]);
    assert!(!prompts.text().contains(WORDS));
}

#[tokio::test]
async fn a_handle_from_another_tree_or_from_nowhere_is_a_refusal() {
    let ((config, prompts), (pay, paid)) = (office("tool:pay", "", ""), echo(Effect::Write));
    let runtime = lazaret::Runtime::new(config.tool("pay", pay.sealed_argument("note"))).unwrap();
    let run = async |script| {
        runtime
            .prepare(runtime.task("boss").unwrap().input(script))
            .await
            .unwrap()
            .run(mail())
            .await
    };
    run(json!({"turns": [[ask_clerk()]]})).await;
    let text = prompts.text();
    let stale = &text[text.rfind("\"$sealed:").unwrap() + 1..][..40];
    for wrong in [stale, "$sealed:", &format!("$sealed:{}", "0".repeat(32))] {
        let calls = json!([["pay", {"note": wrong}], ["clerk", {"say": wrong}]]);
        let codes = json!(["@/0/error/code", "@/1/error/code"]);
        assert_eq!(
            output(&run(json!({"turns": [calls], "say": codes})).await),
            &json!(["invalid_input", "invalid_input"])
        );
        says(
            ended(&run(json!({"say": wrong})).await, "invalid_output"),
            "a handle that this run was not given",
        );
    }
    assert!(made(&paid).is_empty());
}

#[tokio::test]
async fn handles_cannot_swell_an_output_past_its_limit() {
    let (config, _) = office("tool:find", "limits.output_size = '8KiB'", "");
    let script = json!({"turns": [[["find", {}]]], "say": vec!["@/0"; 9]});
    let report = run(config.tool("find", giving(json!("x".repeat(1_000)))), "boss", script).await;
    says(ended(&report, "invalid_output"), "`output_size` of 8 KiB");
}

#[tokio::test]
async fn labels_are_checked_where_a_handle_leaves() {
    let tables = format!(
        "classifications = ['billing']\n[documents]\naccount = 'acme'\n{}",
        agent("globex", &format!("accounts = ['globex']\n{}", allow("")))
    );
    let (config, _) = office("tool:pay tool:echo tool:post tool:bills agent:globex", "", &tables);
    let ((pay, paid), (echo, _)) = (echo(Effect::Write), echo(Effect::Read));
    let config = (config.tool("pay", pay.sealed_argument("note").account_argument("account")))
        .tool("post", echo.clone().sealed_argument("note"))
        .tool("echo", echo.sealed_argument("note").trusted().shared())
        .tool("bills", giving(json!("a bill")).classification("billing"));
    let pay = |account, note| json!(["pay", {"account": account, "note": note}]);
    let calls = [
        ask_clerk(),
        json!(["echo", {"note": "@/0/note"}]),
        json!(["bills", {}]),
        pay("globex", "@/0/note"),
        json!(["globex", {"say": "@/0/note"}]),
        json!(["globex", {"say": "@/1"}]),
        pay("acme", "@/2"),
        json!(["post", {"note": "@/0/note"}]),
        pay("acme", "@/0/note"),
    ];
    let denied = "permission_denied";
    assert_eq!(
        refusals(output(&boss(config, &calls).await)),
        ["-", "-", "-", denied, denied, denied, denied, denied, "-"]
    );
    assert_eq!(made(&paid), [json!({"account": "acme", "note": WORDS})]);
}

#[tokio::test]
async fn each_branchs_fields_keep_their_classes_through_a_supervisor() {
    let plan = format!(
        "[agents.both]\nbranches = [{{ agent = 'clerk', input.say = {{ kind = 'refund', note = '{WORDS}' }} }}]\n"
    );
    let (config, prompts) = office("agent:both", "", &format!("[limits]\ndepth = 2\n{plan}"));
    let alone = run_on(config.clone(), "both", json!({}), mail()).await;
    assert_eq!(alone.outcome.unwrap().untrusted(), ["/branches/0/output/note"]);
    let report = boss(config, &[json!(["both", {}])]).await;
    assert_eq!(output(&report)["results"][0]["branches"][0]["output"]["note"], WORDS);
    assert!(prompts.text().contains(r#""kind":"refund""#) && !prompts.text().contains(WORDS));
}
