//! What a plan can do.

use super::*;
use crate::support::says;
use crate::trees::puppet::{caveats, ended, output};

const CHASE: &str = r#"count = 0
for order in items(select(orders(), "/orders")):
    if reveal(select(order, "/late"), {"type": "boolean"}):
        notify(note=select(order, "/note"))
        count += 1
{"late": count}
"#;

#[tokio::test]
async fn a_plan_acts_on_text_that_it_never_reads_and_calls_no_model() {
    let office = plan(CHASE, "");
    let report = office.run().await;
    assert_eq!((output(&report), report.spend.model_calls), (&json!({"late": 1}), 0));
    assert_eq!(office.notes(), [format!("{WORDS} 1")]);
}

#[tokio::test]
async fn it_sees_its_input_and_handles_to_its_documents() {
    let source = "[input['n'] + 1, documents[0][1:8], select(documents[0], '/from/address')]";
    let report = plan(source, "").run_with(json!({"n": 1})).await;
    assert_eq!(output(&report), &json!([2, "sealed:", "ana@example.com"]));
    assert_eq!(caveats(&report), [""; 0]);
}

#[tokio::test]
async fn with_text_content_it_reads_the_mail_and_is_tainted() {
    let source = format!("{CAN_WRITE}[documents[0]['subject'], documents[0]['name'], can_write()]");
    assert_eq!(
        plan(&source, "content = 'text'").output().await,
        json!(["Hello", "ana.eml", false])
    );
}

#[tokio::test]
async fn failures_are_exceptions() {
    let source = format!(
        "{RAISED}[raised(it) for it in [
            lambda: find_order(account='acme', rows=0), lambda: find_order(account='acme', rows=1),
            lambda: find_order(account='initech'), lambda: orders(rows='many'), lambda: orders(rows={{1}}),
            lambda: helper(refuse=True), lambda: select([], '/0'), lambda: items(1, 2),
        ]]"
    );
    let office = plan(&source, &agent("helper", "optional = true"));
    let found = office.output().await;
    for (index, start) in [
        "LookupError: not_found: ",
        "RuntimeError: tool_failed: ",
        "PermissionError: permission_denied: ",
        "ValueError: invalid_input: ",
        "TypeError: `orders` takes only JSON, and a set cannot be JSON",
        "RuntimeError: child_failed: `helper` gave no answer (model_failed)",
        "LookupError: not_found: there is nothing at /0",
        "TypeError: `items` got too many positional arguments",
    ]
    .into_iter()
    .enumerate()
    {
        assert!(found[index].as_str().unwrap().starts_with(start), "{start} in {found:#}");
    }
}

#[tokio::test]
async fn a_failure_that_is_not_caught_keeps_its_code_and_gains_its_line() {
    for (call, code) in [
        ("find_order(account='initech')", "permission_denied"),
        ("find_order(account='acme', rows=0)", "tool_failed"),
        ("select(orders(), '/nothing')", "invalid_input"),
    ] {
        let report = plan(&format!("x = 1\n{call}\n"), "").run().await;
        says(ended(&report, code), &format!("at line 2 of plan.py, `{call}`"));
    }
}

#[tokio::test]
async fn a_plan_cannot_do_without_a_child_that_is_not_optional() {
    ended(
        &plan(&format!("{RAISED}raised(lambda: clerk(refuse=True))"), "").run().await,
        "child_failed",
    );
}

#[tokio::test]
async fn awaited_calls_run_at_once() {
    // `meet` returns only when two calls to it are under way.
    let meets = "{'turns': [[['meet', {}]]], 'say': 1}";
    let helper = agent("helper", "allow = ['tool:meet', 'effect:read']");
    for source in [
        "await asyncio.gather(meet(), meet())",
        "await asyncio.gather(*[meet() for _ in range(2)])",
        "calls = []\nfor _ in range(2):\n    calls.append(meet())\nawait asyncio.gather(*calls)",
        "await asyncio.gather(*[meet()] + [meet()])",
        "async def one():\n    return await meet()\nawait asyncio.gather(one(), one())",
        &format!("await asyncio.gather(helper(**{meets}), helper(**{meets}))"),
        &format!("await asyncio.gather(helper(**{meets}), meet())"),
    ] {
        let found = plan(&format!("import asyncio\norders()\n{source}"), &helper).output().await;
        assert_eq!(found.as_array().unwrap().len(), 2, "{source}");
    }
}

