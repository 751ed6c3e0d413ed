//! The operator's folders.

use std::fs;
use std::os::unix::fs::symlink;

use lazaret::Report;
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::{Desk, says};

const ALL: &str = "files:notes:read files:notes:write effect:write";

fn desk() -> Desk {
    Desk::new()
        .with("notes/old.txt", "old")
        .with("notes/sub/deep.txt", "deep")
        .with("private/key", "KEY")
}

fn folder(desk: &Desk, more: &str) -> String {
    format!("[files.notes]\npath = {:?}\n{more}\n", desk.path("notes"))
}

fn read(path: &str) -> Value {
    json!(["read_file", {"folder": "notes", "path": path}])
}

fn write(path: &str, text: &str) -> Value {
    json!(["write_file", {"folder": "notes", "path": path, "text": text}])
}

async fn one_turn(rights: &str, folder: &str, calls: &[Value]) -> Report {
    run(
        config(rights, &(agent("boss", &allow(rights)) + folder)),
        "boss",
        json!({"turns": [calls]}),
    )
    .await
}

#[tokio::test]
async fn files_are_listed_read_and_written() {
    let desk = desk();
    let list = json!(["list_files", {"folder": "notes", "path": "."}]);
    let calls = [
        write("new/é.txt", "new"),
        write("old.txt", "o"),
        list,
        read("sub/deep.txt"),
        read("gone"),
        read("sub"),
    ];
    let report = one_turn(ALL, &folder(&desk, ""), &calls).await;
    let results = &output(&report)["results"];
    assert_eq!((&results[2], &results[3]), (&json!(["new/", "old.txt", "sub/"]), &json!("deep")));
    assert_eq!(refusals(output(&report))[4..], ["not_found", "tool_failed"]);
    let written = ["notes/new/é.txt", "notes/old.txt"]
        .map(|name| fs::read_to_string(desk.path(name)).unwrap());
    assert_eq!((written, report.spend.tool_calls), (["new", "o"].map(str::to_owned), 6));
}

#[tokio::test]
async fn no_path_or_link_leads_out() {
    let desk = desk();
    symlink(desk.path("private/key"), desk.path("notes/link")).unwrap();
    symlink("../private", desk.path("notes/door")).unwrap();
    let absolute = desk.path("private/key");
    let paths = ["../private/key", "sub/../../private/key", absolute.to_str().unwrap(), "door/key"];
    let mut calls: Vec<_> = paths.iter().flat_map(|path| [read(path), write(path, "x")]).collect();
    calls.extend([read("link"), write("link", "replaces the link itself")]);
    let report = one_turn(ALL, &folder(&desk, ""), &calls).await;
    assert!(refusals(output(&report))[..9].iter().all(|code| code != "-"), "{report:?}");
    assert_eq!(fs::read_to_string(&absolute).unwrap(), "KEY");
    assert_eq!(fs::read_dir(desk.path("private")).unwrap().count(), 1);
    says(&caveats(&report)[0], "call_denied");
}

#[tokio::test]
async fn writing_needs_the_folder_and_the_effect() {
    let desk = desk();
    for rights in ["files:notes:read effect:write", "files:notes:read files:notes:write"] {
        let report =
            one_turn(rights, &folder(&desk, ""), &[write("old.txt", "x"), read("old.txt")]).await;
        assert_eq!(output(&report)["tools"], json!(["list_files", "read_file"]));
        assert_eq!(output(&report)["results"][1], "old");
    }
}

#[tokio::test]
async fn a_quota_is_for_the_whole_tree() {
    let desk = desk();
    for (quota, call) in [("read_quota", read("old.txt")), ("write_quota", write("a", "abc"))] {
        let tables = agent("worker", &allow(ALL)) + &folder(&desk, &format!("{quota} = 8"));
        let report =
            lead(config(&format!("agent:delegate agent:worker {ALL}"), &tables), async |run| {
                loop {
                    run.call(&[worker(json!({"turns": [[call]]}))]).await?;
                }
            })
            .await;
        says(ended(&report, "child_failed"), &format!("raise `{quota}` under [files.notes]"));
        assert_eq!(endings(&report.children), ["answered", "answered", "limit_exceeded"]);
    }
}

#[tokio::test]
async fn a_folder_belongs_to_its_account() {
    let desk = desk();
    let tables = agent("worker", &allow(ALL)) + &folder(&desk, "account = 'acme'");
    let report =
        lead(config(&format!("agent:delegate agent:worker {ALL}"), &tables), async |run| {
            let asks = ["acme", "globex"]
                .map(|account| worker(json!({"turns": [[read("old.txt")]]})).accounts(&[account]));
            Ok(run
                .call(&asks)
                .await?
                .into_iter()
                .map(|it| refusals(it.unwrap().output()))
                .collect())
        })
        .await;
    assert_eq!(output(&report), &json!([["-"], ["unknown_tool"]]));
}

#[test]
fn a_folder_may_not_hold_the_config_or_the_home() {
    let home = crate::support::shared_home();
    fs::create_dir_all(&home).unwrap();
    for (path, cause) in [
        (".", "overlaps the config file"),
        (home.to_str().unwrap(), "overlaps Lazaret's home"),
        ("gone", "cannot open it"),
    ] {
        let rights = allow("files:notes:read");
        let config = format!(
            "[scope]\n{rights}[models.default]\napi = 'scripted'\nreplies = []\n{}[files.notes]\npath = {path:?}",
            agent("boss", &rights)
        );
        Desk::new().with("lazaret.toml", config).run("boss").refused(&["[files.notes]", cause]);
    }
}

#[tokio::test]
async fn the_file_tools_names_are_reserved_only_for_an_agent_that_has_a_folder() {
    let desk = crate::support::Desk::new().with("notes/a.txt", "text");
    let folder = format!("[files.notes]\npath = {:?}\n", desk.path("notes"));
    for name in ["read_file", "list_files", "write_file"] {
        let (tool, own) = (format!("tool:{name} effect:read"), "files:notes:read");
        let with = |rights: &str| {
            let agents = agent("boss", &allow(rights)) + &agent("reader", &allow(own));
            let (echo, calls) = echo(lazaret::tool::Effect::Read);
            (config(&format!("{tool} {own}"), &(agents + &folder)).tool(name, echo), calls)
        };
        let (config, calls) = with(&tool);
        let report = run(config.clone(), "boss", calling(name, json!({"note": "a"}))).await;
        assert_eq!((calls.lock().unwrap().len(), caveats(&report)), (1, vec![]));
        let missing = json!({"folder": "notes", "path": "b.txt"});
        let report = run(config, "reader", calling("read_file", missing)).await;
        assert_eq!(refusals(output(&report)), ["not_found"]);

        let error =
            lazaret::Runtime::new(with(&format!("{tool} {own}")).0).unwrap_err().to_string();
        crate::support::says(
            &error,
            &format!("[agents.boss]: it has a folder, so the name `{name}` is reserved"),
        );
    }
}
