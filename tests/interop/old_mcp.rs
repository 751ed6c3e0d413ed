//! Against an MCP server built with version 1.9.0 of the official Python SDK.

use std::path::PathBuf;

use lazaret::Runtime;
use serde_json::{Value, json};

use crate::mcp::OverHttp;
use crate::puppet::{agent, allow, config, nothing, output};
use crate::support::repository;
use crate::{free_port, installed};

const RIGHTS: &str = "tool:ping effect:write";

fn python_and_script() -> (PathBuf, PathBuf) {
    (installed().join("old-mcp/bin/python"), repository().join("tests/interop/old_server.py"))
}

/// The tool is a write, which no other part of Lazaret would try twice.
fn runtime(place: &str) -> Runtime {
    let tables = format!(
        "{}[tools.ping]\nserver = 'old'\neffect = 'write'\ninput_schema = {{}}\ntrusted = true\n[servers.old]\n{place}",
        agent("boss", &allow(RIGHTS))
    );
    Runtime::new(config(RIGHTS, &tables)).unwrap()
}

async fn ping(runtime: &Runtime) -> Value {
    let task = runtime.task("boss").unwrap().input(json!({"turns": [[["ping", {}]]]}));
    output(&runtime.prepare(task).await.unwrap().run(nothing()).await)["results"][0].clone()
}

#[tokio::test]
async fn a_program_that_dies_at_discovery_is_started_again_in_the_older_mode() {
    let (python, script) = python_and_script();
    assert_eq!(ping(&runtime(&format!("command = {python:?}\nargs = [{script:?}]"))).await, "pong");
}

#[tokio::test]
async fn a_server_that_forgot_the_session_gets_a_new_one() {
    let port = free_port();
    let runtime = runtime(&format!("url = 'http://127.0.0.1:{port}/mcp/'"));
    for _ in 0..2 {
        let _server = OverHttp::of(python_and_script(), port);
        assert_eq!(ping(&runtime).await, "pong");
    }
}
