//! What is sent, and what comes back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Cluster, paying};
use crate::guests::{manifest, wat};
use crate::mock::{Act, Provider};
use crate::shop::Shop;
use crate::support::service::{Reply, Running, ending, eventually, path_of, runs_of, without_ids};
use crate::support::{Desk, MAIL, ran, repository, says};

#[test]
fn results_are_those_of_a_local_run() {
    let long = format!("Subject: Long\n\n{}", "word ".repeat(600_000));
    let desk = Desk::new().with("more/empty.eml", "").with("more/long.eml", long);
    let cluster = Cluster::start(desk.with("tiny.wasm", wat("answer", &manifest(json!({})))), "");
    let _worker = cluster.worker("");
    let inbox = repository().join("examples/inbox");
    for job in [
        &format!("read {} more gone.eml", inbox.display()),
        "triage a.eml --fuel 1000",
        "tiny.wasm a.eml",
    ] {
        let [local, remote] = [cluster.desk.run(job), cluster.run(job)];
        let lines =
            |ran: &crate::support::Ran| Vec::from_iter(ran.lines().into_iter().map(without_ids));
        assert!(
            (local.code, lines(&local)) == (remote.code, lines(&remote)),
            "{job}: {}",
            remote.stderr
        );
    }
    cluster.run("triage a.eml --input [1]").refused(&["invalid_input"]);
    cluster.run("triage a.eml --out sorted.csv").exited(0, &[]);
    says(&cluster.desk.read("sorted.csv"), "a.eml,answered,");
}

#[test]
fn a_job_has_only_what_both_its_sender_and_its_worker_allow() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "approval = 'never'");
    let config = cluster.desk.read("lazaret.toml");
    cluster.desk.write("narrow.toml", config.replacen("\"effect:write\", ", "", 1));
    let job = "desk a.eml --input @paying.json";

    let worker = cluster.worker("--config narrow.toml --max-cost 0.5");
    cluster.run(job).exited(0, &[]);
    drop(worker);
    let worker = cluster.worker("");
    cluster.run(&format!("{job} --config narrow.toml")).exited(0, &[]);
    assert_eq!(shop.payments().len(), 0);
    assert_eq!((cluster.run(job).output(), shop.payments().len()), (json!({"paid": true}), 1));
    drop(worker);

    ran(cluster.desk.command("lock --config narrow.toml").env("SHOP_KEY", "key"), b"")
        .exited(0, &[]);
    cluster.desk.write("tiny.wasm", wat("answer", &manifest(json!({}))));
    let _worker = cluster.worker("--config narrow.toml");
    says(&cluster.run("tiny.wasm a.eml").ended("blocked", "permission_denied"), "narrow.lock");
}

#[test]
fn a_malformed_job_is_set_aside_with_its_reason_and_the_queue_moves_on() {
    let cluster = Cluster::start(Desk::new(), "");
    let worker = cluster.worker("--jobs 1");
    for job in ["\u{1b}[2J not JSON", r#"{"format": 1, "grant\r\nX: y": 1}"#, r#"{"format": 3}"#] {
        cluster.request("lazaret.jobs", job);
    }
    cluster.run("triage a.eml").exited(0, &[]);
    eventually("the queue was empty", || (cluster.messages_in("jobs") == 0).then_some(()));
    assert_eq!(cluster.messages_in("set_aside"), 3);
    let last =
        cluster.request("$JS.API.STREAM.MSG.GET.lazaret_set_aside", r#"{"seq": 3}"#)["message"]
            .take();
    let plain = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(last[key].as_str().unwrap()).unwrap()).unwrap()
    };
    says(&plain("hdrs"), "Lazaret-Reason: it has format 3");
    assert_eq!(plain("data"), r#"{"format": 3}"#);
    assert!(!worker.log().contains("grant"));
}

