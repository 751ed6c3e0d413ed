//! Further questions to a child that has answered.

use lazaret::children::Child;

use super::*;
use crate::support::says;
use crate::trees::puppet::{ended, output};

const WRITER: &str =
    "content = 'sealed'\nallow = ['tool:notify', 'tool:orders', 'effect:read', 'effect:write']";

#[tokio::test]
async fn a_follow_up_goes_on_with_the_conversation_that_it_names() {
    let source = "clerk(say='one'), clerk(say='two')
follow_up(clerk, 'Q: say again', call=0)
[follow_up(clerk, 'Q: all', call=0), follow_up('clerk', 'Q: all')]";
    let report = plan(source, "").run().await;
    let [first, second] = [0, 1].map(|index| output(&report)[index].as_array().unwrap());
    says(first[0].as_str().unwrap(), WORDS);
    assert_eq!(first[1..], ["\"one\"", "Q: say again", "\"again\"", "Q: all"]);
    assert_eq!(second[1..], ["\"two\"", "Q: all"]);

    let runs = &report.children;
    let [one, two] = [0, 1].map(|index| Some(runs[index].run));
    assert_eq!(Vec::from_iter(runs.iter().map(|it| it.follows)), [None, None, one, one, two]);
    assert!(runs.iter().all(|it| it.tainted_by.is_some()));
    assert_eq!(report.spend.model_calls, 5);
}

#[tokio::test]
async fn it_keeps_its_handles_and_takes_new_ones() {
    let source = "helper(turns=[[['orders', {'rows': 1}]]], say=True)
follow_up(helper, f'Q: all {select(documents[0], \"/subject\")}')";
    let office = plan(source, &agent("helper", WRITER));
    // The model repeats its turns, and the host opens the handles that are in them.
    let turns = office.output().await;
    says(turns[2].as_str().unwrap(), &format!("{WORDS} 0"));
    assert_eq!(turns[4], "Q: all Hello");
    assert!(!office.told("Be helper.").contains("Hello"));
}

#[tokio::test]
async fn it_takes_its_parents_present_taint() {
    for (between, writes) in [("", 1), ("unseal(orders())", 0)] {
        let office = plan(
            &format!("helper(say=True)\n{between}\nfollow_up(helper, 'Q: write')"),
            &agent("helper", WRITER),
        );
        let report = office.run().await;
        assert_eq!(office.notes().len(), writes);
        assert_eq!([0, 1].map(|at| report.children[at].tainted_by.is_some()), [false, writes == 0]);
    }
}

#[tokio::test]
async fn it_keeps_its_scope_and_is_not_passed_another_accounts_text() {
    let source = format!(
        "{RAISED}helper(say=True)
[raised(lambda: follow_up(helper, f'Q: say {{find_order(account=it)}}')) for it in ['acme', 'globex']]"
    );
    let found = plan(&source, &agent("helper", "accounts = ['acme']")).output().await;
    assert_eq!(found[0], Value::Null);
    says(
        found[1].as_str().unwrap(),
        "PermissionError: permission_denied: a handle holds text from outside",
    );
}

#[tokio::test]
async fn there_must_be_a_conversation_to_go_on_with() {
    let source = format!(
        "{RAISED}before = raised(lambda: follow_up(clerk, 'Q: all'))
clerk(say=1), raised(lambda: helper(refuse=True))
[before, raised(lambda: follow_up(clerk, 'Q: all', call=1)), raised(lambda: follow_up(helper, 'Q: all')),
 raised(lambda: follow_up(orders, 'Q: all'))]"
    );
    let found = plan(&source, &agent("helper", "optional = true")).output().await;
    let causes = ["no such call", "no such call", "has not answered", "one of the plan's agents"];
    causes.into_iter().zip(0..).for_each(|(cause, at)| says(found[at].as_str().unwrap(), cause));
}

#[tokio::test]
async fn it_is_paid_for_by_its_parent() {
    let office = plan("clerk(say=1)\nfollow_up(clerk, 'Q: all')", "limits.model_calls = 1");
    says(ended(&office.run().await, "child_failed"), "budget_exceeded");
}

#[tokio::test]
async fn a_model_is_offered_follow_ups_once_a_child_has_answered() {
    let main =
        "instructions = 'Be main.'\ncontent = 'sealed'\ninput_schema = {}\noutput_schema = {}";
    let office = Office::new(Desk::new(), main, &[]);
    let again = json!([["follow_up", {"agent": "clerk", "question": "Q: say more"}]]);
    let script =
        json!({"turns": [again, [["clerk", {"say": 1}]], again], "say": ["@/0/error/code", "@/2"]});
    assert_eq!(output(&office.run_with(script).await), &json!(["unknown_tool", "more"]));
    assert!(!office.told("Be main.").contains("\"more\""));
}

#[tokio::test]
async fn a_program_follows_a_run_by_its_id_and_only_its_own_children() {
    let runtime = Runtime::new(plan("1", "").config).unwrap();
    let report = runtime.supervise("lead", Input::documents("", []), async |run| {
        let first = run.spawn(Child::new("clerk").input(json!({"say": 1})).accounts(&["acme"]))?;
        first.join().await?;
        let follow = |id| Child::new("clerk").follow_up(id, "Q: say more");
        let ended = run
            .call(&[follow(first.id()), follow(run.id()), follow(first.id()).input(json!({}))])
            .await?;
        Ok(ended
            .into_iter()
            .map(|it| it.map_or_else(|no| no.code.as_str().into(), |it| it.into_output()))
            .collect())
    });
    let report = report.await.unwrap();
    assert_eq!(output(&report), &json!(["more", "invalid_input", "invalid_input"]));
    assert_eq!(report.children[1].scope, report.children[0].scope);
}
