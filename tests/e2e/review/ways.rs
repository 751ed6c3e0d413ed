//! `lazaret inspect` errs towards showing a way, and says where each one ends.

use serde_json::{Value, json};

use super::desk;
use crate::shipping::tiny;
use crate::support::{Desk, says};

const TOOLS: &str = r#"(import "lazaret:agent/tools@0.1.0" (instance (export "offers" (func))))"#;

fn ways(desk: &Desk, subject: &str) -> Vec<String> {
    let found = desk.lazaret(&format!("inspect {subject} --json")).line();
    let way = |it: &Value| {
        let facts = ["path", "capability", "sink", "destination", "if_granted"]
            .map(|key| it[key].to_string());
        facts.join(" ").replace('"', "")
    };
    found["ways"].as_array().unwrap().iter().map(way).collect()
}

#[test]
fn a_remote_model_is_a_way_out_with_no_agent_named() {
    let desk = Desk::new().with(
        "lazaret.toml",
        "scope.allow = ['model:big']\nmodels.big = { provider = 'anthropic', model = 'm' }",
    );
    assert_eq!(
        ways(&desk, "lazaret.toml"),
        [
            "[extract] model:big remote_model api.anthropic.com false",
            "[summarize] model:big remote_model api.anthropic.com false"
        ]
    );
    desk.lazaret("inspect").exited(0, &["summarize → model:big", "provider: api.anthropic.com"]);
    desk.edit("lazaret.toml", "provider = 'anthropic'", "provider = 'ollama'");
    assert_eq!(ways(&desk, "lazaret.toml"), [""; 0]);
}

#[test]
fn a_component_shows_what_it_could_do_if_granted() {
    let asking = |capabilities: Value| {
        Desk::new().with("tiny.wasm", tiny(json!({"capabilities": capabilities}), TOOLS))
    };
    let desk = asking(json!(["tool:refund", "effect:write"]));
    assert_eq!(ways(&desk, "tiny.wasm"), ["[tiny] tool:refund write null true"]);
    desk.lazaret("inspect tiny.wasm").exited(0, &["! tiny → tool:refund (if granted)"]);
    desk.write("lazaret.toml", super::DESK.replace("scope.allow", "# scope.allow"));
    assert_eq!(ways(&desk, "tiny.wasm"), ["[tiny] tool:refund write api.shop.example true"]);
    desk.write("lazaret.toml", super::DESK);
    assert_eq!(ways(&desk, "tiny.wasm"), ["[tiny] tool:refund write api.shop.example false"]);

    assert_eq!(
        ways(&asking(json!(["tool:find", "effect:read"])), "tiny.wasm"),
        ["[tiny] tool:find data_out null true"]
    );
    assert_eq!(ways(&asking(json!(["clock"])), "tiny.wasm"), [""; 0]);
    desk.write("bare.wasm", crate::guests::wat("answer", TOOLS));
    says(&ways(&desk, "bare.wasm").join("\n"), "tool:NAME write null true");
}

#[test]
fn the_page_draws_each_way_and_lists_tokens_mailboxes_and_servers() {
    let desk = desk(&format!(
        "[servers.shop]\ncommand = 'python3'\nargs = ['<b>.py']\n\
         [mailboxes.support]\nimap = 'imaps://imap.example'\nsmtp = 'smtps://smtp.example'\npassword_env = 'P'\naddress = 'a@shop.example'\nagent = 'desk'\n\
         [tools.reply]\neffect = 'write'\nmailbox = 'support'\n\
         [tools.note]\neffect = 'host'\nserver = 'shop'\ninput_schema = {{}}\napproval = 'never'\n\
         [tokens.lead]\nsha256 = '{}'\napproves = ['support']",
        "ab".repeat(32)
    ));
    desk.edit(
        "lazaret.toml",
        "\"effect:write\"]",
        "'effect:write', 'effect:host', 'tool:reply', 'tool:note']",
    );
    assert_eq!(
        ways(&desk, "lazaret.toml"),
        [
            "[desk] tool:note host python3 <b>.py false",
            "[desk] tool:refund write api.shop.example false",
            "[desk] tool:reply write smtp.example false",
        ]
    );
    desk.lazaret("inspect --html page.html").exited(0, &[]);
    let page = desk.read("page.html");
    let picture = page.split_once("<svg").unwrap().1.split_once("</svg>").unwrap().0;
    for words in ["python3 &#60;b&#62;.py", "unguarded write", "smtp.example", "a person approves"]
    {
        says(picture, words);
    }
    for shown in [page, desk.lazaret("inspect").stdout, desk.lazaret("inspect --json").stdout] {
        ["lead", "approves", "imap.example", "python3"]
            .into_iter()
            .for_each(|words| says(&shown, words));
        assert!(!shown.contains("abab"), "{shown}");
    }
}

#[test]
fn a_way_that_only_a_parent_guards_is_also_shown_without_that_parent() {
    let desk = desk("[agents.boss]\naccounts = ['acme']\nbranches = [{ agent = 'desk' }]");
    desk.edit("lazaret.toml", "scope.allow = [", "scope.allow = ['agent:delegate', 'agent:desk', ");
    let held = "approval = 'never'\naccount_argument = 'order'\nbounds.amount.maximum = 5";
    desk.edit("lazaret.toml", "approval = \"when_tainted\"", held);
    let found = desk.lazaret("inspect --json").line();
    let ways = found["ways"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(ways.map(|it| json!([it["path"], it["is_unguarded_write"]]))),
        [json!([["boss", "desk"], false]), json!([["desk"], true])]
    );
    desk.lazaret("inspect").exited(0, &["accounts"]);
}
