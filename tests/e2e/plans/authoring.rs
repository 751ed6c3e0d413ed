//! `new`, `test`, `inspect` and the lock, for plans.

use serde_json::json;

use crate::support::{Desk, column, ran, repository, says};

/// A project from `lazaret new`, whose agent is `chase`.
fn project() -> Desk {
    let desk = Desk::new();
    desk.lazaret("new chase --lang plan").exited(0, &["lazaret test"]);
    desk
}

#[test]
fn a_new_plan_passes_its_cases_and_has_a_stub_of_its_tools() {
    let desk = project();
    desk.lazaret("test chase").exited(0, &["2 of 2 passed"]);
    let stub = desk.read("chase/__builtins__.pyi");
    says(&stub, "def notify(*, text: str | Handle) -> Any:");
    assert_eq!(desk.lazaret("inspect chase --stub --config chase/lazaret.toml").stdout, stub);
    desk.lazaret("build chase --out a.wasm").refused(&["needs no build"]);

    desk.edit("chase/plan.py", "is late:", "is on time:");
    desk.lazaret("test chase").exited(1, &["FAILED  a late order", "is on time", "1 of 2 passed"]);
}

#[test]
fn a_case_meets_the_configs_own_rules() {
    let desk = project();
    desk.edit(
        "chase/lazaret.toml",
        "sealed_arguments",
        "approval = 'always'\nquotas = [{ calls = 1 }]\nsealed_arguments",
    );
    desk.lazaret("test chase").exited(1, &["permission_denied", "line 16 of plan.py"]);
    desk.edit("chase/cases.toml", "documents =", "approve = true\ndocuments =");
    for _ in 0..2 {
        desk.lazaret("test chase").exited(0, &[]);
    }
}

#[test]
fn a_prompt_agent_is_tested_with_a_scripted_model_and_child() {
    let config = "scope.allow = ['model:default', 'agent:delegate', 'agent:clerk']
        models.default = { api = 'anthropic', base_url = 'https://models.example', model = 'claude', key_env = 'NO_SUCH_KEY', usd_per_million_input = 1, usd_per_million_output = 1 }
        agents.clerk = { instructions = 'Read.', output_schema.type = 'string' }
        agents.other = { instructions = 'Idle.', output_schema = {} }
        [agents.desk]
        instructions = 'Decide.'
        content = 'sealed'
        allow = ['agent:delegate', 'agent:clerk']
        output_schema.type = 'string'";
    let cases = r#"[[case]]
        text = "Hello"
        children.clerk.output = "their words"
        models.default = [{ when = "$sealed:", text = '"sealed"' }, { tool_calls = [{ name = "clerk", arguments = "{}" }] }]
        output = "sealed""#;
    let desk = Desk::new().with("lazaret.toml", config).with("cases.toml", cases);
    desk.lazaret("test").refused(&["say which agent to run", "`desk`, `other`"]);
    desk.lazaret("test --agent desk").exited(0, &["1 of 1 passed"]);
    desk.with("cases.toml", format!("agent = 'desk'\n{cases}")).lazaret("test").exited(0, &[]);
}

#[test]
fn inspect_shows_the_source_the_tools_that_it_names_and_only_the_imports_of_its_scope() {
    let desk = project();
    desk.edit("chase/plan.py", "notify(", "# notify\u{202e}<b>\n        print(");
    let inspect =
        |flags: &str| desk.lazaret(&format!("inspect chase --config chase/lazaret.toml {flags}"));
    let found = inspect("--json").line();
    assert_eq!(
        (&found["plan"]["tools"], &found["revealed_bits"]),
        (&json!(["find_order"]), &json!(65_536))
    );
    assert_eq!(found["plan"]["source"], desk.read("chase/plan.py"));
    let mut needs = column(found["imports"].as_array().unwrap(), "/capability");
    needs.sort();
    assert_eq!(needs, ["text:select", "text:select", "tool:find_order"]);
    inspect("").exited(0, &["names tools   find_order", "   1  import re", "# notify\\u{202e}<b>"]);
    inspect("--html page.html").exited(0, &[]);
    says(&desk.read("page.html"), "&#60;b&#62;");
}

#[test]
fn the_lock_pins_a_plan() {
    let desk = project();
    let command = |words: &str| desk.lazaret(&format!("{words} --config chase/lazaret.toml"));
    command("lock").exited(0, &[]);
    says(&desk.read("chase/lazaret.lock"), "order = find_order(order=number)");
    desk.edit("chase/plan.py", "\n", "\r\n");
    assert_eq!(command("check").stdout, "All is as it was reviewed.\n");

    desk.edit("chase/plan.py", "if is_late", "if True");
    command("check").exited(1, &["plan"]);
    command("run chase a.eml").refused(&["lock", "plan"]);
    desk.lazaret("test chase").exited(0, &[]);
}

#[test]
fn the_interpreter_is_not_loaded_for_an_agent_that_is_no_plan() {
    let desk = project();
    let log = |agent: &str| {
        let mut command =
            desk.command(&format!("run {agent} a.eml --config chase/lazaret.toml --fuel 1"));
        ran(command.env("LAZARET_LOG", "debug"), b"").stderr
    };
    assert!(log("chase").contains("agent=\"plan\"") && !log("triage").contains("agent=\"plan\""));
}

#[test]
fn the_examples_pass_their_cases_in_under_forty_lines() {
    for example in ["refunds", "invoices"] {
        let folder = repository().join("examples/plans").join(example);
        ran(Desk::new().command("test").arg(&folder), b"").exited(0, &[" passed"]);
        assert!(std::fs::read_to_string(folder.join("plan.py")).unwrap().lines().count() < 40);
    }
}
