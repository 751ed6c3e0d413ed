//! `lazaret new`, `build` and `test`. The other toolchains are in the interop tests.

use crate::guests::{desk_with, rust};
use crate::support::{Desk, Ran, ran, repository, says};

/// Runs these cases on the guest `examples/NAME.rs`.
fn test(guest: &str, cases: &str) -> Ran {
    desk_with(rust(guest)).with("cases.toml", cases).lazaret("test --agent guest.wasm")
}

fn case(members: &str) -> String {
    format!("[[case]]\nname = 'one'\n{members}\n")
}

#[test]
fn a_new_project_names_nothing_outside_itself() {
    let checkout = repository().canonicalize().unwrap();
    for (language, source) in [("rust", "src/lib.rs"), ("python", "agent.py"), ("js", "agent.js")] {
        let desk = Desk::new();
        desk.lazaret(&format!("new sorter --lang {language}")).exited(0, &[]);
        says(&desk.read(&format!("sorter/{source}")), "\"sorter\"");
        let mut grep = desk.program("grep");
        ran(grep.args(["-rlF", "-e", "my-agent", "-e"]).arg(&checkout).arg("sorter"), b"")
            .exited(1, &[]);
    }
}

#[test]
fn new_writes_over_nothing() {
    let desk = Desk::new().with("sorter/agent.py", "mine");
    desk.lazaret("new sorter --lang python").refused(&["it exists, and is not an empty folder"]);
    assert_eq!(desk.read("sorter/agent.py"), "mine");
}

#[test]
fn a_missing_toolchain_gives_the_command_that_installs_it() {
    for (language, remedy) in [("rust", "rustup"), ("python", "pip install"), ("js", "npm install")]
    {
        let desk = Desk::new();
        desk.lazaret(&format!("new sorter --lang {language}")).exited(0, &[]);
        let mut build = desk.command("build sorter --out a.wasm");
        ran(build.env("PATH", desk.path("none")).env_remove("CARGO"), b"").refused(&[remedy]);
    }
    Desk::new()
        .lazaret("build . --out a.wasm")
        .refused(&["there is no Cargo.toml, agent.py or agent.js"]);
}

#[test]
fn models_are_scripted_and_each_case_shows_its_fuel() {
    let script = "input = 2\nmodels.helper = [{ text = 'Hi' }]";
    let ran = test("ask_model", &case(&format!("{script}\noutput = ['Hi', 'Hi']")));
    ran.exited(0, &["ok ", "fuel", "1 of 1 passed"]);
}

#[test]
fn a_difference_is_shown_at_its_place() {
    let script = "input = 2\nmodels.helper = [{ text = 'Hi' }]";
    let ran = test("ask_model", &case(&format!("{script}\noutput = ['Hi', 'Ho']")));
    ran.exited(1, &["FAILED", "/1", "\"Ho\"", "\"Hi\"", "0 of 1 passed"]);
    test("ask_model", &case(&format!("{script}\nerror = 'trap'"))).exited(1, &["FAILED", "trap"]);
}

#[test]
fn tools_are_scripted_and_their_calls_are_checked() {
    let script = "input = 'orders'\ntools.orders = [{ when.note = 'bye', result = 1 }, { result = 2 }]\noutput = 2";
    let calling = |note| {
        case(&format!("{script}\ncalls = [{{ tool = 'orders', arguments.note = '{note}' }}]"))
    };
    test("call_tool", &calling("hello")).exited(0, &[]);
    test("call_tool", &calling("bye")).exited(1, &["note", "\"bye\""]);
}

#[test]
fn children_are_scripted() {
    let calling = "input = ['call', [1]]\ntext = 'Hello'";
    test("start_children", &case(&format!("{calling}\nchildren.worker.output = 7\noutput = [7]")))
        .exited(0, &[]);
}

#[test]
fn a_cases_limits_are_the_real_sandboxs() {
    test("ask_model", &case("input = 0\nlimits.fuel = 1000\nerror = 'out_of_fuel'")).exited(0, &[]);
}

#[test]
fn a_mistake_in_the_cases_is_named() {
    for (cases, cause) in [
        (case("input = 0"), "a case has one of `output`, `output_json` and `error`"),
        (case("output = 0\nouput = 0"), "ouput"),
        (case("output = 0\ntools.mail = []"), "the agent does not ask for `tool:mail`"),
        (case("output = 0\ndocuments = ['gone.eml']"), "gone.eml"),
        ("case = []".to_owned(), "no such case"),
    ] {
        test("ask_model", &cases).exited(2, &["cases.toml", cause]);
    }
}
