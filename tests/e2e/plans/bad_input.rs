//! Mistakes in a plan, and in its table.

use super::*;
use crate::support::says;
use crate::trees::puppet::{ended, output};

async fn refusal(office: Office) -> String {
    office.prepare(json!({})).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_mistake_is_reported_with_its_line_before_anything_runs() {
    for (source, message) in [
        ("if x\n    pass", "plan.py:2: syntax error"),
        (
            "notfy(note='a')",
            "plan.py:2: there is no tool, agent or variable `notfy`; did you mean `notify`?",
        ),
        ("triage()", "plan.py:2: `triage` needs `agent:triage`"),
        ("notify('a')", "plan.py:2: `notify` takes only keyword arguments"),
        ("match 1:\n    case 1: pass", "pattern matching"),
        ("def f():\n    yield 1", "plan.py:3: "),
        (
            "import decimal",
            "plan.py:2: a plan has only some of Python's library: No module named 'decimal'",
        ),
        ("from json import nothing", "nothing"),
        (
            "if input:\n    {'a': 1}\nelse:\n    {'a': 2}",
            "plan.py:3: syntax error: only an unindented last line",
        ),
        (
            "def f(): 1\ndef f(): 2\ncompute(f)",
            "plan.py:4: `compute` needs `f`, which the plan defines more than once",
        ),
        ("eval('1')", "plan.py:2: a plan does not have Python's `eval`"),
        ("open('/etc/hostname')", "does not have Python's `open`"),
        (
            "compute(lambda: orders())",
            "plan.py:2: a function that `compute` runs cannot call `orders`",
        ),
    ] {
        let office = plan(&format!("notify(note='first')\n{source}\n"), "");
        let notified = office.notified.clone();
        says(&refusal(office).await, message);
        assert!(notified.lock().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_function_outside_the_scope_names_its_capability() {
    for (name, needs) in
        [("notify", "`tool:notify`"), ("select", "`text:select`"), ("ask", "`model:default`")]
    {
        says(
            &refusal(plan(&format!("{name}()"), "allow = []")).await,
            &format!("`{name}` needs {needs}"),
        );
    }
}

#[tokio::test]
async fn a_file_gives_the_same_result_however_it_was_saved() {
    let source =
        "def twice(text):\n\treturn text * 2\n\n# Grüße\n[compute(twice, '''é\n'''), 1]\n\n";
    let utf16 = [0xfeff].into_iter().chain(source.encode_utf16()).flat_map(u16::to_le_bytes);
    let saved =
        [format!("\u{feff}{source}"), source.replace('\n', "\r\n"), source.replace('\n', "\r")];
    for bytes in saved.map(String::into_bytes).into_iter().chain([utf16.collect()]) {
        let office = Office::new(Desk::new().with("plan.py", bytes), "plan = 'plan.py'", &[]);
        assert_eq!(office.output().await, json!(["é\né\n", 1]));
    }
}

#[tokio::test]
async fn a_plan_cannot_run_or_grow_for_ever() {
    let endless = plan(
        "while True:\n    try:\n        pass\n    except BaseException:\n        pass",
        "limits.fuel = '200M'",
    );
    ended(&endless.run().await, "out_of_fuel");
    ended(
        &plan("a = []\nwhile True:\n    a.append('x' * 1_000_000)", "").run().await,
        "out_of_memory",
    );
    ended(&plan("[0] * 10**9", "").run().await, "out_of_memory");
    let parsing = plan(
        "[select(compute(lambda: [0] * 300_000), '/0') for _ in range(3)]",
        "limits.memory = '48MiB'",
    );
    says(ended(&parsing.run().await, "out_of_memory"), "the values that it selects from");
    says(ended(&plan("def f():\n    f()\nf()", "").run().await, "guest_failed"), "RecursionError");
}

#[tokio::test]
async fn a_traceback_is_for_the_operator_and_a_parent_is_told_only_the_code() {
    let source = "def inner():\n    raise KeyError('PRIV' + 'ATE')\n\ninner()\n";
    let child =
        format!("[agents.helper]\nplan = 'plan.py'\noptional = true\n{}", allow_for_helper());
    let main =
        format!("instructions = 'Be main.'\ninput_schema = {{}}\noutput_schema = {{}}\n{child}");
    let office = Office::new(Desk::new().with("plan.py", source), &main, &[]);
    let report =
        office.run_with(json!({"turns": [[["helper", {}]]], "say": "@/0/error/message"})).await;
    assert_eq!(output(&report), "`helper` gave no answer (guest_failed)");

    let line = "line 2 of plan.py, `raise KeyError('PRIV' + 'ATE')`";
    let failure = report.children[0].error.as_ref().unwrap();
    assert_eq!(failure.message, format!("the plan raised KeyError, at {line}"));
    says(&office.log(), &format!("at line 4 of plan.py, `inner()`\nat {line}\nKeyError: "));
    says(&office.log(), "PRIVATE");
}

#[test]
fn a_table_that_cannot_be_meant_is_refused() {
    let tool = |name: &str| {
        format!(
            "allow = ['tool:{name}']\n[tools.{name}]\neffect = 'read'\nurl = 'https://a.example'\ninput_schema = {{}}"
        )
    };
    for (table, message) in [
        ("plan = 'gone.py'", "gone.py: cannot read it"),
        ("plan = 'empty.py'", "empty.py: the file is empty"),
        ("plan = 'big.py'", "larger than the limit of 256"),
        ("plan = 'plan.py'\ninstructions = ''", "has no `instructions`"),
        ("plan = 'plan.py'\nwasm = 'a.wasm'", "a plan or `wasm`"),
        ("plan = 'plan.py'\ncontent = 'bytes'", "cannot read bytes"),
        ("planner = true", "`planner`"),
        ("planner = true\ninstructions = ''\nsteps = 2", "no `steps`"),
        ("plan = 'plan.py'\nrevealed_bits = -1", "lazaret.toml:3"),
        (
            &format!("plan = 'plan.py'\n{}", tool("select").replace("']", "', 'text:select']")),
            "already has the name `select`",
        ),
        (
            &format!(
                "instructions = ''\n{}\n[models.default]\napi = 'scripted'\nreplies = []",
                tool("items").replace("']", "', 'text:select']")
            ),
            "`items` is reserved",
        ),
    ] {
        let desk = Desk::new()
            .with("plan.py", "1")
            .with("empty.py", "\n")
            .with("big.py", "#".repeat(300_000));
        desk.with("lazaret.toml", format!("[agents.main]\n{table}"))
            .run("main")
            .refused(&[message]);
    }
}

#[test]
fn no_agent_can_be_given_a_folder_that_holds_a_plan() {
    let config = "scope.allow = ['files:work:write', 'effect:write']\nfiles.work.path = 'work'\n\
        agents.main.plan = 'work/plan.py'\n[agents.writer]\nwasm = 'a.wasm'";
    let config = config.replace("wasm = 'a.wasm'", "instructions = ''\noutput_schema = {}\nallow = ['files:work:write', 'effect:write']\n[models.default]\napi = 'scripted'\nreplies = []");
    let desk = Desk::new().with("work/plan.py", "1").with("lazaret.toml", config);
    desk.run("writer --allow model:default").refused(&["a plan"]);
}
