//! The service, against schemathesis and the official MCP client.

use serde_json::json;

use crate::guests::{manifest, wat};
use crate::installed;
use crate::support::service::Running;
use crate::support::{Desk, MAIL, ran, repository};

const CONFIG: &str = "limits = { fuel = '100000G', timeout = '10m' }
agents.spin.wasm = 'spin.wasm'
mcp.folders = ['inbox']
tokens.default = { token_env = 'LAZARET_TOKEN', approves = ['default'], folders = ['inbox'] }";

/// The document cannot say whether an input fits its agent (422), or whether a run can be retried (409).
const SCHEMATHESIS: &str =
    "[checks.positive_data_acceptance]\nexpected-statuses = ['2xx', '403', '404', '409', '422']";

fn desk() -> Desk {
    let spinner = wat("spin", &manifest(json!({})));
    Desk::new()
        .at_home()
        .with("lazaret.toml", CONFIG)
        .with("spin.wasm", spinner)
        .with("inbox/a.eml", MAIL)
}

#[test]
fn schemathesis_finds_no_mismatch() {
    let desk = desk().with("schemathesis.toml", SCHEMATHESIS);
    desk.edit("lazaret.toml", "agents.spin.wasm = 'spin.wasm'", "");
    let (_service, client) = Running::serving(desk.command("serve").env("LAZARET_TOKEN", "sesame"));
    let mut command = desk.program(installed().join("venv/bin/schemathesis").to_str().unwrap());
    command.args([
        "run",
        &format!("http://{}/openapi.json", client.address),
        "--header",
        "Authorization: Bearer sesame",
    ]);
    let tested = ran(
        command.args(["--checks", "all", "--seed", "8", "--max-examples", "60", "--no-color"]),
        b"",
    );
    assert_eq!(tested.code, 0, "{}", tested.stdout);
    assert!(client.bearing("sesame").metric(r#"runs_total{agent="triage",status="failed"}"#) > 0.0);
}

#[test]
fn the_mcp_client_lists_calls_and_cancels_over_both_transports_in_both_eras() {
    let desk = desk();
    let (_service, client) = Running::serving(desk.command("serve").env("LAZARET_TOKEN", "sesame"));
    let mut command = desk.program(installed().join("venv/bin/python").to_str().unwrap());
    command
        .arg(repository().join("tests/interop/mcp_client.py"))
        .arg(format!("http://{}/mcp", client.address));
    let versions = ran(command.env("TOKEN", "sesame"), b"").exited(0, &[]).stdout;
    assert_eq!(
        Vec::from_iter(versions.lines()),
        ["2025-11-25", "2025-11-25", "2026-07-28", "2026-07-28"]
    );
}
