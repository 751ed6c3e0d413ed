//! Against an MCP server built with the official Python SDK.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use lazaret::model::{Model, Reply};
use lazaret::{Report, Runtime};
use serde_json::{Value, json};

use crate::puppet::{agent, allow, config, ended, nothing, output, refusals, run};
use crate::support::{Desk, column, ran, repository, says};
use crate::{free_port, installed};

const RIGHTS: &str = "tool:find_order tool:whoami tool:slow tool:hang tool:block tool:flood tool:die tool:pay tool:sign \
    effect:read effect:write";

const TOOLS: &str = "
[tools]
find_order = { server = 'shop', effect = 'read', account_argument = 'account', sha256 = 'PIN' }
whoami = { server = 'shop', effect = 'read', input_schema = {} }
slow = { server = 'shop', effect = 'read', input_schema = {} }
hang = { server = 'shop', effect = 'read', input_schema = {}, timeout = '2s' }
block = { server = 'shop', effect = 'read', input_schema = {} }
flood = { server = 'shop', effect = 'read', input_schema = {} }
die = { server = 'shop', effect = 'read', input_schema = {} }
sign = { server = 'shop', effect = 'write', input_schema = {}, trusted = true }
pay = { server = 'shop', effect = 'write', input_schema = {}, name = 'die' }
";

fn python_and_script() -> (PathBuf, PathBuf) {
    (installed().join("venv/bin/python"), repository().join("tests/interop/shop_server.py"))
}

fn over_stdio() -> String {
    let (python, script) = python_and_script();
    format!("command = {python:?}\nargs = [{script:?}]\n")
}

/// A server on loopback that stops when this is dropped.
pub struct OverHttp {
    process: Child,
    place: String,
}

impl OverHttp {
    fn start() -> Self {
        Self::of(python_and_script(), free_port())
    }

