//! Accounts and classifications, on tool calls and on documents.

use lazaret::children::Child;
use lazaret::tool::Effect;
use lazaret::{Document, Input, Runtime};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::says;

const RIGHTS: &str = "agent:delegate agent:worker tool:look effect:read";

fn tables(scope: &str) -> String {
    format!("{scope}\n{}", agent("worker", &allow("tool:look effect:read")))
}

#[tokio::test]
async fn a_child_locked_to_one_account_cannot_name_another() {
    let (look, calls) = echo(Effect::Read);
    let config = config(RIGHTS, &tables("")).tool("look", look.account_argument("account"));
    let tries = [
        json!({"account": "globex"}),
        json!({}),
        json!({"account": ["acme", "globex"]}),
        json!({"account": "acme "}),
        json!({"account": "acme", "Account": "globex"}),
        json!(r#"{"account": "globex", "account": "acme"}"#),
        json!({"account": "acme"}),
    ];
    let script = json!({"turns": [tries.map(|arguments| json!(["look", arguments]))]});
    let report = lead(config, async |run| {
        Ok(run.spawn(worker(script).accounts(&["acme"]))?.join().await?.into_output())
    })
    .await;
    let (denied, unfit) = ("permission_denied", "invalid_input");
    assert_eq!(refusals(output(&report)), [denied, denied, denied, denied, unfit, unfit, "-"]);
    assert_eq!(*calls.lock().unwrap(), [json!({"account": "acme"})]);
    says(&caveats(&report)[0], "call_denied: `worker` was denied a call: the `account` of");
}

#[tokio::test]
async fn a_classified_tool_is_for_those_who_hold_the_class() {
    let look = echo(Effect::Read).0.classification("billing");
    let config = config(RIGHTS, &tables("classifications = ['billing']")).tool("look", look);
    let report = lead(config, async |run| {
        let asks = [&["billing", "health"][..], &[]]
            .map(|classes| worker(json!({})).classifications(classes));
        let answers = run.call(&asks).await?;
        Ok(answers.into_iter().map(|answer| answer.unwrap().output()["tools"].clone()).collect())
    })
    .await;
    assert_eq!(output(&report), &json!([["look"], []]));
    assert_eq!(json!(report.children[0].dropped.classifications), json!(["health"]));
}

/// The capital letters that stand alone on a line of what the child was shown.
fn letters(seen: &Value) -> String {
    seen["opening"].as_str().unwrap().lines().filter(|line| line.len() == 1).collect()
}

#[tokio::test]
async fn a_child_is_handed_only_the_documents_within_its_scope() {
    let document = |letter: &str| Document::new("note.txt", letter);
    let input = Input::labelled(
        "",
        [
            document("A").account("acme"),
            document("G").account("globex"),
            document("B").account("acme").classification("billing"),
            document("S").shared(),
            document("U"),
        ],
    );
    let acme = || Child::new("worker").accounts(&["acme"]);
    let children =
        [Child::new("worker"), acme(), acme().classifications(&[]), acme().documents(&[1, 3])];
    let runtime = Runtime::new(with_worker("classifications = ['billing']")).unwrap();
    let supervised = runtime.supervise("lead", input, |run| async move {
        let beyond = run.call(&[acme().documents(&[5])]).await?.remove(0).unwrap_err();
        says(&beyond.message, "a document that this run does not hold");
        Ok(run.call(&children).await?.into_iter().map(|it| letters(it.unwrap().output())).collect())
    });
    let report = supervised.await.unwrap();
    assert_eq!(output(&report), &json!(["AGBSU", "ABS", "AS", "S"]));
    assert_eq!(Vec::from_iter(report.children.iter().map(|child| child.withheld)), [0, 2, 3, 1]);
    says(&caveats(&report)[0], "documents_withheld: `worker` is restricted to accounts");
}

#[tokio::test]
async fn what_a_parent_fetched_once_goes_to_the_children_that_could_have_fetched_it() {
    let (look, calls) = echo(Effect::Read);
    let rights = format!("{RIGHTS} agent:blind");
    let tables = agent("boss", &allow(&rights))
        + &agent("worker", "accounts = ['acme']")
        + &agent("blind", "accounts = []");
    let config =
        config(&rights, &tables).tool("look", look.account_argument("account").as_document());
    let script = json!({"turns": [
        [["look", {"account": "acme", "note": "ANVILS"}], ["look", {"account": "globex", "note": "GLOBES"}]],
        [["worker", {}], ["blind", {}]],
    ]});
    let report = run(config, "boss", script).await;
    let results = &output(&report)["results"];
    let opening = results[2]["opening"].as_str().unwrap();
    assert!(opening.contains("ANVILS") && !opening.contains("GLOBES"), "{opening}");
    assert_eq!((&results[3]["opening"], calls.lock().unwrap().len()), (&json!("Begin."), 2));
}

#[tokio::test]
async fn an_input_outside_the_root_scope_is_not_read() {
    let input = Input::labelled("", [Document::new("a.txt", "G").account("globex")]);
    let report = run_on(with_worker("accounts = ['acme']"), "worker", json!({}), input).await;
    says(ended(&report, "permission_denied"), "outside the agent's scope");
    assert_eq!(report.spend.fuel, 0);
}
