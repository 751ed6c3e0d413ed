//! Each tenant's own queue, and the one queue of a stream that Lazaret 0.1.0 made.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Cluster, paying};
use crate::shop::Shop;
use crate::support::service::{Running, eventually, runs_of};
use crate::support::{Desk, MAIL, says};

const TOKENS: &str = "approval = 'never'\n[tokens.a]\ntoken_env = 'A'\n[tokens.b]\ntoken_env = 'B'";

fn first_job(cluster: &Cluster) -> Value {
    eventually("a job was queued", || (cluster.messages_in("jobs") == 1).then_some(()));
    let found = cluster.request("$JS.API.STREAM.MSG.GET.lazaret_jobs", r#"{"seq": 1}"#);
    let data = BASE64_STANDARD.decode(found["message"]["data"].as_str().unwrap()).unwrap();
    serde_json::from_slice(&data).unwrap()
}

#[test]
fn a_tenant_whose_jobs_fill_the_worker_and_its_queue_holds_up_no_other() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, TOKENS);
    let (_worker, (_front, client)) =
        (cluster.worker("--jobs 2"), Running::serving(&mut cluster.command("serve")));
    shop.stall(Some("/v1/chat/completions"));
    for _ in 0..10 {
        client.bearing("a").for_an_id().post(&runs_of("desk", &paying()), MAIL).json(202);
    }
    shop.wait_for(2, "/v1");
    for _ in 0..3 {
        let line = client.bearing("b").post("/v1/agents/read/runs", MAIL).json(200);
        assert_eq!(line["status"], "answered");
    }
    assert_eq!(shop.seen("/v1").len(), 2);
}

#[test]
fn a_small_document_is_in_its_job_and_is_checked_against_its_digest() {
    let cluster = Cluster::start(Desk::new(), "");
    let mut sender = Running::start(&mut cluster.command("run read a.eml --out a.jsonl"));
    eventually("the stream was made", || {
        cluster.request("$JS.API.STREAM.INFO.lazaret_jobs", "").get("state").cloned()
    });
    let mut job = first_job(&cluster);
    assert_eq!(job["documents"][0]["base64"], BASE64_STANDARD.encode(MAIL));

    cluster.request("$JS.API.STREAM.PURGE.lazaret_jobs", "");
    job["documents"][0]["base64"] = BASE64_STANDARD.encode("Subject: Other").into();
    cluster.request("lazaret.jobs", &job.to_string());
    let _worker = cluster.worker("");
    assert_eq!(sender.exit_code(), Some(1));
    says(&cluster.desk.read("a.jsonl"), "does not have the digest");
}

#[test]
fn a_stream_of_the_first_release_gets_only_jobs_that_its_workers_can_read() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, TOKENS);
    let stream =
        json!({"name": "lazaret_jobs", "subjects": ["lazaret.jobs"], "retention": "workqueue"});
    cluster.request("$JS.API.STREAM.CREATE.lazaret_jobs", &stream.to_string());
    let (_front, client) = Running::serving(&mut cluster.command("serve"));
    let waiting = client.bearing("a").for_an_id().post("/v1/agents/read/runs", MAIL).json(202);
    let job = first_job(&cluster);
    assert_eq!((&job["format"], job["documents"][0].get("base64")), (&json!(1), None));
    let _worker = cluster.worker("");
    assert_eq!(client.bearing("a").result(&waiting)["status"], "answered");
}

#[test]
fn a_second_message_for_a_job_in_progress_is_kept_until_the_job_has_ended() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let _worker = cluster.worker("");
    shop.stall(Some("/v1/chat/completions"));
    let mut sender = Running::start(&mut cluster.command("run desk a.eml --input @paying.json"));
    shop.wait_for(1, "/v1");
    cluster.request("lazaret.jobs", &first_job(&cluster).to_string());
    eventually("the second message was delivered again", || {
        let queue = cluster.request("$JS.API.CONSUMER.INFO.lazaret_jobs.workers", "");
        (queue["delivered"]["consumer_seq"].as_u64() >= Some(3)).then_some(())
    });
    shop.stall(None);
    assert_eq!(sender.exit_code(), Some(0));
    eventually("both were acked", || (cluster.messages_in("jobs") == 0).then_some(()));
    assert_eq!(shop.payments().len(), 1);
}

#[test]
fn a_message_that_calls_its_record_new_does_not_run_a_finished_job_again() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let mut sender = Running::start(&mut cluster.command("run desk a.eml --input @paying.json"));
    eventually("the stream was made", || {
        cluster.request("$JS.API.STREAM.INFO.lazaret_jobs", "").get("state").cloned()
    });
    let (job, header) = (first_job(&cluster), "Lazaret-New-Record: 1\r\n");
    let queued = cluster.request("$JS.API.STREAM.MSG.GET.lazaret_jobs", r#"{"seq": 1}"#);
    let headers = BASE64_STANDARD.decode(queued["message"]["hdrs"].as_str().unwrap()).unwrap();
    says(&String::from_utf8(headers).unwrap(), header);
    let _worker = cluster.worker("");
    assert_eq!(sender.exit_code(), Some(0));

    assert_eq!(cluster.request_with(header, "lazaret.jobs", &job.to_string())["seq"], 2);
    eventually("it was acked", || (cluster.messages_in("jobs") == 0).then_some(()));
    assert_eq!((shop.payments().len(), shop.seen("/v1").len()), (1, 2));
}
