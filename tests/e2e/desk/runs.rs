//! The list of runs, the overview, and what a person can do about a run.

use serde_json::json;

use super::Mailroom;
use super::fixture::{Person, between, mail, page_of_run, runs_with, waiting_call};
use crate::support::service::{eventually, path_of};
use crate::support::{column, says};

#[test]
fn runs_are_listed_filtered_searched_and_summed() {
    let room = Mailroom::open("");
    room.handle(&[
        mail("ana", "1", "", "I want 20 euros."),
        mail("bo", "2", "", "I want 480 euros."),
        mail("cy", "<i>3", "", "This is garbled."),
    ]);
    let (_service, client) = room.serve();
    let (api, lead) = (client.bearing("lead"), Person::sign_in(&client, "lead"));
    let senders = |query: &str| {
        let page = api.get(&format!("/v1/runs?{query}")).json(200);
        column(page["runs"].as_array().unwrap(), "/sender").join(" ").replace("@example.com", "")
    };
    let next = api.get("/v1/runs?limit=2").json(200)["next"].take();
    for (query, expected) in [
        ("", "cy bo ana"),
        ("limit=2", "cy bo"),
        (&format!("before={}", next.as_str().unwrap()), "ana"),
        ("status=suspended", "bo"),
        ("code=guest_failed", "cy"),
        ("search=ANA%40example.com", "ana"),
        ("search=order+2&agent=desk&tenant=support", "bo"),
        ("search=%22+OR+*+NEAR(", ""),
        ("until=2001-01-01", ""),
    ] {
        assert_eq!(senders(query), expected, "{query}");
    }
    says(&api.get("/v1/runs?since=soon").refused(422, "invalid_input"), "`since` is a date");
    let list = lead.page("/console/runs?search=cy&status=&since=");
    assert!(list.contains("Order &lt;i&gt;3") && !list.contains("ana@"), "{list}");
    let run = lead.page(&page_of_run(&runs_with(&client, "answered", 1)[0]));
    ["ana@example.com", "tool:pay", "Cost"].iter().for_each(|words| says(&run, words));

    let overview = eventually("the mailbox was watched", || {
        Some(api.get("/v1/overview").json(200))
            .filter(|it| it["mailboxes"]["support"]["state"] == "watching")
    });
    let sum = |key: &str| {
        overview["days"]
            .as_array()
            .unwrap()
            .iter()
            .map(|day| day[key].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!([sum("runs"), sum("answered"), sum("failed")], [3, 1, 1]);
    assert_eq!(
        json!([
            overview["failures"],
            overview["suspended"],
            overview["models"],
            overview["quotas"][0]["tool"]
        ]),
        json!([{"guest_failed": 1}, 1, {"default": true}, "reply"])
    );
    ["guest_failed", "Watching", "No outage", "Quotas"]
        .iter()
        .for_each(|words| says(&lead.page("/console/overview"), words));
    for name in [
        r#"runs_waiting{status="suspended"}"#,
        r#"mailbox_up{mailbox="support"}"#,
        r#"model_up{model="default"}"#,
    ] {
        assert_eq!(api.metric(name), 1.0, "{name}");
    }
}

#[test]
fn a_mailbox_that_is_lost_shows_in_the_health() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    let Mailroom { _server, desk: _desk, .. } = room;
    drop(_server);
    eventually("it was noticed", || {
        (client.get("/healthz").json(200)["problems"] == json!(["mailbox_failing"])).then_some(())
    });
    says(&client.bearing("lead").get("/metrics").body, "lazaret_mailbox_up{mailbox=\"support\"} 0");
    says(&Person::sign_in(&client, "lead").page("/console/overview"), "Failing");
}

#[test]
fn a_run_is_retried_once_and_only_if_it_began_no_write() {
    let room = Mailroom::open("");
    room.desk.edit("plan.py", "        reply(", "        assert not amount\n        reply(");
    let [paid, garbled] = room
        .handle(&[
            mail("ana", "1", "", "I want 20 euros."),
            mail("cy", "2", "", "This is garbled."),
        ])
        .try_into()
        .unwrap();
    room.desk.edit("lazaret.toml", "7777", "0");
    let (_service, client) = room.serve();
    let (lead, retry) = (Person::sign_in(&client, "lead"), |token, run| {
        client.bearing(token).post(&format!("{}/retry", path_of(run)), "")
    });
    says(&retry("lead", &paid).refused(409, "conflict"), "it began a write");
    assert!(!lead.page(&page_of_run(&paid)).contains(r#"value="retry""#));
    retry("blind", &garbled).refused(404, "not_found");

    says(&lead.page(&page_of_run(&garbled)), r#"value="retry""#);
    let retried = lead.submit(&page_of_run(&garbled), "action=retry");
    let new_run = runs_with(&client, "answered", 1).remove(0);
    assert_eq!(between(&retried.head, "location: ", "\r"), page_of_run(&new_run));
    assert_eq!(retry("deputy", &garbled).json(202)["run"], new_run["run"]);
    assert_eq!((room.drafts().len(), room.shop.payments().len()), (1, 1));
    assert_eq!(column(&room.audit("retried"), "/by"), ["lead"]);
    room.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn a_waiting_run_is_cancelled_and_its_call_leaves_the_queue() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    room.deliver(&mail("bo", "1", "", "I want 480 euros."));
    let (call, lead) = (waiting_call(&client), Person::sign_in(&client, "lead"));
    runs_with(&client, "suspended", 1);
    assert_eq!(lead.submit(&page_of_run(&call), "action=cancel").status, 303);
    runs_with(&client, "cancelled", 1);
    says(&lead.page("/console"), "Nothing waits for you.");
    assert_eq!(room.shop.payments().len(), 0);
}

#[test]
fn a_write_in_doubt_is_settled_and_its_run_goes_on() {
    let room = Mailroom::open("");
    let (service, _) = room.serve();
    room.shop.stall(Some("/pay"));
    room.deliver(&mail("ana", "1", "", "I want 20 euros."));
    room.shop.wait_for(1, "/pay");
    drop(service);

    let (_service, client) = room.serve();
    let (run, lead) =
        (runs_with(&client, "outcome_unknown", 1).remove(0), Person::sign_in(&client, "lead"));
    let call = &room.shop.seen("/pay")[0].headers["idempotency-key"];
    says(&lead.page(&page_of_run(&run)), call);
    let settlement = json!({"call": call, "took_effect": false}).to_string();
    client
        .bearing("shop")
        .post(&format!("{}/settle", path_of(&run)), &settlement)
        .refused(404, "not_found");
    assert_eq!(
        lead.submit(&page_of_run(&run), &format!("action=done&call={call}&result=true")).status,
        303
    );
    runs_with(&client, "answered", 1);
    client
        .bearing("deputy")
        .post(&format!("{}/settle", path_of(&run)), &settlement)
        .refused(409, "conflict");
    assert_eq!((room.shop.payments().len(), room.drafts().len()), (1, 1));
    assert_eq!(column(&room.audit("settled"), "/by"), ["lead"]);
}

#[test]
fn a_source_and_an_error_are_named_only_where_the_journal_may_keep_them() {
    let room = Mailroom::open("");
    room.desk.write("zanzibar.eml", "");
    let listed = |search: &str| {
        room.lazaret(&format!("runs --json --search {search}")).line()["runs"].take()
    };
    room.lazaret("run triage zanzibar.eml").exited(1, &[]);
    assert_eq!(listed("zanzibar"), json!([]));

    room.desk.write("lazaret.toml", "journal.keep_sources = true");
    let run = room.lazaret("run triage zanzibar.eml").line()["run"].take();
    let run = run.as_str().unwrap();
    assert_eq!(listed("zanzibar")[0]["source"], "zanzibar.eml");
    says(listed("zanzibar")[0]["error_message"].as_str().unwrap(), "empty");
    room.lazaret("runs").exited(0, &["zanzibar.eml"]);
    room.lazaret(&format!("show {run}")).exited(0, &["zanzibar.eml", "empty"]);

    room.lazaret(&format!("erase {run}")).exited(0, &[]);
    let journal = std::fs::read(room.desk.path("home/journal.sqlite")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains("zanzibar"));
}

#[test]
fn erasing_and_pruning_take_a_mails_words_and_do_not_bring_it_back() {
    let room = Mailroom::open("");
    let line = room.handle(&[mail("quentin", "1", "", "I want 480 euros.")]).remove(0);
    room.lazaret(&format!("erase {}", line["run"].as_str().unwrap())).exited(0, &[]);
    let journal = std::fs::read(room.desk.path("home/journal.sqlite")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains("quentin"));
    room.lazaret("prune --before 0s").exited(0, &[]);
    room.lazaret("watch support --once --since 2025-01-01").exited(0, &[]);
    assert_eq!(room.shop.seen("/look").len(), 1);
}
