//! A journal that fails for a while, under a service.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{caveats, id};
use crate::support::service::{Client, Running, eventually};
use crate::support::{Desk, MAIL, column};

const TRIAGE: &str = "/v1/agents/triage/runs";

fn serve(desk: &Desk) -> (Running, Client) {
    Running::serving(&mut desk.command("serve"))
}

fn lock_the_journal(desk: &Desk) -> Connection {
    let other = Connection::open(desk.path("home/journal.sqlite")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    other
}

fn audited(desk: &Desk) -> BTreeSet<String> {
    column(desk.lazaret("runs --json --all").line()["runs"].as_array().unwrap(), "/run")
        .into_iter()
        .collect()
}

fn wait_until_healthy(client: &Client) {
    eventually("it was healthy", || {
        (client.get("/healthz").body.trim() == r#"{"status":"ok"}"#).then_some(())
    });
}

#[test]
fn results_health_and_metrics_tell_of_it_and_the_queued_entries_are_written_later() {
    for is_locked in [true, false] {
        let desk = Desk::new().at_home();
        if !is_locked {
            std::fs::create_dir(desk.path("home/journal.sqlite")).unwrap();
        }
        let (_service, client) = serve(&desk);
        let lock = is_locked.then(|| lock_the_journal(&desk));
        let mut lines: Vec<Value> = Vec::new();
        eventually("a result said so", || {
            lines.push(client.post(TRIAGE, MAIL).json(200));
            (caveats(lines.last()?) == ["not_audited"]).then_some(())
        });
        assert_eq!(
            client.get("/healthz").json(200),
            json!({"status": "degraded", "problems": ["journal_failing"]})
        );
        assert_eq!(
            [client.metric("journal_failing"), client.metric("not_audited_total")],
            [1.0; 2]
        );

        drop(lock);
        _ = std::fs::remove_dir(desk.path("home/journal.sqlite"));
        wait_until_healthy(&client);
        assert_eq!(audited(&desk), lines.iter().map(|line| id(line).to_owned()).collect());
        assert_eq!(
            (caveats(&client.post(TRIAGE, MAIL).json(200)), client.metric("journal_failing")),
            (vec![], 0.0)
        );
        desk.lazaret("audit verify").exited(0, &[]);
    }
}

#[test]
fn require_audit_refuses_to_run_instead() {
    let desk = Desk::new().at_home().with("lazaret.toml", "security.require_audit = true");
    desk.run("triage a.eml --no-journal").refused(&["require_audit"]);
    std::fs::create_dir(desk.path("home/journal.sqlite")).unwrap();
    desk.run("triage a.eml").refused(&["the journal cannot be used"]);

    let (_service, client) = serve(&desk);
    assert_eq!(client.post(TRIAGE, MAIL).json(503)["error"]["retryable"], true);
    client.get("/healthz").refused(503, "unavailable");
    std::fs::remove_dir(desk.path("home/journal.sqlite")).unwrap();
    wait_until_healthy(&client);
    let line = client.post(TRIAGE, MAIL).json(200);
    assert_eq!(audited(&desk), [id(&line).to_owned()].into());
}

#[cfg(target_os = "linux")]
#[test]
fn under_require_audit_no_result_is_missing_from_a_journal_whose_disk_fills() {
    let desk = Desk::new().at_home().with("lazaret.toml", "security.require_audit = true");
    let (_service, client) = Running::serving(&mut super::disk::filling(&desk, "/home", "serve"));
    let line = client.post(TRIAGE, MAIL).json(200);
    desk.write("full", "");
    for _ in 0..3 {
        client.post(TRIAGE, MAIL).refused(503, "unavailable");
    }
    std::fs::remove_file(desk.path("full")).unwrap();
    wait_until_healthy(&client);
    assert_eq!(audited(&desk), [id(&line).to_owned()].into());
}

#[test]
fn erase_and_prune_work_beside_a_busy_service() {
    let desk = Desk::new().at_home();
    let (_service, client) = serve(&desk);
    let post = |key: String| client.with("idempotency-key", &key).post(TRIAGE, MAIL).json(200);
    let is_over = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        for thread in 0..4 {
            let (post, is_over) = (&post, &is_over);
            scope.spawn(move || {
                (0..)
                    .take_while(|_| !is_over.load(Ordering::SeqCst))
                    .for_each(|it| drop(post(format!("{thread}.{it}"))))
            });
        }
        let upkeep = |number: u32| {
            [format!("erase {}", id(&post(number.to_string()))), "prune --before 90d".to_owned()]
        };
        let ran = Vec::from_iter((0..5).flat_map(upkeep).map(|command| desk.lazaret(&command)));
        is_over.store(true, Ordering::SeqCst);
        ran
    });
    assert!(ran.iter().all(|it| it.code == 0), "{ran:?}");
    desk.lazaret("audit verify").exited(0, &[]);
}
