//! A policy and a lock hold on every way into a run.

use serde_json::json;

use super::{desk, locked};
use crate::journal::shop::Shop;
use crate::shipping::{keygen, sign, signed_desk, tiny};
use crate::support::service::Running;
use crate::support::{Desk, closed_address, ran, says};

#[test]
fn every_front_refuses_a_breach_before_it_connects_to_anything() {
    let closed = closed_address();
    let mailbox = format!(
        "[mailboxes.support]\nimap = 'imap://{closed}'\npassword_env = 'P'\naddress = 'a@shop.example'\nagent = 'desk'"
    );
    let desk = desk(&mailbox)
        .with("policy.toml", "limits.cost_usd = 0.01")
        .with("labels.csv", "source,topic\na.eml,refund");
    for command in [
        "run desk a.eml",
        &format!("run desk a.eml --nats nats://{closed}"),
        "eval triage a.eml --expected labels.csv",
        "serve --listen 127.0.0.1:0",
        &format!("serve --listen 127.0.0.1:0 --nats nats://{closed}"),
        "mcp",
        &format!("worker --nats nats://{closed}"),
        "watch support --once",
    ] {
        desk.lazaret(&format!("{command} --policy policy.toml")).refused(&["can be $0.01 at most"]);
        ran(desk.command(command).env("LAZARET_POLICY", "policy.toml"), b"")
            .refused(&["can be $0.01 at most"]);
    }
}

#[test]
fn an_address_from_a_flag_or_a_variable_is_held_to_the_hosts() {
    let desk = Desk::new()
        .with("policy.toml", "hosts = ['a.example']")
        .with("lazaret.toml", "console.webhook_env = 'HOOK'");
    let closed = closed_address();
    for command in ["worker", "serve", "run triage a.eml"] {
        desk.lazaret(&format!("{command} --nats nats://{closed} --policy policy.toml"))
            .refused(&["--nats sends data to `127.0.0.1`"]);
    }
    let mut serve = desk.command("serve --listen 127.0.0.1:0 --policy policy.toml");
    let ran = ran(serve.env("HOOK", format!("http://{closed}/SECRET")), b"");
    ran.refused(&["the webhook of [console] sends data to `127.0.0.1`"]);
    assert!(!ran.stderr.contains("SECRET"));
}

#[test]
fn a_waiting_run_keeps_its_policy_and_its_question() {
    let shop = Shop::open();
    let desk = Desk::new().at_home().with("lazaret.toml", shop.config("approval = 'always'"));
    desk.write("policy.toml", "limits.cost_usd = 1");
    desk.write("pay.json", json!({"turns": [[["pay", {"amount": 20}]]], "say": {}}).to_string());
    let lazaret = |arguments: &str| ran(desk.command(arguments).env("SHOP_KEY", "key"), b"");
    let run =
        lazaret("run desk a.eml --input @pay.json --record --policy policy.toml").line()["run"]
            .take();
    let approve = format!("approve {}", run.as_str().unwrap());

    desk.edit("lazaret.toml", "cost_usd = 1", "cost_usd = 2");
    lazaret(&approve).refused(&["policy.toml"]);
    assert_eq!(shop.payments().len(), 0);
    desk.edit("lazaret.toml", "cost_usd = 2", "cost_usd = 1");
    lazaret(&approve).output();
    assert_eq!(shop.payments().len(), 1);
}

#[test]
fn mcp_says_when_it_reads_the_config_of_its_folder() {
    let desk = locked(desk("[mcp]\nfolders = ['inbox']")).with("inbox/a", "").with("other/a", "");
    let said = |flags: &str| desk.lazaret(&format!("mcp {flags}")).stderr;
    says(
        &said(""),
        &format!("this reads {}", desk.path("lazaret.toml").canonicalize().unwrap().display()),
    );
    for flags in
        ["--config lazaret.toml", "--folder other", "--config lazaret.toml --folder ./inbox/"]
    {
        assert!(
            !said(flags).contains("lazaret.toml") && !said(flags).contains("lazaret.lock"),
            "{flags}"
        );
    }
    desk.lazaret("mcp --config lazaret.toml --folder other").refused(&["[mcp] `folders` gains"]);
}

#[test]
fn a_replay_checks_the_signer_of_a_new_build() {
    let desk = signed_desk().at_home().with("new.wasm", tiny(json!({"version": "2"}), ""));
    desk.write(
        "lazaret.toml",
        format!("security.require_signatures = true\n{}", desk.read("lazaret.toml")),
    );
    let run = desk.run("tiny.wasm --record").line()["run"].take();
    let replay = |more: &str| {
        desk.lazaret(&format!("replay {} --with new.wasm {more}", run.as_str().unwrap()))
    };
    replay("").refused(&["untrusted_signer", "no .minisig"]);
    keygen(&desk, "other");
    sign(&desk, "new.wasm", "other");
    replay("").refused(&["not a trusted one"]);
    sign(&desk, "new.wasm", "acme");
    assert_eq!(replay("").output(), json!({"ok": true}));
    desk.write(
        "policy.toml",
        format!("revoked = [{}]", desk.lazaret("inspect new.wasm --json").line()["sha256"]),
    );
    replay("--policy policy.toml").refused(&["revoked"]);
}

#[test]
fn a_server_is_not_started_again_from_a_script_that_has_changed() {
    const SERVER: &str = r#"echo started >> starts
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
  case $line in
    *server/discover*) reply '"error":{"code":-32601,"message":"no"}' ;;
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply '"result":{"tools":[{"name":"look","inputSchema":{}}]}' ;;
    *tools/call*) exit ;;
  esac
done"#;
    let config = "scope.allow = ['model:default', 'tool:look', 'effect:read']
        limits.outage_timeout = '1ms'
        servers.shop = { command = 'sh', args = ['shop.sh'], pass_env = ['PATH'] }
        tools.look = { effect = 'read', server = 'shop', input_schema = {} }
        models.default = { api = 'scripted', replies = [{ when = '55107', tool_calls = [{ name = 'look', arguments = '{}' }] }, { text = 'true' }] }
        agents.desk = { instructions = '', allow = ['tool:look', 'effect:read'], output_schema = {} }";
    let desk = locked(Desk::new().with("shop.sh", SERVER).with("lazaret.toml", config));
    let (_service, client) = Running::serving(&mut desk.command("serve"));
    let starts = desk.read("starts");
    desk.write("edited.sh", SERVER.replace("started", "edited"));
    std::fs::rename(desk.path("edited.sh"), desk.path("shop.sh")).unwrap();
    let result = client.post("/v1/agents/desk/runs?name=a.eml", crate::support::MAIL).json(200);
    says(&result["caveats"].to_string(), "tool_unavailable");
    assert_eq!(desk.read("starts"), starts);
}
