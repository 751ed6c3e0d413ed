//! Waiting for a turn, giving up, and stopping.

use serde_json::json;

use super::{CALM, SPIN, SPINNER, Shop, desk, paying, serve, shop_desk};
use crate::support::service::{Reply, ending, eventually, path_of, runs_of};
use crate::support::{MAIL, says};

#[test]
fn past_the_queue_it_says_when_to_retry_and_a_caller_that_hangs_up_frees_its_place() {
    let desk = desk(&format!("{SPINNER}serve = {{ running = 1, queue = 1 }}"));
    let (_service, client) = serve(&desk);
    let reaches =
        |name: &str, level: f64| eventually(name, || (client.metric(name) == level).then_some(()));
    let running = client.send(SPIN, "");
    reaches("live_instances", 1.0);
    let queued = client.send(SPIN, "");
    reaches("runs_queued", 1.0);
    let refused = client.post(CALM, "a");
    refused.refused(429, "busy");
    says(&refused.head, "retry-after: 1");

    drop(queued);
    reaches("runs_queued", 0.0);
    let next = client.send(CALM, "a");
    drop(running);
    assert_eq!(Reply::of(next).ending(), "answered");
    assert_eq!(client.metric(r#"runs_total{agent="spin",status="cancelled"}"#), 2.0);
    assert_eq!(client.metric("live_instances"), 0.0);
}

#[test]
fn a_run_with_an_id_is_polled_followed_and_cancelled() {
    let desk = desk(&format!("{SPINNER}serve.running = 1"));
    let (_service, client) = serve(&desk);
    let accepted = client.for_an_id().post(SPIN, "");
    let first = accepted.json(202);
    says(&accepted.head, &format!("location: {}", path_of(&first)));
    eventually("it ran", || {
        (client.get(&path_of(&first)).json(202)["status"] == "running").then_some(())
    });
    let [second, third] = [CALM, SPIN].map(|route| client.for_an_id().post(route, "").json(202));
    assert_eq!(client.get(&path_of(&second)).json(202)["status"], "queued");
    let events = client.begin("GET", &format!("{}/events", path_of(&second)), Some(0));
    events.peek(&mut [0]).unwrap();

    let cancel = |run| client.post(&format!("{}/cancel", path_of(run)), "").ending();
    assert_eq!([cancel(&third), cancel(&first), cancel(&first)], ["cancelled"; 3]);
    let events = Reply::of(events).body;
    assert!(events.starts_with("event: progress\ndata: {"), "{events}");
    let (_, last) = events.trim_end().split_once("event: result\ndata: ").unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(last).unwrap(), client.result(&second));
    assert_eq!([cancel(&second), ending(&client.result(&third))], ["answered", "cancelled"]);
}

#[test]
fn sigterm_lets_the_runs_in_progress_end() {
    let desk = desk(SPINNER);
    let (mut service, client) = serve(&desk);
    let waiting = client.send(&format!("{SPIN}&timeout_ms=2000"), "");
    eventually("it ran", || (client.metric("runs_running") > 0.0).then_some(()));
    service.signal("TERM");
    assert_eq!(
        (Reply::of(waiting).ending(), service.exit_code()),
        ("deadline".to_owned(), Some(0))
    );
}

#[test]
fn a_drain_that_runs_out_cancels_what_is_not_kept_and_leaves_the_rest_for_the_next_start() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    desk.edit("lazaret.toml", "serve.agents", "serve.drain_timeout = '100ms'\nserve.agents");
    let ((mut service, client), route) = (serve(&desk), runs_of("desk", &paying()));
    shop.stall(Some("/v1/chat/completions"));
    let (plain, kept) =
        (client.send(&route, MAIL), client.for_an_id().post(&route, MAIL).json(202));
    shop.wait_for(2, "/v1");
    service.signal("TERM");
    assert_eq!((Reply::of(plain).ending(), service.exit_code()), ("cancelled".to_owned(), Some(0)));

    shop.stall(None);
    let (_service, client) = serve(&desk);
    assert_eq!(
        (client.result(&kept)["output"].take(), shop.payments().len()),
        (json!({"paid": true}), 1)
    );
}