#[tokio::test]
async fn a_call_is_made_whether_or_not_it_can_be_seen_to_be_awaited() {
    let source = "import asyncio
def tell(text):
    result = notify(note=text)
    return 'told'
async def look():
    result = notify(note='a')
    return await result
results = [notify(note='b')]
results = await asyncio.gather(*results)
results.append(notify(note='c'))
by_name = {'d': notify(note='d')}
await asyncio.gather(look(), *by_name.values())
[await it for it in [notify(note='e')]], tell('f'), await(select([1], '/0'))";
    let office = plan(source, "");
    assert_eq!(office.output().await[2], 1);
    assert_eq!(office.notes(), ["b", "c", "d", "a", "e", "f"]);

    let office = plan("import asyncio\nasyncio.gather(notify(note='a'))\n1", "");
    says(ended(&office.run().await, "guest_failed"), "line 2");
    says(&office.log(), "the call to `notify` was never awaited");
}

#[tokio::test]
async fn each_of_the_calls_that_run_at_once_can_fail_alone() {
    let source = "from __future__ import annotations
from asyncio import gather
ended = []
async def one(note):
    try:
        await notify(note=note)
        return 'sent'
    except ValueError:
        return 'refused'
    finally:
        ended.append(note)
kept = await gather(notify(note=2), notify(note='d'), return_exceptions=True)
[await gather(one('a'), one(1), one('c')), len(ended), isinstance(kept[0], ValueError)]";
    assert_eq!(plan(source, "").output().await, json!([["sent", "refused", "sent"], 3, true]));
}

#[tokio::test]
async fn a_failed_call_keeps_its_line_past_an_except_and_in_a_gather() {
    for source in [
        "try:\n    notify(note=5)\nexcept PermissionError:\n    x = 1\nfinally:\n    y = 2\ny",
        "import asyncio\nawait asyncio.gather(notify(note=5), orders())\n1",
    ] {
        says(ended(&plan(source, "").run().await, "invalid_input"), "at line 2 of plan.py");
    }
}

#[tokio::test]
async fn a_handle_that_was_treated_as_its_text_is_not_sent() {
    let source = format!(
        "{RAISED}note = select(orders(), '/orders/0/note')
[raised(lambda: notify(note=it)) for it in [note.upper(), note.title(), f'Late: {{note[:12]}}']]"
    );
    let office = plan(&source, "");
    office
        .output()
        .await
        .as_array()
        .unwrap()
        .iter()
        .for_each(|it| says(it.as_str().unwrap(), "use `compute`"));
    assert!(office.notes().is_empty());
}

#[tokio::test]
async fn more_awaited_children_than_may_run_at_once_take_turns() {
    let source = "import asyncio\nawait asyncio.gather(*[clerk(say=n % 2 == 0) for n in range(5)])";
    let found = plan(source, "limits.concurrent = 2").output().await;
    assert_eq!(found, json!([true, false, true, false, true]));
}

#[tokio::test]
async fn the_rest_of_its_scope_is_there_too() {
    let source = "from datetime import date, datetime
print('to the', 'log')
write_file('notes', 'b.txt', 'new')
[date.today().year > 2000, datetime.now().date() >= date(2000, 1, 1), date(2026, 3, 4),
 list_files('notes', '.'), read_file(folder='notes', path='a.txt'), unseal(select(orders(), '/orders/0/id'))]";
    let office = plan(source, "");
    let expected = json!([true, true, "2026-03-04", ["a.txt", "b.txt"], "noted", 0]);
    assert_eq!(office.output().await, expected);
    assert_eq!((&*office.log(), &*office.desk.read("notes/b.txt")), ("to the log\n", "new"));
}

#[tokio::test]
async fn a_plan_is_a_child_or_a_branch_like_any_other() {
    let child = format!("[agents.helper]\nplan = 'plan.py'\n{}", allow_for_helper());
    let desk = || Desk::new().with("plan.py", "{'first': select(orders(), '/orders/0/note')}");
    let parent =
        "instructions = 'Be main.'\ncontent = 'sealed'\ninput_schema = {}\noutput_schema = {}";
    let office = Office::new(desk(), &format!("{parent}\n{child}"), &[]);
    let report = office.run_with(json!({"turns": [[["helper", {}]]], "say": "@/0"})).await;
    assert_eq!(output(&report), &json!({"first": format!("{WORDS} 0")}));
    assert!(!office.told("Be main.").contains(WORDS));

    let office = Office::new(desk(), &format!("branches = [{{ agent = 'helper' }}]\n{child}"), &[]);
    assert_eq!(office.output().await["branches"][0]["output"]["first"], format!("{WORDS} 0"));
}

#[tokio::test]
async fn a_function_that_a_branch_was_not_given_is_denied() {
    let child = format!("[agents.helper]\nplan = 'plan.py'\n{}", allow_for_helper());
    let kept = Vec::from_iter(RIGHTS.split_whitespace().filter(|it| *it != "tool:notify"));
    let main =
        format!("{}branches = [{{ agent = 'helper', allow = {kept:?} }}]\n{child}", allow_all());
    let office = Office::new(Desk::new().with("plan.py", "notify(note='x')"), &main, &[]);
    says(ended(&office.run().await, "child_failed"), "permission_denied: the plan called `notify`");
    assert!(office.notes().is_empty());
}