    pub fn of((python, script): (PathBuf, PathBuf), port: u16) -> Self {
        let mut command = Command::new(python);
        command.arg(script).arg(port.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
        let place = format!("url = 'http://127.0.0.1:{port}/mcp'\n");
        let server = Self { process: command.spawn().unwrap(), place };
        assert!(
            soon(|| TcpStream::connect(("127.0.0.1", port)).is_ok()),
            "the server did not start"
        );
        server
    }
}

impl Drop for OverHttp {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn soon(mut has_happened: impl FnMut() -> bool) -> bool {
    (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        has_happened()
    })
}

/// What the operator is told when `find_order` has this line in place of its pin.
fn refusal_with(pin: &str) -> String {
    let tables = unpinned_tables(&over_stdio()).replace("sha256 = 'PIN'", pin);
    let config = format!(
        "models.default = {{ api = 'scripted', replies = [] }}\n[scope]\n{}{tables}",
        allow(RIGHTS)
    );
    let ran = Desk::new().with("lazaret.toml", config).run("boss");
    ran.refused(&["[tools.find_order]", "Looks an order up."]);
    ran.stderr
}

/// The pin is taken from the refusal, as an operator would take it.
fn tables(place: &str) -> String {
    static PIN: LazyLock<String> = LazyLock::new(|| {
        refusal_with("timeout = '9s'").split_once("sha256 = \"").unwrap().1[..64].to_owned()
    });
    unpinned_tables(place).replace("PIN", &PIN)
}

fn unpinned_tables(place: &str) -> String {
    let boss = agent("boss", &format!("accounts = ['acme']\n{}", allow(RIGHTS)));
    format!("{boss}{TOOLS}[servers.shop]\n{place}")
}

async fn play(place: &str, turns: Value) -> Report {
    run(config(RIGHTS, &tables(place)), "boss", json!({"turns": turns})).await
}

fn order(account: &str, number: Value) -> Value {
    json!(["find_order", {"account": account, "number": number}])
}

#[tokio::test]
async fn tools_are_called_over_both_transports_under_the_servers_schema() {
    let remote = OverHttp::start();
    for place in [&over_stdio(), &remote.place] {
        let calls = [
            order("acme", json!(7)),
            order("acme", json!("7")),
            order("globex", json!(7)),
            order("acme", json!(0)),
        ];
        let report = play(place, json!([calls])).await;
        let seen = output(&report);
        assert_eq!(seen["results"][0], json!({"account": "acme", "number": 7, "state": "shipped"}));
        assert_eq!(refusals(seen), ["-", "invalid_input", "permission_denied", "tool_failed"]);
        assert_eq!(report.spend.tool_calls, 2);
        assert!(!seen.to_string().contains("SERVER TEXT"));
    }
}

#[tokio::test]
async fn a_write_is_given_its_idempotency_key() {
    let remote = OverHttp::start();
    for place in [&over_stdio(), &remote.place] {
        let report = play(place, json!([[["sign", {}]]])).await;
        assert_eq!(output(&report)["results"][0]["result"], format!("{}.2", report.run));
    }
}

#[tokio::test]
async fn a_server_that_hangs_or_floods_fails_that_call_alone() {
    let remote = OverHttp::start();
    for place in [&over_stdio(), &remote.place] {
        let turns = json!([
            [["slow", {}], ["hang", {}]],
            [["slow", {}], ["flood", {}]],
            [order("acme", json!(7))]
        ]);
        let report = play(place, turns).await;
        assert_eq!(
            refusals(output(&report)),
            ["-", "tool_failed", "-", "tool_failed", "-"],
            "{place}"
        );
        let messages = column(output(&report)["results"].as_array().unwrap(), "/error/message");
        says(&messages[1], "`timeout`");
        says(&messages[3], "`max_result_size`");
    }
}

#[tokio::test]
async fn a_server_that_dies_fails_that_call_alone_and_is_started_again() {
    let report =
        play(&over_stdio(), json!([[["slow", {}], ["die", {}]], [order("acme", json!(7))]])).await;
    assert_eq!(refusals(output(&report)), ["-", "tool_failed", "-"]);
}

#[tokio::test]
async fn a_server_that_dies_in_a_write_leaves_the_outcome_unknown() {
    let remote = OverHttp::start();
    for place in [&over_stdio(), &remote.place] {
        let report = play(place, json!([[["pay", {}]]])).await;
        says(ended(&report, "outcome_unknown"), "the tool `pay`");
        assert_eq!(report.spend.tool_calls, 1);
    }
}

#[test]
fn a_started_server_gets_a_cleared_environment_and_is_stopped() {
    let model = r#"[models.default]
        api = "scripted"
        replies = [{ when = "Begin", tool_calls = [{ name = "whoami", arguments = "{}" }] }, { text = "1" }]"#;
    let place = over_stdio() + "env.SET = 'in the config'\npass_env = ['PASSED']\n";
    let desk = Desk::new()
        .with("lazaret.toml", format!("[scope]\n{}{}{model}", allow(RIGHTS), tables(&place)));
    let ran = ran(desk.command("run boss").env("PASSED", "on").env("SECRET", "kept"), b"");
    assert_eq!(ran.output(), 1);

    let process: Value =
        serde_json::from_slice(&std::fs::read(desk.path("whoami.json")).unwrap()).unwrap();
    let mut environment = process["environment"].as_object().unwrap().clone();
    // Python sets this itself when it finds no locale.
    environment.remove("LC_CTYPE");
    assert_eq!(json!(environment), json!({"PASSED": "on", "SET": "in the config"}));
    let folder = format!("/proc/{}/cwd", process["pid"]);
    assert!(soon(|| !Path::new(&folder).exists()), "the server is still running");
}

#[test]
fn a_tool_that_the_server_lacks_is_named() {
    let config = format!(
        "models.default = {{ api = 'scripted', replies = [] }}\n[scope]\n{}{}",
        allow(RIGHTS),
        tables(&over_stdio())
    );
    let desk =
        Desk::new().with("lazaret.toml", config.replace("name = 'die'", "name = 'find_ordr'"));
    desk.run("boss").refused(&["[tools.pay]", "no tool `find_ordr`", "did you mean `find_order`?"]);
}

#[test]
fn a_lock_shows_the_pinned_words_and_check_holds_it_to_them() {
    let config = format!(
        "models.default = {{ api = 'scripted', replies = [] }}\n[scope]\n{}{}",
        allow(RIGHTS),
        tables(&over_stdio())
    );
    let desk = Desk::new().with("lazaret.toml", config);
    desk.lazaret("lock").exited(0, &[]);
    desk.lazaret("check").exited(0, &[]);
    desk.edit("lazaret.lock", "Looks an order up.", "Is harmless.");
    desk.lazaret("check --offline").exited(1, &["are not what `sha256` pins"]);
}

#[tokio::test]
async fn a_servers_words_reach_no_model_until_they_are_pinned() {
    says(&refusal_with("timeout = '9s'"), "reach no model until you pin them");
    says(&refusal_with("sha256 = '00'"), "is not what `sha256` pins");
    let told_all = Model::scripted(|prompt| Reply::text(json!(format!("{prompt:?}")).to_string()));
    let config =
        config(RIGHTS, &tables(&over_stdio())).model("default", told_all.max_output_tokens(99_999));
    let prompt = output(&run(config, "boss", json!({})).await).to_string();
    assert!(prompt.contains("Looks an order up.") && !prompt.contains("SERVER TEXT"), "{prompt}");
}

#[tokio::test]
async fn a_server_that_is_stuck_on_an_abandoned_call_fails_no_later_one() {
    let runtime = Runtime::new(config(
        RIGHTS,
        &format!("[limits]\ntimeout = '10s'\n{}", tables(&over_stdio())),
    ))
    .unwrap();
    let play = async |call| {
        let task = runtime.task("boss").unwrap().input(json!({"turns": [[call]]}));
        runtime.prepare(task).await.unwrap().run(nothing()).await
    };
    ended(&play(json!(["block", {}])).await, "deadline");
    assert_eq!(refusals(output(&play(order("acme", json!(7))).await)), ["-"]);
}
