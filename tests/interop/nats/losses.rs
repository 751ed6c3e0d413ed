//! Workers, servers and senders that die.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Cluster;
use crate::mock::COST;
use crate::shop::Shop;
use crate::support::service::{Running, ending, eventually};
use crate::support::{column, says};

const JOB: &str = "desk a.eml --input @paying.json";
const MODEL: Option<&str> = Some("/v1/chat/completions");

fn lines_of(cluster: &Cluster, file: &str) -> Vec<Value> {
    cluster.desk.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn only_result(mut sender: Running) -> Value {
    serde_json::from_reader(sender.process.stdout.take().unwrap()).unwrap()
}

#[test]
fn a_thousand_messages_outlast_a_killed_worker_and_a_restarted_server() {
    const BUDGET_MICROS: u64 = 270_000;
    let shop = Shop::open();
    let mut cluster = Cluster::of(&shop, "approval = 'never'");
    // Each write carries its own mail's text, so one that is made twice shows, whatever its id.
    let script = json!({"turns": [[["pay", {"note": "$prompt"}]]], "say": {}});
    cluster.desk.write("paying.json", script.to_string());
    let names = Vec::from_iter((0..1_000).map(|number| format!("inbox/{number:04}.eml")));
    names
        .iter()
        .for_each(|name| cluster.desk.write(name, format!("Subject: Refund\n\nThis is {name}.")));

    let mut workers = Vec::from_iter((0..3).map(|_| cluster.worker("")));
    let job = "run clerk inbox --input @paying.json --total-cost 0.27 --out results.jsonl";
    let mut sender = Running::start(&mut cluster.command(job));
    shop.wait_for(200, "/pay");
    workers.pop();
    shop.wait_for(500, "/pay");
    cluster.server = None;
    std::thread::sleep(Duration::from_secs(1));
    cluster.start_server();
    assert_eq!(sender.exit_code(), Some(1));

    let lines = lines_of(&cluster, "results.jsonl");
    assert_eq!(column(&lines, "/source"), names);
    assert_eq!(BTreeSet::from_iter(column(&lines, "/run")).len(), 1_000);
    let count = |code: &str| lines.iter().filter(|line| ending(line) == code).count();
    let endings = ["answered", "budget_exceeded", "outcome_unknown"].map(count);
    assert!(
        endings.iter().sum::<usize>() == 1_000 && endings[0] > 800 && endings[1] > 0,
        "{endings:?}"
    );
    let redelivered =
        lines.iter().filter(|line| line["caveats"].to_string().contains("redelivered")).count();
    assert!(redelivered + endings[2] > 0, "the killed worker had no job");

    let notes = column(&shop.payments(), "/note");
    assert_eq!(BTreeSet::from_iter(&notes).len(), notes.len(), "a write was made twice");
    for (line, name) in lines.iter().zip(&names).filter(|(line, _)| line["status"] == "answered") {
        assert!(notes.iter().any(|note| note.contains(name)), "{line}");
    }
    let charged = shop.seen("/v1").len() as u64 * COST;
    let reported: u64 =
        lines.iter().map(|line| line["spend"]["cost_micros"].as_u64().unwrap()).sum();
    assert!(charged <= reported && reported <= BUDGET_MICROS, "{charged} {reported}");
    // A server that is killed can keep a message that it knows to be done, so the consumer is asked.
    eventually("no job was left", || {
        let left = cluster.request("$JS.API.CONSUMER.INFO.lazaret_jobs.workers", "");
        (left["num_pending"] == 0 && left["num_ack_pending"] == 0).then_some(())
    });
    println!("{endings:?}, {redelivered} redelivered, {charged} charged, {reported} reported");
}

#[test]
fn a_long_run_keeps_its_claim_and_a_lost_one_goes_on_with_what_is_left() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let first = cluster.worker("--name first");
    shop.stall(MODEL);
    let sender = Running::start(&mut cluster.command(&format!("run {JOB}")));
    shop.wait_for(1, "/v1");
    let _second = cluster.worker("--name second");
    std::thread::sleep(Duration::from_secs(7));
    assert_eq!(shop.seen("/v1").len(), 1, "it went to another worker while its own was alive");

    shop.stall(None);
    drop(first);
    let line = only_result(sender);
    assert_eq!(
        (&line["output"], &line["spend"]["model_calls"]),
        (&json!({"paid": true}), &json!(3))
    );
    assert!(
        line["spend"]["cost_micros"].as_u64() > Some(3 * COST),
        "the lost call counts at its worst case"
    );
    says(&line["caveats"].to_string(), "`second` has this attempt");
}

#[test]
fn a_job_that_had_begun_a_write_is_not_run_again() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let first = cluster.worker("--name first");
    shop.stall(Some("/pay"));
    let sender = Running::start(&mut cluster.command(&format!("run {JOB}")));
    shop.wait_for(1, "/pay");
    drop(first);
    let (_second, line) = (cluster.worker(""), only_result(sender));
    assert_eq!((&line["status"], shop.payments().len()), (&json!("outcome_unknown"), 1));
    says(
        line["error"]["message"].as_str().unwrap(),
        "`first` was lost after it had begun to write to `tool:pay`",
    );
}

#[test]
fn a_worker_that_wakes_after_losing_its_claim_writes_nothing() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let mut sleeper = cluster.worker("");
    shop.stall(MODEL);
    let sender = Running::start(&mut cluster.command(&format!("run {JOB}")));
    shop.wait_for(1, "/v1");
    sleeper.signal("STOP");
    shop.stall(None);
    let (_second, line) = (cluster.worker(""), only_result(sender));
    shop.answer_the_stalled();
    sleeper.signal("CONT");
    sleeper.logged("was lost");
    assert_eq!((&line["status"], shop.payments().len()), (&json!("answered"), 1));
}

#[test]
fn a_job_that_keeps_losing_workers_fails_and_names_them() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "");
    shop.stall(MODEL);
    let mut sender = Running::start(&mut cluster.command(&format!("run {JOB}")));
    sender.logged("no worker is taking jobs");
    for number in 1..=3 {
        let _doomed = cluster.worker(&format!("--name w{number}"));
        shop.wait_for(number, "/v1");
    }
    let (_fourth, line) = (cluster.worker(""), only_result(sender));
    assert_eq!((&line["status"], &line["spend"]["model_calls"]), (&json!("failed"), &json!(3)));
    says(
        line["error"]["message"].as_str().unwrap(),
        "3 workers were lost while they ran it (`w1`, `w2`, `w3`)",
    );
}

#[test]
fn a_resume_collects_the_jobs_of_a_sender_that_was_killed() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    (0..6).for_each(|number| {
        cluster.desk.write(&format!("inbox/{number}.eml"), format!("Mail {number}"))
    });
    let job = "desk inbox --input @paying.json --out results.jsonl --resume --jobs 4";
    let mut worker = cluster.worker("");
    worker.signal("STOP");
    let sender = Running::start(&mut cluster.command(&format!("run {job}")));
    eventually("four were queued", || (cluster.messages_in("jobs") == 4).then_some(()));
    drop(sender);
    worker.signal("CONT");
    shop.wait_for(4, "/pay");
    std::fs::remove_file(cluster.desk.path("inbox/0.eml")).unwrap();

    crate::support::ran(cluster.desk.command(&format!("run {job}")).env("SHOP_KEY", "key"), b"")
        .refused(&["--nats"]);
    cluster.run(job).exited(0, &[]);
    assert_eq!((lines_of(&cluster, "results.jsonl").len(), shop.payments().len()), (6, 6));
    worker.signal("TERM");
    assert_eq!(worker.exit_code(), Some(0));
}
