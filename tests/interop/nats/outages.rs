//! Workers whose model is down.

use std::time::Duration;

use super::Cluster;
use crate::refunds::{Refunds, Step, mail};
use crate::support::column;
use crate::support::service::{Running, ending};

fn lines(cluster: &Cluster) -> Vec<serde_json::Value> {
    cluster.desk.read("out.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn jobs_are_handed_back_until_the_outage_is_over() {
    let refunds = Refunds::open();
    let cluster = Cluster::start(refunds.desk(40, "outage_timeout = '1s'"), "");
    refunds.fail(|_, _| Some(503));
    let mut worker = cluster.worker("");
    let mut sender = Running::start(&mut cluster.command("run desk in --out out.jsonl"));
    worker.logged("handed back");
    sender.logged("HTTP 503");
    std::thread::sleep(Duration::from_secs(8));
    assert!(refunds.requests(Step::Plan).len() < 60 && cluster.desk.read("out.jsonl").is_empty());

    refunds.recover();
    assert_eq!(sender.exit_code(), Some(0));
    refunds.assert_paid_once(0..40);
    let lines = lines(&cluster);
    assert!(lines.iter().all(|line| line["spend"]["model_calls"] == 2), "{lines:?}");
    assert!(column(&lines, "/caveats/0/code").contains(&"redelivered".to_owned()));
}

#[test]
fn a_job_that_has_written_is_not_handed_back() {
    let refunds = Refunds::open();
    let cluster = Cluster::start(refunds.desk(1, ""), "");
    refunds.fail(|step, _| (step == Step::Answer).then_some(401));
    let _worker = cluster.worker("");
    for _ in 0..2 {
        cluster.run("desk in --out out.jsonl --retry-failed").exited(1, &[]);
        refunds.recover();
    }
    let line = lines(&cluster).remove(0);
    assert_eq!((ending(&line).as_str(), line["error"].get("retryable")), ("model_failed", None));
    refunds.assert_paid_once([0]);
}

#[test]
fn a_job_that_keeps_failing_alone_ends_and_gives_up_its_key_and_its_row() {
    let refunds = Refunds::open();
    let desk = refunds.desk(1, "[nats]\nattempts = 2");
    let cluster = Cluster::start(desk, "");
    refunds.fail(|_, _| Some(503));
    let _worker = cluster.worker("");
    let (_service, client) = Running::serving(&mut cluster.command("serve"));
    let post = || {
        client
            .with("idempotency-key", "k")
            .post("/v1/agents/desk/runs?name=a.eml", mail(1))
            .json(200)
    };
    let batch = "desk in --out out.jsonl --resume";
    let mut sender = Running::start(&mut cluster.command(&format!("run {batch}")));
    assert_eq!(post()["error"]["retryable"], true);
    assert_eq!(sender.exit_code(), Some(1));
    assert_eq!(lines(&cluster)[0]["error"]["retryable"], true);

    refunds.recover();
    let [second, third] = [post(), post()];
    assert_eq!((ending(&second).as_str(), &second), ("answered", &third));
    cluster.run(batch).exited(0, &[]);
    assert_eq!(lines(&cluster).len(), 1);
    refunds.assert_paid_once([0, 1]);
}

#[test]
fn a_row_follows_a_run_that_waited_on_a_worker_of_this_machine() {
    let refunds = Refunds::open();
    let cluster = Cluster::start(refunds.desk(1, ""), "");
    cluster.desk.edit("lazaret.toml", "'never'", "'always'");
    refunds.fail(|_, _| Some(401));
    let mut worker = cluster.worker("");
    let batch = "desk in --out out.jsonl --resume --record";
    let mut sender = Running::start(&mut cluster.command(&format!("run {batch}")));
    worker.logged("handed back");
    refunds.recover();
    assert_eq!(sender.exit_code(), Some(1));
    // The journal has the first attempt under the row's id, and that one failed.
    cluster.run(batch).exited(1, &[]);
    assert_eq!(ending(&lines(&cluster)[0]), "suspended");

    let call = cluster.desk.lazaret("approvals --json").line()["call"].take();
    cluster.desk.lazaret(&format!("approve {}", call.as_str().unwrap())).exited(0, &[]);
    cluster.run(batch).exited(0, &[]);
    assert_eq!(lines(&cluster).len(), 1);
    refunds.assert_paid_once([0]);
}

#[test]
fn a_few_hostile_mails_do_not_keep_a_batch_from_ending() {
    let refunds = Refunds::open();
    let cluster = Cluster::start(refunds.desk(12, "outage_timeout = '1s'"), "");
    refunds.fail(|_, mail| (mail % 3 == 1).then_some(503));
    let _worker = cluster.worker("");
    let mut sender = Running::start(&mut cluster.command("run desk in --out out.jsonl"));
    assert_eq!(sender.exit_code(), Some(1));
    assert_eq!(lines(&cluster).iter().filter(|line| line["error"]["retryable"] == true).count(), 4);
    refunds.assert_paid_once((0..12).filter(|mail| mail % 3 != 1));
}
