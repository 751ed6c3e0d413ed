//! A service whose model is down, charges too much, or whose clients are slow.

use std::io::Write;

use serde_json::json;

use super::caveats;
use super::refunds::{Refunds, Step, mail};
use crate::mock::{Act, Provider};
use crate::support::service::{Client, Running, ending, eventually};
use crate::support::{Desk, MAIL, says};

const DESK: &str = "/v1/agents/desk/runs?name=a.eml";

fn serve(desk: &Desk) -> (Running, Client) {
    Running::serving(&mut desk.command("serve"))
}

#[test]
fn during_an_outage_new_runs_are_refused_and_keys_are_given_up() {
    let refunds = Refunds::open();
    let desk = refunds.desk(0, "outage_timeout = '1s'").at_home();
    let (_service, client) = serve(&desk);
    let keyed = |number: usize| client.with("idempotency-key", &number.to_string());
    refunds.fail(|_, _| Some(503));
    for number in 0..3 {
        let reply = keyed(number).post(DESK, mail(number));
        assert_eq!(reply.json(200)["error"]["retryable"], true);
        says(&reply.head, "retry-after: ");
    }
    // Some of these are probes, and some are refused unseen.
    for number in 3..9 {
        let reply = if number % 2 == 0 { keyed(number) } else { keyed(number).for_an_id() }
            .post(DESK, mail(number));
        says(&reply.refused(503, "unavailable"), "`model:default` is down");
        says(&reply.head, "retry-after: ");
    }
    assert_eq!(
        client.get("/healthz").json(200),
        json!({"status": "degraded", "problems": ["outage"]})
    );
    assert_eq!(client.metric("outages"), 1.0);
    assert_eq!(client.post("/v1/agents/triage/runs", MAIL).ending(), "answered");

    refunds.recover();
    for number in (0..9).chain(0..9) {
        let reply = eventually("it was let in", || {
            Some(keyed(number).post(DESK, mail(number))).filter(|it| it.status != 503)
        });
        assert_eq!(reply.ending(), "answered");
    }
    refunds.assert_paid_once(0..9);
}

#[test]
fn a_run_that_has_written_keeps_its_key_and_goes_on_after_the_outage() {
    let refunds = Refunds::open();
    let desk = refunds.desk(0, "").at_home();
    let (_service, client) = serve(&desk);
    let keyed = client.with("idempotency-key", "k");
    refunds.fail(|step, _| (step == Step::Answer).then_some(401));
    let first = keyed.post(DESK, mail(0)).json(200);
    assert_eq!((ending(&first).as_str(), first["error"].get("retryable")), ("suspended", None));

    refunds.recover();
    let last = eventually("it had gone on", || {
        Some(keyed.post(DESK, mail(0)).json(200)).filter(|it| it["status"] != "suspended")
    });
    assert_eq!((ending(&last).as_str(), &last["run"]), ("answered", &first["run"]));
    refunds.assert_paid_once([0]);
}

#[test]
fn an_overrun_is_charged_and_logged_and_later_calls_reserve_more() {
    let summary = r#"{"summary":"ok"}"#;
    let provider =
        Provider::start("openai-chat", &[Act::Overrun(summary), Act::SayWithoutUsage(summary)]);
    let desk = provider.desk();
    let (mut service, client) = serve(&desk);
    let post =
        |query: &str| client.post(&format!("/v1/agents/summarize/runs{query}"), MAIL).json(200);
    let first = post("");
    assert_eq!(
        (caveats(&first), &first["spend"]["cost_micros"]),
        (vec!["cost_overrun".to_owned()], &json!(100_100))
    );
    service.logged("worst case");
    // A reply without usage is charged what was reserved for it, which is never more than is left.
    for (query, reserved) in [("", 100_100), ("?max_cost_micros=5000", 5_000)] {
        let line = post(query);
        assert_eq!(
            (ending(&line).as_str(), &line["spend"]["cost_micros"]),
            ("answered", &json!(reserved))
        );
    }
}

#[test]
fn slow_uploads_hold_neither_the_queue_nor_what_they_have_not_sent() {
    let desk = Desk::new().with("lazaret.toml", "limits.input_size = '4MiB'\nserve = { buffer = '8MiB', running = 1, queue = 1, client_timeout = '10m' }");
    let (_service, client) = serve(&desk);
    let mut slow = [(); 8].map(|()| client.begin("POST", "/v1/agents/triage/runs", Some(4 << 20)));
    for _ in 0..3 {
        slow.iter_mut().for_each(|stream| stream.write_all(&[b'x'; 1_000]).unwrap());
        assert_eq!(client.post("/v1/agents/triage/runs", MAIL).ending(), "answered");
    }
}
