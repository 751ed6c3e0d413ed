//! How an MCP server's process is started and stopped.

use lazaret::{Config, Runtime};
use serde_json::json;

use super::puppet::*;
use crate::support::Desk;

/// It notes each step in `steps`. Its arguments are what it runs as it starts, and after its input ends.
const SERVER: &str = r#"
note() { echo "$1" >> steps; }
note started
eval "$1"
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
  case $line in
    *server/discover*) $old; reply '"error":{"code":-32601,"message":"no"}' ;;
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply '"result":{"tools":[{"name":"pay","inputSchema":{}},{"name":"hang","inputSchema":{}}]}' ;;
    *'"pay"'*) note paid; reply '"result":{"content":[]}' ;;
  esac
done
eval "$2"
"#;

const RIGHTS: &str = "tool:pay tool:hang effect:read effect:write";

fn desk(at_start: &str, at_end: &str, calls: &str) -> Desk {
    let config = format!(
        "[scope]\n{rights}{}[tools]\npay = {{ server = 's', effect = 'write', input_schema = {{}}, trusted = true }}\n\
         hang = {{ server = 's', effect = 'read', input_schema = {{}}, timeout = '200ms' }}\n\
         [servers.s]\ncommand = 'sh'\nargs = ['server.sh', {at_start:?}, {at_end:?}]\npass_env = ['PATH']\n\
         [models.default]\napi = 'scripted'\nreplies = [{calls}, {{ text = '1' }}]",
        agent("boss", &allow(RIGHTS)),
        rights = allow(RIGHTS),
    );
    Desk::new().with("lazaret.toml", config).with("server.sh", SERVER)
}

const PAY: &str = "{ when = 'Begin', tool_calls = [{ name = 'pay', arguments = '{}' }] }";

/// It takes a while, and writes more than a pipe holds.
const SAVE: &str = "sleep 0.3; yes | head -c 200000 >&2; echo bye; note saved";

fn steps(desk: &Desk) -> String {
    desk.read("steps").trim().replace('\n', " ")
}

#[test]
fn a_server_has_saved_what_it_confirmed_by_the_time_that_lazaret_exits() {
    let on_term = format!("trap '{SAVE}; exit' TERM");
    let behind_a_launcher = format!("({SAVE}) & exit");
    for (at_start, at_end) in [
        ("trap 'note terminated' TERM", SAVE),
        (&on_term, "sleep 60 & wait"),
        ("", &behind_a_launcher),
    ] {
        let desk = desk(at_start, at_end, PAY);
        assert_eq!(desk.run("boss").output(), 1);
        assert_eq!(steps(&desk), "started paid saved", "{at_end}");
    }
}

#[test]
fn a_server_that_will_not_exit_is_killed_with_all_that_it_started() {
    let desk = desk("trap '' TERM", "sleep 600 & echo $! > child; wait", PAY);
    desk.edit("lazaret.toml", "pass_env", "stop_timeout = '300ms'\npass_env");
    assert_eq!(desk.run("boss").output(), 1);
    let folder = format!("/proc/{}/cwd", desk.read("child").trim());
    crate::support::service::eventually("it was killed", || {
        (!std::path::Path::new(&folder).exists()).then_some(())
    });
}

#[tokio::test]
async fn a_stuck_server_saves_before_the_next_starts_and_a_dropped_runtime_waits_too() {
    let desk = desk("", SAVE, PAY);
    let config =
        Config::load(desk.path("lazaret.toml")).unwrap().home(crate::support::shared_home());
    let runtime = Runtime::new(config.model("default", model())).unwrap();
    let turns = json!({"turns": [[["pay", {}]], [["hang", {}]], [["pay", {}]]]});
    let report = runtime
        .prepare(runtime.task("boss").unwrap().input(turns))
        .await
        .unwrap()
        .run(nothing())
        .await;
    assert_eq!(refusals(output(&report)), ["-", "tool_failed", "-"]);
    drop(runtime);
    assert_eq!(steps(&desk), "started paid saved started paid saved");
}

#[test]
fn a_server_that_dies_at_an_unknown_method_is_started_again_in_the_older_mode() {
    let desk = desk("old=exit", "", PAY);
    assert_eq!(desk.run("boss").output(), 1);
    assert_eq!(steps(&desk), "started started paid");
}
