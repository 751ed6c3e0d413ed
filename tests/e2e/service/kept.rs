//! Runs that are recorded: with an id, with a key, or because they may wait for a person.

use serde_json::json;

use super::{Shop, TRIAGE, desk, paying, serve, shop_desk};
use crate::support::service::{Reply, ending, eventually, path_of, runs_of};
use crate::support::{MAIL, ran, says};

const APPROVERS: &str = "approval = 'always'
[tokens.a]\ntoken_env = 'A'
[tokens.b]\ntoken_env = 'B'\napproves = ['b']
[tokens.c]\ntoken_env = 'C'\napproves = ['a']\nagents = []";

#[test]
fn a_key_gives_the_first_result_to_every_retry_even_after_a_hang_up_or_a_restart() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    let ((service, client), route) = (serve(&desk), runs_of("desk", &paying()));
    let keyed = client.with("idempotency-key", "mail-1");
    let at_once = [(); 6].map(|()| keyed.send(&route, MAIL));
    let lines = at_once.map(|stream| Reply::of(stream).json(200));
    assert!(
        lines.iter().all(|line| *line == lines[0] && line["status"] == "answered"),
        "{lines:?}"
    );
    keyed.post(&route, "another mail").refused(422, "key_reused");

    shop.stall(Some("/v1/chat/completions"));
    let impatient =
        client.with("idempotency-key", "mail-2").send(&format!("{route}&timeout_ms=3000"), MAIL);
    shop.wait_for(3, "/v1");
    drop(impatient);
    let retried =
        client.with("idempotency-key", "mail-2").post(&format!("{route}&timeout_ms=3000"), MAIL);
    assert_eq!(retried.ending(), "deadline");

    drop(service);
    let (_service, client) = serve(&desk);
    assert_eq!(
        client.with("idempotency-key", "mail-1").for_an_id().post(&route, MAIL).json(200),
        lines[0]
    );
    assert_eq!((shop.payments().len(), shop.seen("/v1").len()), (1, 3));
}

#[test]
fn what_was_accepted_survives_a_kill_and_repeats_no_write() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    desk.edit("lazaret.toml", "serve.agents", "serve.running = 1\nserve.agents");
    let ((service, client), route) = (serve(&desk), runs_of("desk", &paying()));
    shop.stall_at(Some(3));
    let running = client.for_an_id().post(&route, MAIL).json(202);
    shop.wait_for(2, "/v1");
    let queued = client.for_an_id().post(&format!("{route}&max_cost_micros=5"), MAIL).json(202);
    drop(service);

    let (_service, client) = serve(&desk);
    assert_eq!(
        (client.result(&running)["output"].take(), shop.payments().len()),
        (json!({"paid": true}), 1)
    );
    assert_eq!(ending(&client.result(&queued)), "budget_exceeded");
    desk.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn the_journals_retention_takes_the_result_and_the_key() {
    let desk = desk("");
    let (_service, client) = serve(&desk);
    let keyed = client.with("idempotency-key", "k");
    let line = keyed.post(TRIAGE, MAIL).json(200);
    assert_eq!(client.result(&line), line);
    desk.lazaret(&format!("replay {}", line["run"].as_str().unwrap())).exited(0, &[]);
    desk.lazaret(&format!("erase {}", line["run"].as_str().unwrap())).exited(0, &[]);
    client.get(&path_of(&line)).refused(404, "not_found");
    assert_ne!(keyed.post(TRIAGE, MAIL).json(200)["run"], line["run"]);
}

