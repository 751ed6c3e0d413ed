//! `lazaret diff` on configs and locks.

use serde_json::json;

use super::{DESK, desk, locked};
use crate::shipping::tiny;
use crate::support::{Desk, Ran, says};

const TOKEN: &str =
    "[tokens.shop]\ntoken_env = 'A'\nallow = ['model:default']\ntotal_cost_usd = 5\n";

fn diff(old: &str, new: &str, flags: &str) -> Ran {
    Desk::new()
        .with("old.toml", old)
        .with("new.toml", new)
        .lazaret(&format!("diff old.toml new.toml {flags}"))
}

#[test]
fn a_change_is_more_one_way_and_less_the_other() {
    let base =
        format!("{DESK}{TOKEN}").replace("approval =", "bounds.amount.maximum = 50\napproval =");
    for (old, new, more) in [
        (
            "when_tainted",
            "never",
            "[tools.refund] `approval` is \"never\", and was \"when_tainted\"",
        ),
        ("maximum = 50", "maximum = 51", "[tools.refund.bounds.amount] `maximum`"),
        ("bounds.amount.maximum = 50", "", "`maximum` is unset"),
        ("cost_usd = 0.25", "cost_usd = 10", "[limits] `cost_usd`"),
        ("scope.allow = [", "scope.allow = ['clock', ", "[scope] `allow` gains `clock`"),
        ("allow = ['model:default']", "approves = ['shop']", "[tokens.shop] `allow` is unset"),
        ("total_cost_usd = 5", "total_cost_usd = 5000", "`total_cost_usd` is 5000"),
        ("[limits]", "[documents]\ntrusted = true\n[limits]", "[documents] `trusted`"),
        ("[limits]", "[files.out]\npath = 'out'\n[limits]", "[files.out] is new"),
    ] {
        let wider = base.replace(old, new);
        diff(&base, &wider, "").exited(1, &["more: ", more, "new.toml can do more than old.toml."]);
        diff(&wider, &base, "").exited(0, &["less: "]);
    }
    diff(&base, &base.replace("api.shop", "api.other"), "").exited(1, &["`url`"]);
    diff(&base, &base.replace(TOKEN, ""), "").exited(1, &["more: [tokens.shop] is gone"]);
    assert_eq!(
        diff(&base, &base.replace("= 5\n", "= 5.0\n"), "--json").line(),
        json!({"is_wider": false, "changes": []})
    );
}

#[test]
fn it_shows_the_words_that_changed() {
    let new = DESK.replace("the order that", "every order that");
    diff(DESK, &new, "").exited(
        0,
        &["also: [agents.desk] `instructions` has changed\n    | Refund [-the-]{+every+} order"],
    );

    let described = |words| tiny(json!({"description": words}), "");
    let desk = Desk::new()
        .with("old.wasm", described("Sorts the mail."))
        .with("new.wasm", described("Sorts all mail."));
    desk.lazaret("diff old.wasm new.wasm").exited(0, &["Sorts [-the-]{+all+} mail."]);
}

#[test]
fn two_locks_are_compared_without_their_configs() {
    let desk = locked(desk(TOKEN));
    desk.write("old.lock", desk.read("lazaret.lock"));
    assert_eq!(desk.lazaret("diff old.lock lazaret.toml --json").line()["changes"], json!([]));
    desk.edit("lazaret.toml", "when_tainted", "never");
    let desk = locked(desk);
    desk.write("lazaret.toml", "not a config");
    desk.lazaret("diff old.lock lazaret.lock").exited(1, &["`approval`"]);

    desk.write("first.lock", desk.read("old.lock").replace("lock_version = 2", "lock_version = 1"));
    desk.lazaret("diff old.lock first.lock").exited(1, &["more: the new lock is of version 1"]);
    desk.lazaret("diff old.lock triage").refused(&["two agents, or two files"]);
}

#[test]
fn no_text_leaves_the_code_block_of_a_comment() {
    let hostile = DESK.replace("Refund the", r"\n```\n@team <img src=x> [a](b)\r```\u001b[2J");
    let comment = diff(DESK, &hostile, "--markdown")
        .exited(0, &["### Lazaret: no more is allowed", "@team"])
        .stdout;
    let fences =
        Vec::from_iter(comment.lines().filter(|line| line.trim_start().starts_with("```")));
    assert_eq!(fences, ["```text", "```"]);
    assert!(comment.ends_with("```\n") && !comment.contains(['\r', '\u{1b}']), "{comment:?}");

    let long = diff(DESK, &DESK.replace("Refund", &"é ".repeat(40_000)), "--markdown").stdout;
    says(&long, "```\n\n**The rest is too long");
    assert!(long.chars().count() < 65_536);
}

#[test]
fn a_change_that_only_looks_harmless_is_more() {
    for bound in ["from = ['input']", "is = 'verified_sender'"] {
        let base = format!("documents.authenticated_by = 'mx.example'\n{DESK}");
        let new = base.replace("approval =", &format!("bounds.order.{bound}\napproval ="));
        diff(&base, &new, "").exited(1, &["more: ", "now takes handles"]);
    }
    let server = format!("{DESK}[servers.shop]\ncommand = 'shop'\n");
    for name in ["version", "description", "maximum"] {
        diff(&server, &format!("{server}env.{name} = 'a'"), "")
            .exited(1, &["more: [servers.shop.env]"]);
    }
}
