//! A fault in the agents, tools or servers of a config is named before any input is read.

use crate::support::Desk;

const TOP: &str = "models.default = { api = 'scripted', replies = [] }\n";
const BOSS: &str = "[agents.boss]\ninstructions = 'Lead.'\noutput_schema = {}\n";
const CLERK: &str = "[agents.clerk]\ninstructions = 'Read.'\noutput_schema = {}\n";
const DELEGATING: &str = "allow = ['model:default', 'agent:delegate', 'agent:clerk']\n";

#[track_caller]
fn refused(config: &str, phrases: &[&str]) {
    let ran = Desk::new().with("lazaret.toml", format!("{TOP}{config}")).run("boss a.eml");
    ran.refused(phrases);
    crate::support::says(&ran.stderr, "lazaret.toml");
}

#[test]
fn a_name_that_refers_to_nothing() {
    refused(CLERK, &["there is no agent `boss`"]);
    refused(
        &format!("scope.allow = ['agent:clerc']\n{CLERK}"),
        &["[scope]", "no agent `clerc`", "did you mean `clerk`?"],
    );
    for (line, missing) in [
        ("allow = ['agent:ghost']", "no agent `ghost`"),
        ("allow = ['tool:ghost']", "no tool `ghost`"),
        ("allow = ['files:ghost:read']", "no folder `ghost`"),
        ("model = 'defualt'", "did you mean `default`?"),
        ("branches = [{ agent = 'ghost' }]", "no agent `ghost`"),
        ("bind.tool.a = 'b'", "no manifest that asks for `tool:a`"),
    ] {
        refused(&format!("{BOSS}{line}"), &["[agents.boss]", missing]);
    }
    refused(
        "tools.look = { effect = 'read', server = 'ghost' }",
        &["[tools.look]", "no server `ghost`"],
    );
}

#[test]
fn a_cycle() {
    refused(&format!("{BOSS}allow = ['agent:boss']"), &["cycle: boss → boss"]);
    refused(
        &format!("{BOSS}{DELEGATING}{CLERK}branches = [{{ agent = 'boss' }}]"),
        &["cycle: boss → clerk → boss"],
    );
}

#[test]
fn a_limit_above_the_parents() {
    let tree = format!("[scope]\n{DELEGATING}{BOSS}{DELEGATING}");
    refused(
        &format!("{tree}limits.timeout = '2m'\n{CLERK}"),
        &["[agents.boss]", "`timeout` is 120s, above the 60s"],
    );
    refused(
        &format!("{tree}limits.model_calls = 4\n{CLERK}limits.model_calls = 5"),
        &["[agents.clerk]", "`model_calls` is 5, above the 4 of its parent `boss`"],
    );
}

#[test]
fn a_child_that_could_never_start() {
    let tree = format!("[scope]\n{DELEGATING}{BOSS}{DELEGATING}");
    refused(
        &format!("{tree}[agents.clerk]\ninstructions = 'Read.'"),
        &["[agents.clerk]", "needs an `output_schema`"],
    );
    refused(&format!("{tree}{CLERK}in_background = true"), &["set `background`"]);
    refused(
        &format!(
            "{tree}verifier = 'clerk'\nalternatives = [{{ agent = 'clerk' }}]\n{CLERK}allow = ['effect:write']"
        ),
        &["`clerk` asks for `effect:write`"],
    );
    refused(
        &format!(
            "{tree}branches = [{{ agent = 'clerk', input = 1 }}]\n{CLERK}input_schema.type = 'object'"
        ),
        &["does not fit the input schema of `clerk`"],
    );
}

#[test]
fn a_table_that_makes_no_sense() {
    let http = "[tools.look]\neffect = 'read'\ninput_schema = {}\n";
    for (table, cause) in [
        (format!("{BOSS}instuctions = ''"), "did you mean `instructions`?"),
        (format!("{BOSS}wasm = 'a.wasm'"), "and not both"),
        (format!("{BOSS}agree = ['/a']"), "only for an agent with `branches`"),
        (format!("{BOSS}input_schema = 'gone.json'"), "gone.json"),
        ("[agents.boss]".to_owned(), "needs `instructions`, `plan`, `wasm`"),
        (BOSS.replace("boss", "triage"), "a built-in agent has this name"),
        ("[tools.look]\nserver = 'a'".to_owned(), "missing key `effect`"),
        (format!("{http}url = 'http://{{host}}/a'"), "after the host"),
        (format!("{http}url = 'http://shop.test/'\nmethod = 'DELETE'"), "cannot be \"read\""),
        ("[servers.a]\ncommand = 'a'\npass_env = ['KEY=value']".to_owned(), "no values"),
    ] {
        refused(&table, &[cause]);
    }
}

#[test]
fn a_tool_that_cannot_be_made_ready() {
    let rights = "allow = ['model:default', 'tool:look', 'effect:read']\n";
    let tool = format!("[scope]\n{rights}{BOSS}{rights}[tools.look]\neffect = 'read'\n");
    let served = format!("{tool}server = 'shop'\n[servers.shop]\n");
    refused(
        &format!("{served}command = 'no-such-program --stdio'"),
        &["[servers.shop]", "arguments go in `args`"],
    );
    refused(
        &format!("{served}command = 'sh'\nargs = ['-c', 'echo no licence >&2']"),
        &["last words were: no licence"],
    );
    refused(
        &format!("{served}command = 'sleep'\nargs = ['600']\nstart_timeout = '100ms'"),
        &["`start_timeout`"],
    );
    refused(
        &format!("{tool}url = 'http://shop.test/{{id}}'\ninput_schema.properties.ID = {{}}"),
        &["`id` is not among its schema's `properties`"],
    );
}

#[test]
fn a_child_that_is_set_up_to_get_nothing_is_warned_of() {
    let config = "scope = { allow = ['model:default', 'agent:delegate', 'agent:analyst', 'agent:judge'], accounts = ['acme'] }
        documents.account = 'acme'
        models.default = { api = 'scripted', replies = [{ text = '1' }] }
        models.other = { api = 'scripted', replies = [] }
        agents.plan = { alternatives = [{ agent = 'analyst', accounts = ['acmee'] }], verifier = 'judge' }
        agents.analyst = { instructions = '', output_schema = {} }
        agents.judge = { instructions = '', output_schema = {}, model = 'other' }";
    let ran = Desk::new().with("lazaret.toml", config).run("plan a.eml");
    crate::support::says(&ran.stderr, "`analyst` does not get `acmee`");
    crate::support::says(&ran.stderr, "`judge` cannot start");
    assert_eq!(ran.line()["caveats"][0]["code"], "documents_withheld");
}