#[test]
fn only_a_token_with_the_right_approves_and_only_the_owner_gets_the_result() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, APPROVERS);
    let (service, client) = serve(&desk);
    let line = client.bearing("a").post(&runs_of("desk", &paying()), MAIL).json(200);
    assert_eq!(line["status"], "suspended");
    drop(service);

    let (_service, client) = serve(&desk);
    let [owner, other, approver] = ["a", "b", "c"].map(|token| client.bearing(token));
    let question = approver.get("/v1/approvals").json(200)["approvals"][0].take();
    assert_eq!(
        (&question["arguments"], &question["tenant"]),
        (&json!({"amount": 20}), &json!("a"))
    );
    let (route, yes) =
        (format!("/v1/approvals/{}", question["call"].as_str().unwrap()), r#"{"approve": true}"#);
    owner.post(&route, yes).refused(403, "forbidden");
    other.post(&route, yes).refused(404, "not_found");
    assert_eq!(other.get("/v1/approvals").json(200), json!({"approvals": []}));
    approver.post(&route, r#"{"approve": "no"}"#).refused(422, "invalid_input");
    assert_eq!(shop.payments().len(), 0);

    assert_eq!(approver.post(&route, yes).json(202)["run"], line["run"]);
    assert_eq!(
        (owner.result(&line)["output"].take(), shop.payments().len()),
        (json!({"paid": true}), 1)
    );
    approver.post(&route, yes).refused(404, "not_found");
    approver.get(&path_of(&line)).refused(404, "not_found");
    let tree = owner.get(&format!("{}/tree", path_of(&line)));
    says(&tree.body, "write_began");
    assert!(!tree.body.contains("transcript") && !tree.body.contains("amount"), "{tree:?}");
}

#[test]
fn a_suspended_run_can_be_denied_cancelled_or_approved_from_the_command_line() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, APPROVERS);
    let (_service, client) = serve(&desk);
    let (owner, approver) = (client.bearing("a"), client.bearing("c"));
    let [denied, cancelled, approved] =
        [(); 3].map(|()| owner.post(&runs_of("desk", &paying()), MAIL).json(200));
    let waiting = || approver.get("/v1/approvals").json(200)["approvals"].take();
    approver
        .post(
            &format!("/v1/approvals/{}", waiting()[0]["call"].as_str().unwrap()),
            r#"{"approve": false}"#,
        )
        .json(202);
    assert_eq!(owner.result(&denied)["caveats"][0]["code"], "call_denied");
    assert_eq!(owner.post(&format!("{}/cancel", path_of(&cancelled)), "").ending(), "cancelled");
    assert_eq!((waiting().as_array().unwrap().len(), shop.payments().len()), (1, 0));

    let approve = format!("approve {}", approved["run"].as_str().unwrap());
    let line = ran(desk.command(&approve).env("SHOP_KEY", "key"), b"").line();
    eventually("the service saw it", || (owner.result(&approved) == line).then_some(()));
    assert_eq!(line["output"], json!({"paid": true}));
}

#[test]
fn a_run_that_cannot_go_on_after_a_restart_says_why() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    let (service, client) = serve(&desk);
    shop.stall_at(Some(1));
    let run = client.for_an_id().post(&runs_of("desk", &paying()), MAIL).json(202);
    drop(service);
    desk.edit("lazaret.toml", "desk", "counter");
    let (_service, client) = serve(&desk);
    let reply = eventually("it was given up", || {
        Some(client.get(&path_of(&run))).filter(|it| it.status != 202)
    });
    let cause = reply.refused(409, "conflict");
    assert!(cause.contains("`desk`") && !cause.contains("lazaret.toml: "), "{cause}");
}

#[test]
fn a_damaged_run_keeps_no_other_from_going_on_after_a_restart() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    let (service, client) = serve(&desk);
    shop.stall(Some("/v1/chat/completions"));
    let [damaged, sound] =
        [(); 2].map(|()| client.for_an_id().post(&runs_of("desk", &paying()), MAIL).json(202));
    shop.wait_for(2, "/v1");
    drop(service);
    shop.stall(None);
    let journal = rusqlite::Connection::open(desk.path("home/journal.sqlite")).unwrap();
    let damage = "UPDATE content SET value = '{' WHERE kind = 'job' AND tree = unhex(?, '-')";
    assert_eq!(journal.execute(damage, [damaged["run"].as_str()]).unwrap(), 1);
    let (mut service, client) = serve(&desk);
    assert_eq!(client.result(&sound)["status"], "answered");
    service.logged("it cannot be read");
}

#[test]
fn the_command_line_cannot_approve_its_way_round_a_tokens_budget() {
    let shop = Shop::open();
    let desk =
        shop_desk(&shop, "approval = 'always'\n[tokens.a]\ntoken_env = 'A'\ntotal_cost_usd = 1");
    let (_service, client) = serve(&desk);
    let line = client.bearing("a").post(&runs_of("desk", &paying()), MAIL).json(200);
    desk.lazaret(&format!("approve {}", line["run"].as_str().unwrap()))
        .refused(&["only the service keeps"]);
    assert_eq!(desk.lazaret("approvals --json").lines().len(), 1);
}
