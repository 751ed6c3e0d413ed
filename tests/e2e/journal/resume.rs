//! Going on after a crash, or after a write that was left in doubt.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lazaret::journal::Finding;
use lazaret::model::{Model, Reply};
use lazaret::tool::{Approval, Effect};
use lazaret::{Agent, Config, Report, Runtime, Status};
use serde_json::{Value, json};

use super::{Office, Shop, id, paying};
use crate::guests::rust;
use crate::support::{Desk, column, says};
use crate::trees::puppet::*;

/// Starts a command, and waits until its payment has reached the shop, which does not answer.
fn stuck_in_a_write(office: &Office, shop: &Shop, command: &str) -> Child {
    shop.stall(Some("/pay"));
    let process =
        office.command(command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    shop.wait_for(1, "/pay");
    shop.stall(None);
    process
}

fn kill(mut process: Child) {
    process.kill().unwrap();
    process.wait().unwrap();
}

#[test]
fn a_write_in_doubt_stops_everything_until_it_is_settled() {
    for (finding, paid, payments) in [
        ("--done --result false", "false", 1),
        ("--done", "do not repeat", 1),
        ("--not-done", "true", 2),
    ] {
        let shop = Shop::open();
        let office = Office::of(&shop, "", &paying());
        let process =
            stuck_in_a_write(&office, &shop, "run desk a.eml --input @script.json --record");
        let (run, call) = (
            office.runs("--status unfinished").remove(0),
            shop.seen("/pay")[0].headers["idempotency-key"].clone(),
        );
        let (resume, settle) = (format!("resume {}", id(&run)), format!("settle {call} {finding}"));
        for command in [&resume, &settle, &format!("erase {}", id(&run))] {
            office.ask(command).refused(&["is being run or resumed right now"]);
        }
        says(&office.ask("prune --before 0s").stdout, "Removed 0 runs");
        kill(process);
        let listed = office.runs("").remove(0);
        assert_eq!(
            (&listed["unconfirmed_writes"], &listed["spend"]["model_calls"]),
            (&json!([call]), &json!(3))
        );

        office.ask(&format!("replay {}", id(&run))).refused(&["resume it first"]);
        says(
            &office.ask(&resume).ended("outcome_unknown", "outcome_unknown"),
            &format!("lazaret settle {call}"),
        );
        assert_eq!(office.ask(&settle).code, 0);
        office.ask(&settle).refused(&["is not a write that waits"]);
        says(&office.ask(&resume).output()["paid"].to_string(), paid);
        assert_eq!(
            Vec::from_iter(shop.seen("/pay").iter().map(|it| &it.headers["idempotency-key"])),
            vec![&call; payments]
        );
        assert_eq!(shop.seen("/v1").len(), 4);
    }
}

#[test]
fn only_one_of_several_processes_resumes_a_run() {
    let shop = Shop::open();
    let office = Office::of(&shop, "approval = 'always'", &paying());
    let approve = format!("approve {}", id(&office.record().line()));
    let start =
        |()| office.command(&approve).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut codes = [(); 4].map(start).map(|mut process| process.wait().unwrap().code().unwrap());
    codes.sort();
    assert_eq!((codes, shop.payments().len()), ([0, 2, 2, 2], 1));
}

#[test]
fn a_batch_never_simply_runs_an_input_again_that_wrote_or_can_be_resumed() {
    for flag in ["", "--record"] {
        let shop = Shop::open();
        let office = Office::of(&shop, "", &paying());
        let batch = format!("run desk a.eml --input @script.json --out out.jsonl --resume {flag}");
        kill(stuck_in_a_write(&office, &shop, &batch));
        assert_eq!((office.ask(&batch).code, shop.payments().len()), (1, 1));
        let line: Value =
            serde_json::from_slice(&std::fs::read(office.0.path("out.jsonl")).unwrap()).unwrap();
        assert_eq!(line["status"], "outcome_unknown");
        let call = office.show(&line)["unconfirmed_writes"][0]["call"].take();
        assert_eq!(office.ask(&format!("settle {} --done", call.as_str().unwrap())).code, 0);
        assert_eq!(office.show(&line)["unconfirmed_writes"], json!([]));
    }

    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    let batch = "run desk a.eml --input @script.json --out out.jsonl --resume --record";
    shop.stall(Some("/v1/chat/completions"));
    let process = office.command(batch).spawn().unwrap();
    shop.wait_for(1, "/v1");
    kill(process);
    shop.stall(None);
    let resumed = office.ask(&format!("resume {}", id(&office.runs("")[0]))).line();
    assert_eq!(
        (&resumed["spend"]["model_calls"], column(resumed["caveats"].as_array().unwrap(), "/code")),
        (&json!(5), vec!["cost_unknown".to_owned()])
    );
    office.ask(batch);
    assert_eq!(shop.payments().len(), 1);
}

async fn recorded(config: Config, desk: &Desk, name: &str, script: Value) -> (Runtime, Report) {
    let runtime = Runtime::new(config.journal(desk.path("journal.sqlite"))).unwrap();
    let job = runtime.prepare(runtime.task(name).unwrap().input(script).record()).await.unwrap();
    (runtime, job.run(nothing()).await)
}

async fn approve(runtime: &Runtime) -> Report {
    let report = runtime
        .answer(runtime.journal().unwrap().approvals().unwrap()[0].call, true)
        .await
        .unwrap();
    let replay = runtime.replay(report.run, None).await.unwrap();
    assert_eq!((replay.difference, replay.line), (None, json!(report)));
    report
}

#[tokio::test]
async fn a_race_and_a_deadline_fall_as_they_did() {
    static HAS_BEEN_RUN: AtomicBool = AtomicBool::new(false);
    let plans = [
        "alternatives = [{ agent = 'worker', input.hang = true }, { agent = 'worker', input.say.judge.say = true }]\nverifier = 'worker'",
        "branches = [{ agent = 'hasty', input.hang = true }, { agent = 'worker', input.say = 1 }]",
    ];
    for plan in plans {
        HAS_BEEN_RUN.store(false, Ordering::SeqCst);
        let (desk, (pay, paid)) = (Desk::new(), echo(Effect::Write));
        let rights = "agent:delegate agent:worker agent:hasty tool:pay effect:write";
        let tables = [
            agent("boss", &(allow(rights) + plan)),
            agent("worker", ""),
            agent("hasty", "limits.timeout = '300ms'"),
        ];
        // The second time, no child would be slow.
        let model = Model::scripted(|prompt| match prompt.instructions().starts_with("Be boss") {
            false if HAS_BEEN_RUN.load(Ordering::SeqCst) => Reply::text("true"),
            _ => play(prompt),
        });
        let config = (config(rights, &tables.concat())
            .model("default", model.max_output_tokens(100_000)))
        .tool("pay", pay.approval(Approval::Always));
        let (runtime, before) = recorded(config, &desk, "boss", calling("pay", json!({}))).await;
        assert_eq!(before.status(), Status::Suspended);
        HAS_BEEN_RUN.store(true, Ordering::SeqCst);

        let after = approve(&runtime).await;
        let gist = |report: &Report| {
            Vec::from_iter(
                report.children.iter().map(|it| (it.run, it.error.clone(), it.spend, it.verdict)),
            )
        };
        assert_eq!((gist(&after), &after.caveats), (gist(&before), &before.caveats));
        assert!(after.children[0].error.is_some() && output(&after)["opening"].is_string());
        assert_eq!(
            (after.spend.model_calls, paid.lock().unwrap().len()),
            (before.spend.model_calls + 1, 1)
        );
    }
}

#[tokio::test]
async fn a_third_partys_guest_finds_its_background_children_as_it_did() {
    let (desk, (pay, paid)) = (Desk::new(), echo(Effect::Write));
    let rights = "agent:delegate agent:worker agent:start_children tool:pay effect:write";
    let tables = format!(
        "background = 'auto'\n[limits]\ndepth = 2\n{}{}",
        agent("boss", &allow(rights)),
        agent("worker", "")
    );
    let guest = Agent::from_bytes("", rust("start_children")).unwrap().trusted();
    let config = config(rights, &tables)
        .agent("start_children", guest)
        .tool("pay", pay.approval(Approval::Always));
    let script = json!({"turns": [[["start_children", ["background", [{"say": 7}, hang()]]]], [["pay", {}]]], "say": "@/0"});
    let (runtime, before) = recorded(config, &desk, "boss", script).await;
    let after = approve(&runtime).await;
    assert_eq!(
        (&output(&after)[0], &output(&after)[1], paid.lock().unwrap().len()),
        (&json!(7), &json!(true), 1)
    );
    assert_eq!(after.children[0].spend, before.children[0].spend);
}

#[tokio::test]
async fn a_file_is_not_read_or_written_again_and_a_lost_reply_can_be_settled() {
    let (desk, rights) = (
        Desk::new().with("notes/old", "as it was"),
        "files:notes:read files:notes:write tool:pay effect:write",
    );
    let tables = format!(
        "[files.notes]\npath = {:?}\ntrusted = true\n{}",
        desk.path("notes"),
        agent("boss", &allow(rights))
    );
    let lost = lazaret::tool::Tool::function(Effect::Write, "{}".parse().unwrap(), |_| async {
        Err(lazaret::tool::Fault::Unconfirmed("lost"))
    });
    let file =
        |tool: &str, path: &str| json!([[tool, {"folder": "notes", "path": path, "text": "new"}]]);
    let read = json!([["read_file", {"folder": "notes", "path": "old"}]]);
    let script = json!({"turns": [read, file("write_file", "new"), [["pay", {}]]]});
    let (runtime, before) =
        recorded(config(rights, &tables).tool("pay", lost), &desk, "boss", script).await;
    let call = ended(&before, "outcome_unknown").rsplit(' ').next().unwrap().trim_end_matches('`');
    ["notes/old", "notes/new"]
        .into_iter()
        .for_each(|path| std::fs::remove_file(desk.path(path)).unwrap());

    let settled =
        runtime.journal().unwrap().settle(call.parse().unwrap(), Finding::Done(None)).unwrap();
    let after = runtime.resume(settled.unwrap()).await.unwrap();
    assert_eq!((after.status(), after.spend.tool_calls), (Status::Answered, 3));
    assert!(!desk.path("notes/new").exists());
    says(
        &runtime.journal().unwrap().history(after.run).unwrap()["transcript"].to_string(),
        "as it was",
    );
}

#[test]
fn an_interrupted_write_is_listed_as_in_doubt_and_pruning_says_so() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    let mut process = stuck_in_a_write(&office, &shop, "run desk a.eml --input @script.json");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&process),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(process.wait().unwrap().code(), Some(130));
    says(&office.ask("runs").stdout, "has not been confirmed");
    assert!(office.runs("--status cancelled").is_empty());
    says(&office.ask("prune --before 0s").stderr, "had an unconfirmed write");
}

