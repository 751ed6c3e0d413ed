//! Each language, from `lazaret new` to a run, outside the checkout.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::installed;
use crate::mock::{Act, Provider};
use crate::support::{Desk, Ran, ran, repository, says};

const SCRIPTED: &str = "scope.allow = ['model:default', 'random']
models.default = { api = 'scripted', replies = [{ when = 'order 55107', text = 'Noted.' }] }";

/// A new project, in the folder `sorter`.
struct Project {
    desk: Desk,
    source: &'static str,
}

impl Project {
    fn new(language: &str, source: &'static str) -> Self {
        let desk = Desk::new();
        desk.lazaret(&format!("new sorter --lang {language}")).exited(0, &[]);
        Self { desk, source }
    }

    /// `lazaret`, with the toolchains on its path.
    fn author(&self, arguments: &str) -> Ran {
        let own = ["venv/bin", "node/node_modules/.bin"].map(|folder| installed().join(folder));
        let path: Vec<PathBuf> =
            own.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())).collect();
        let mut command = self.desk.command(arguments);
        ran(command.env("PATH", env::join_paths(path).unwrap()).env_remove("CARGO_TARGET_DIR"), b"")
    }

    /// Takes its source from `tests/guests/GUEST`.
    fn rewrite_as(&self, guest: &str) {
        let file = Path::new(self.source).file_name().unwrap();
        let source =
            std::fs::read(repository().join("tests/guests").join(guest).join(file)).unwrap();
        self.desk.write(&format!("sorter/{}", self.source), source);
    }

    fn builds_tests_and_runs(&self) {
        self.author("build sorter --out sorter.wasm").exited(0, &["imports nothing"]);
        let sorted = self.desk.run("sorter.wasm sorter/samples/refund.eml").output();
        assert_eq!(sorted, json!({"topic": "refund", "orders": ["55107"]}));
        self.author("test sorter --agent sorter.wasm").exited(0, &["3 of 3 passed"]);
    }

    fn calls_a_model_and_draws_anew_in_each_run(&self) {
        self.rewrite_as("dice");
        self.author("build sorter --out dice.wasm").exited(0, &["model", "random"]);
        let imports = &self.desk.lazaret("inspect dice.wasm --json").line()["imports"];
        assert_eq!(imports.as_array().unwrap().len(), 2, "{imports}");

        self.desk.write("scripted.toml", SCRIPTED);
        let [first, second] =
            [(); 2].map(|()| self.desk.run("dice.wasm a.eml --config scripted.toml --record"));
        assert!(!format!("{first:?}").contains("GUEST"), "{first:?}");
        let run = first.line()["run"].take();
        self.desk.lazaret(&format!("replay {}", run.as_str().unwrap())).exited(0, &[]);
        let [first, second] = [first, second].map(|ran| ran.output().as_array().unwrap().clone());
        assert_eq!(first[0], "Noted.");
        assert!(
            first.iter().zip(&second).skip(1).all(|(one, other)| one != other),
            "{first:?} {second:?}"
        );

        let provider = Provider::start("anthropic", &[Act::Say("Seen.")]);
        self.desk.write("sees.toml", provider.config("images = true"));
        self.desk.write(
            "fax",
            std::fs::read(repository().join("tests/samples/encodings.tiff")).unwrap(),
        );
        assert_eq!(
            self.desk.run("dice.wasm fax --config sees.toml --allow random").output()[0],
            "Seen."
        );
        says(&provider.seen()[0].text, "[Picture: page 4 of the document]");
    }

    /// `example` is its source under `examples/agents/order-status`, which the docs show in full.
    fn calls_a_tool_as_the_docs_show(&self, example: &str) {
        let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
        for (from, to) in [(example, self.source), ("cases.toml", "cases.toml")] {
            let text = read(&format!("examples/agents/order-status/{from}"));
            says(&read("docs/guides/calling-tools.md"), &text);
            self.desk.write(&format!("sorter/{to}"), text);
        }
        let tested = self.author("test sorter").exited(0, &["2 of 2 passed"]);
        assert!(!tested.stderr.contains("it asks for"), "{tested:?}");
    }

    fn uses_every_import_and_shows_its_author_a_crash(&self) {
        self.rewrite_as("tour");
        self.desk.write(
            "sorter/cases.toml",
            std::fs::read(repository().join("tests/guests/tour/cases.toml")).unwrap(),
        );
        self.author("test sorter")
            .exited(0, &["8 of 8 passed", "| logged", "| printed", "GUEST TEXT", "crash"]);
    }
}

#[test]
fn rust() {
    let project = Project::new("rust", "src/lib.rs");
    project.builds_tests_and_runs();

    let twin = Project::new("rust", "src/lib.rs");
    twin.desk.write("sorter/Cargo.lock", project.desk.read("sorter/Cargo.lock"));
    twin.author("build sorter --out sorter.wasm").exited(0, &[]);
    let [own, other] =
        [&project, &twin].map(|it| std::fs::read(it.desk.path("sorter.wasm")).unwrap());
    assert!(own == other, "two folders gave two files");

    project.calls_a_tool_as_the_docs_show("src/lib.rs");
    project.desk.edit("sorter/src/lib.rs", ", \"effect:read\"", "");
    project
        .author("build sorter --out idle.wasm")
        .exited(0, &["warning: it asks for `tool:find_order`, and cannot use that"]);

    project.desk.write("sorter/src/bin/helper.rs", "fn main() {}");
    project.calls_a_model_and_draws_anew_in_each_run();
    project.desk.write("sorter/cases.toml", "[[case]]\nname = 'it'\ntext = 'crash'\noutput = []");
    project
        .author("test sorter")
        .exited(1, &["| GUEST TEXT", "GUEST PANIC", "src/lib.rs:8", "dice"]);

    project.desk.edit("sorter/src/lib.rs", ", \"random\"]", "]");
    let refused = project.author("build sorter --out greedy.wasm").exited(2, &[]);
    says(&refused.stderr, "add `random` to its `capabilities`");
    assert!(!project.desk.path("greedy.wasm").exists());
}

#[test]
fn python() {
    let project = Project::new("python", "agent.py");
    project.desk.write("sorter/deploy_script.py", "TOKEN = 'not for shipping'");
    project.builds_tests_and_runs();
    let built = std::fs::read(project.desk.path("sorter.wasm")).unwrap();
    assert!(!String::from_utf8_lossy(&built).contains("/deploy_script.py"));
    project.calls_a_model_and_draws_anew_in_each_run();
    project.calls_a_tool_as_the_docs_show("python/agent.py");
    project.uses_every_import_and_shows_its_author_a_crash();
}

#[test]
fn javascript() {
    let project = Project::new("js", "agent.js");
    project.builds_tests_and_runs();
    project.calls_a_tool_as_the_docs_show("js/agent.js");
    project.calls_a_model_and_draws_anew_in_each_run();
    project.uses_every_import_and_shows_its_author_a_crash();
}
