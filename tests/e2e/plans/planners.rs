//! Plans that a model writes.

use super::*;
use crate::support::says;
use crate::trees::puppet::{caveats, ended, output};

const FIRST_NOTE: &str = "select(orders(), '/orders/0/note')";

#[tokio::test]
async fn a_planner_is_shown_signatures_and_its_input_and_never_a_strangers_text() {
    let reply =
        format!("Here it is:\n```python\nnotify(note={FIRST_NOTE})\ninput['task']\n```\nDone.");
    let office = planner(&[&reply], "output_schema.type = 'string'");
    let report = office.run_with(json!({"task": "chase them"})).await;
    assert_eq!((output(&report), report.spend.model_calls), (&json!("chase them"), 1));
    assert_eq!(office.notes(), [format!("{WORDS} 0")]);
    let told = office.told("Chase.");
    for part in [
        r#"Input: {"task":"chase them"}"#,
        "def notify(*, account: Any = ..., note: str | Handle = ...) -> Any:",
        "def find_order(",
        "Lists the orders.",
        "def clerk(**others: Any)",
        "def reveal(",
        r#"{"type":"string"}"#,
    ] {
        says(&told, part);
    }
    assert!(!told.contains(WORDS) && !told.contains("ana"), "{told}");
}

#[tokio::test]
async fn a_plan_that_fails_before_a_write_gets_one_repair_from_a_code_and_a_line() {
    for (first, told) in [
        ("x = 1\nif x", "SyntaxError at line 2"),
        ("x = 1\nwipe()", "NameError at line 2"),
        ("x = 1\nnotify(note=7)", "invalid_input at line 2"),
        ("x = 1\nselect(orders(), '/gone')", "not_found at line 2"),
        ("x = 1\n'no number'", "invalid_output at line 2"),
        (&format!("x = 1\nraise ValueError(unseal({FIRST_NOTE}))"), "ValueError at line 2"),
        (
            &format!("x = 1\nraise ValueError('invalid_input: ' + unseal({FIRST_NOTE}))"),
            "invalid_input at line 2",
        ),
    ] {
        let office = planner(&[first, "7"], "output_schema.type = 'integer'");
        assert_eq!(office.output().await, 7);
        says(&office.told("Chase."), &format!("The plan failed with {told}."));
        assert!(!office.told("Chase.").contains(WORDS));
    }
    let report = planner(&["1 / 0", "\n\nx = 1\n[][0]", "7"], "").run().await;
    assert_eq!(ended(&report, "guest_failed"), "the plan raised IndexError, at line 2 of the plan");
    assert_eq!(report.spend.model_calls, 2);
}

#[tokio::test]
async fn there_is_no_repair_once_something_may_have_been_written() {
    let helper = agent("helper", "allow = ['tool:notify', 'effect:write']");
    for write in ["notify(note='a')", "write_file('notes', 'b.txt', 'a')", "helper(say=1)"] {
        let office = planner(&[&format!("{write}\n1 / 0"), "7"], &helper);
        ended(&office.run().await, "guest_failed");
        assert!(!office.told("Chase.").contains("The plan failed"), "{write}");
    }
}

#[tokio::test]
async fn bits_and_taint_carry_over_to_the_repaired_plan() {
    let looking =
        |times| format!("it = orders()\n[select(it, '/orders') for _ in range({times})]\n");
    for (first, can_write) in
        [(looking(100), true), (looking(200), false), (format!("unseal({FIRST_NOTE})\n"), false)]
    {
        let office = planner(
            &[&format!("{first}1 / 0"), &format!("{CAN_WRITE}{}can_write()", looking(100))],
            "",
        );
        assert_eq!(office.output().await, can_write, "{first}");
    }
}

#[tokio::test]
async fn the_input_of_a_tainted_parent_is_kept_from_a_planner() {
    let child = format!(
        "[agents.helper]\nplanner = true\ninstructions = 'Chase.'\ninput_schema.properties.task.type = 'string'\n{}",
        allow_for_helper()
    );
    let desk = Desk::new().with("plan.py", "helper(task=documents[0]['text'])");
    let main = format!("plan = 'plan.py'\ncontent = 'text'\n{child}");
    let office =
        Office::new(desk, &main, &[&format!("{CAN_WRITE}[input['task'][:5], can_write()]")]);
    let report = office.run().await;
    assert_eq!(output(&report), &json!(["Order", false]));
    says(&caveats(&report)[0], "call_denied");
    says(&office.told("Chase."), "You cannot see `input`. It fits: ");
    assert!(!office.told("Chase.").contains(WORDS));
}

#[tokio::test]
async fn so_is_that_of_a_parent_that_has_learned_more_than_the_planner_may() {
    let child = format!(
        "[agents.helper]\nplanner = true\ninstructions = 'Chase.'\ninput_schema = {{}}\n{}",
        allow_for_helper()
    );
    let source =
        "it = orders()\n[select(it, '/orders') for _ in range(300)]\nhelper(task='spelt out')";
    let office = Office::new(
        Desk::new().with("plan.py", source),
        &format!("plan = 'plan.py'\n{child}"),
        &["1"],
    );
    assert_eq!(office.output().await, 1);
    assert!(!office.told("Chase.").contains("spelt out"));
}

#[tokio::test]
async fn a_plan_is_found_in_an_indented_fence() {
    assert_eq!(
        planner(&["1. Do this:\n   ```python\n   if True:\n       x = 7\n   x\n   ```"], "")
            .output()
            .await,
        7
    );
}

#[test]
fn a_planner_whose_model_is_not_in_scope_is_refused_before_it_runs() {
    let desk = Desk::new().with("lazaret.toml", "agents.main = { planner = true, instructions = '' }\nmodels.default = { api = 'scripted', replies = [] }");
    says(&desk.run("main").ended("blocked", "import_denied"), "`model:default`");
}