/// A config whose `boss` holds `rights` and `pay`, which always needs approval.
fn asking(rights: &str, tables: &str) -> Config {
    let rights = format!("{rights} tool:pay effect:read effect:write");
    let pay = echo(Effect::Write).0.approval(Approval::Always);
    config(&rights, &format!("{tables}\n{}", agent("boss", &allow(&rights)))).tool("pay", pay)
}

#[tokio::test]
async fn fetched_documents_keep_their_order_whichever_came_first() {
    let fetch = |wait| waiting(Effect::Read, move || tokio::time::sleep(wait)).as_document();
    let config = asking("agent:delegate agent:worker tool:slow tool:quick", &agent("worker", ""))
        .tool("slow", fetch(Duration::from_millis(100)))
        .tool("quick", fetch(Duration::ZERO));
    let turns = json!([[["slow", {}], ["quick", {}]], [["worker", {}]], [["pay", {}]]]);
    let desk = Desk::new();
    let (runtime, _) = recorded(config, &desk, "boss", json!({"turns": turns, "say": "@/2"})).await;
    says(output(&approve(&runtime).await)["opening"].as_str().unwrap(), "[Document 0: slow.json]");
}

#[tokio::test]
async fn waiting_for_a_slow_sibling_does_not_use_up_the_askers_time() {
    let tables = agent("hasty", &(allow("tool:pay effect:write") + "limits.timeout = '6s'"));
    let slow = waiting(Effect::Read, || tokio::time::sleep(Duration::from_millis(6_500)));
    let tables = tables + &agent("worker", &allow("tool:slow effect:read"));
    let config =
        asking("agent:delegate agent:hasty agent:worker tool:slow", &tables).tool("slow", slow);
    let turn =
        json!([["worker", calling("slow", json!({}))], ["hasty", calling("pay", json!({}))]]);
    let desk = Desk::new();
    let (runtime, _) = recorded(config, &desk, "boss", json!({"turns": [turn]})).await;
    assert_eq!(endings(&approve(&runtime).await.children), ["answered"; 2]);
}