#[test]
fn the_service_sends_its_runs_to_workers_and_any_front_answers_for_them() {
    let shop = Shop::open();
    let tokens = "approval = 'never'\n[tokens.a]\ntoken_env = 'A'\n[tokens.b]\ntoken_env = 'B'\ntotal_cost_usd = 0.00001";
    let cluster = Cluster::of(&shop, tokens);
    let (front, client) = Running::serving(cluster.command("serve").env_remove("SHOP_KEY"));
    let (route, keyed) =
        (runs_of("desk", &paying()), client.bearing("a").with("idempotency-key", "k"));
    let waiting = keyed.for_an_id().post(&route, MAIL).json(202);
    let unwanted = client.bearing("a").for_an_id().post(&route, MAIL).json(202);
    assert_eq!(
        client.bearing("a").post(&format!("{}/cancel", path_of(&unwanted)), "").ending(),
        "cancelled"
    );
    drop(front);

    let (_worker, (_front, client)) =
        (cluster.worker(""), Running::serving(&mut cluster.command("serve")));
    let (a, b) = (client.bearing("a"), client.bearing("b"));
    let line = a.result(&waiting);
    assert_eq!((&line["run"], &line["output"]), (&waiting["run"], &json!({"paid": true})));
    assert_eq!(a.with("idempotency-key", "k").post(&route, MAIL).json(200), line);
    a.with("idempotency-key", "k").post(&route, "other").refused(422, "key_reused");
    says(&a.get(&format!("{}/tree", path_of(&line))).body, "write_began");
    b.get(&path_of(&line)).refused(404, "not_found");
    assert_eq!(
        (b.post(&route, MAIL).ending(), shop.payments().len()),
        ("budget_exceeded".to_owned(), 1)
    );

    shop.stall(Some("/v1/chat/completions"));
    let (impatient, stalled) = (a.send(&route, MAIL), a.for_an_id().post(&route, MAIL).json(202));
    shop.wait_for(4, "/v1");
    drop(impatient);
    let events = a.begin("GET", &format!("{}/events", path_of(&stalled)), Some(0));
    assert_eq!(a.get(&path_of(&stalled)).json(202)["spend"]["model_calls"], 1);
    assert_eq!(
        ending(&a.post(&format!("{}/cancel", path_of(&stalled)), "").json(200)),
        "cancelled"
    );
    says(&Reply::of(events).body, "event: result");
    eventually("the hang-up ended its job", || (cluster.messages_in("jobs") == 0).then_some(()));
}

#[test]
fn a_run_that_may_wait_for_approval_stays_with_the_front() {
    let shop = Shop::open();
    let cluster = Cluster::of(
        &shop,
        "approval = 'always'\n[tokens.a]\ntoken_env = 'A'\napproves = ['a']\ntotal_cost_usd = 1",
    );
    let (_front, client) = Running::serving(&mut cluster.command("serve"));
    let client = client.bearing("a");
    let line = client.post(&runs_of("desk", &paying()), MAIL).json(200);
    let call = client.get("/v1/approvals").json(200)["approvals"][0]["call"].take();
    client
        .post(&format!("/v1/approvals/{}", call.as_str().unwrap()), r#"{"approve": true}"#)
        .json(202);
    assert_eq!(client.result(&line)["output"], json!({"paid": true}));
}

#[test]
fn documents_are_marked_as_their_sender_would_mark_them() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, "");
    cluster
        .desk
        .write("asking.json", json!({"turns": [[["clerk", {"say": {}}]]], "say": {}}).to_string());
    let config = cluster
        .desk
        .read("lazaret.toml")
        .replace("[agents.clerk]", "[agents.clerk]\nclassifications = []");
    let config = config.replace("[scope]", "[scope]\nclassifications = ['hr']");
    cluster.desk.write("lazaret.toml", &config);
    cluster.desk.write("classified.toml", format!("documents.classification = 'hr'\n{config}"));
    cluster
        .desk
        .write("one_account.toml", config.replace("[scope]", "[scope]\naccounts = ['acme']"));
    let _worker = cluster.worker("");
    for (config, withheld) in [("lazaret", 0), ("classified", 1), ("one_account", 1)] {
        let line =
            cluster.run(&format!("desk a.eml --input @asking.json --config {config}.toml")).line();
        assert_eq!(line["children"][0]["withheld"], withheld, "{line}");
    }
}

#[test]
fn a_schema_reaches_the_workers_model_in_its_authors_order() {
    let provider = Provider::start("openai-chat", &[Act::Say("{}")]);
    let desk = provider.desk().with("s.json", r#"{"properties": {"why": {}, "action": {}}}"#);
    let cluster = Cluster::start(desk, "");
    let _worker = cluster.worker("");
    cluster.run("extract a.eml --schema s.json").output();
    let instructions = provider.seen()[0].body["messages"][0]["content"].clone();
    says(instructions.as_str().unwrap(), r#"{"why":{},"action":{}}"#);
}
