//! `lazaret check` fails a config that could not run, even if it is as it was locked.

use super::{desk, errors, locked};

const WORKER: &str = "instructions = ''\noutput_schema = {}";

#[track_caller]
fn fails(scope: &str, more: &str, line: &str, cause: &str) {
    let desk = desk(more);
    desk.edit("lazaret.toml", "scope.allow = [", &format!("scope.allow = [{scope}"));
    desk.lazaret("lock").exited(0, &["`lazaret check` will fail", cause]);
    assert_eq!(errors(&desk, ""), [format!("cannot-run: {line}")]);
    desk.lazaret("check").exited(1, &[cause, "This config cannot run."]);
}

#[test]
fn a_fault_in_a_services_tables() {
    for (more, line, cause) in [
        (
            "[tokens.shop]\ntoken_env = 'A'\naproves = []",
            "aproves = []",
            "did you mean `approves`?",
        ),
        (
            "[tokens.shop]\ntoken_env = 'A'\napproves = ['shoq']",
            "[tokens.shop]",
            "no such token or mailbox",
        ),
        ("[tokens.shop]\ntoken_env = 'A'\nallow = ['clock']", "[tokens.shop]", "outside the scope"),
        (
            "[tokens.shop]\ntoken_env = 'A'\nagents = ['dek']",
            "[tokens.shop]",
            "did you mean `desk`?",
        ),
        ("[tokens.shop]\nshare = 2", "[tokens.shop]", "give either"),
        ("[serve]\nagents = ['dek']", "[serve]", "no agent `dek`"),
        ("[console]\nuser_header = 'X-User'", "[console]", "needs `proxy_secret_env`"),
    ] {
        fails("", more, line, cause);
    }
}

#[test]
fn secrets_are_not_needed() {
    let more = "[tokens.shop]\ntoken_env = 'UNSET'\napproves = ['default']\n[console]\nwebhook_env = 'UNSET'";
    assert_eq!(errors(&locked(desk(more)), ""), [""; 0]);
}

#[test]
fn a_race_with_an_alternative_that_writes() {
    let race = format!(
        "[agents.race]\nalternatives = [{{ agent = 'desk' }}]\nverifier = 'judge'\n[agents.judge]\n{WORKER}"
    );
    fails(
        "'agent:delegate', 'agent:desk', 'agent:judge', ",
        &race,
        "[agents.race]",
        "cannot take part in a race",
    );
}

#[test]
fn a_tool_that_cannot_be_connected() {
    let server =
        "[servers.shop]\ncommand = 'false'\n[tools.look]\neffect = 'read'\nserver = 'shop'";
    fails("", server, "[tools.look]", "no `input_schema`, and no `sha256`");
    let endpoint = "[tools.look]\neffect = 'read'\nurl = 'https://shop.example/{id}'\ninput_schema.properties.order = {}";
    fails("", endpoint, "[tools.look]", "`id` is not among");
}

#[test]
fn a_tree_that_is_deeper_than_depth() {
    let scope = "'agent:delegate', 'agent:middle', 'agent:last', ";
    let tree = format!(
        "[agents.top]\nbranches = [{{ agent = 'middle' }}]\n\
         [agents.middle]\nallow = ['agent:delegate', 'agent:last']\n{WORKER}\n[agents.last]\n{WORKER}"
    );
    fails(scope, &tree, "[agents.top]", "top → middle → last is deeper than `depth`");

    let desk = desk(&tree);
    desk.edit("lazaret.toml", "scope.allow = [", &format!("scope.allow = [{scope}"));
    desk.edit("lazaret.toml", "[limits]", "[limits]\ndepth = 2");
    assert_eq!(errors(&locked(desk), ""), [""; 0]);
}

#[test]
fn an_agent_whose_model_is_not_in_the_scope() {
    let more = format!(
        "[models.other]\napi = 'scripted'\nreplies = []\n[agents.clerk]\nmodel = 'other'\n{WORKER}"
    );
    fails("", &more, "[agents.clerk]", "import_denied");
}

#[test]
fn a_model_with_no_price_under_a_budget() {
    let model = "[models.local]\nprovider = 'openai'\nmodel = 'm'";
    fails("'model:local', ", model, "[models.local]", "states no price");
}

#[test]
fn a_config_that_cannot_be_loaded_still_leaves_a_sarif_file() {
    let desk = desk(&format!("[agents.clerk]\nmodle = 'other'\n{WORKER}"));
    desk.lazaret("check --sarif out.sarif").refused(&["did you mean `model`?"]);
    let sarif: serde_json::Value = serde_json::from_str(&desk.read("out.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let line = result["locations"][0]["physicalLocation"]["region"]["startLine"].as_u64().unwrap();
    assert_eq!(result["ruleId"], "cannot-run");
    assert_eq!(desk.read("lazaret.toml").lines().nth(line as usize - 1), Some("modle = 'other'"));
}