#[tokio::test]
async fn a_failed_childs_bytes_still_count_and_a_queued_denial_still_comes() {
    let (desk, writing) = (Desk::new().with("notes/old", ""), "files:notes:write effect:write");
    let tables = format!(
        "background = 'parent'\n[files.notes]\npath = {:?}\nwrite_quota = 10\n{}{}",
        desk.path("notes"),
        agent("flaky", &(allow(writing) + "optional = true")),
        agent("scribe", &(allow("tool:pay effect:write") + "in_background = true")),
    );
    let config = asking(&format!("agent:delegate agent:flaky agent:scribe {writing}"), &tables);
    let write = json!([["write_file", {"folder": "notes", "path": "new", "text": "12345678"}]]);
    let script =
        json!({"turns": [[["flaky", {"turns": [write], "refuse": true}]], [["pay", {}]], write]});
    let (runtime, _) = recorded(config.clone(), &desk, "boss", script).await;
    says(ended(&approve(&runtime).await, "limit_exceeded"), "write_quota");

    let join = json!([["background_child", {"id": 1, "action": "join"}]]);
    let script = json!({"turns": [[["scribe", calling("pay", json!({}))]], [["pay", {}]], join], "say": "@/2"});
    let (runtime, _) = recorded(config, &desk, "boss", script).await;
    assert_eq!(output(&approve(&runtime).await)["denied_for_want_of_approval"], json!(["pay"]));
}

#[test]
fn a_child_that_ran_into_the_trees_deadline_gets_the_new_one() {
    let shop = Shop::open();
    let turn = json!([["pay", {}], ["clerk", {"turns": [[["look", {}]]], "say": {}}]]);
    let office = Office::of(&shop, "", &json!({"turns": [turn], "say": "done"}));
    office.record().output();
    shop.stall(Some("/pay /look"));
    office
        .ask("run desk a.eml --input @script.json --record --timeout 8s")
        .ended("outcome_unknown", "outcome_unknown");
    shop.stall(None);
    let run = office.runs("").remove(0);
    office.ask(&format!("settle {} --done", run["unconfirmed_writes"][0].as_str().unwrap()));
    assert_eq!(office.ask(&format!("resume {}", id(&run))).output(), "done");
}
