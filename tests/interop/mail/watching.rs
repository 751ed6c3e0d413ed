//! Each mail is handled once, whatever happens to the watcher, its connection or the folder.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::LiveDesk;
use crate::free_port;
use crate::mail_desk::{forged, mail, runs_with};
use crate::support::service::{Running, eventually};
use crate::support::{column, says};

fn hello(number: usize) -> String {
    mail(&format!("customer{number}"), &number.to_string(), "", "Hello.")
}

fn recipients(live: &LiveDesk, count: usize) -> Vec<String> {
    let mut all = column(&live.sent(count), "/to/0");
    all.sort_unstable();
    all.iter().map(|it| it.replace("@example.com", "")).collect()
}

#[test]
fn a_new_watcher_starts_with_new_mail_and_knows_each_by_its_bytes() {
    let live = LiveDesk::open("");
    live.servers.deliver(&hello(1));
    live.servers.imap(&format!(
        "imap.append('INBOX', '', '\"01-Jan-2020 09:00:00 +0000\"', {}.encode())",
        json!(hello(0))
    ));
    assert_eq!(live.once("").len(), 0);

    let same_id = hello(2).replace("customer2", "other");
    [hello(2), hello(2), same_id].iter().for_each(|mail| live.servers.deliver(mail));
    // A colleague has read one of them already.
    live.servers.imap("imap.uid('store', '3', '+FLAGS', '\\\\Seen')");
    assert_eq!(column(&live.once(""), "/source"), ["support/INBOX/3", "support/INBOX/5"]);
    assert_eq!(live.once("").len(), 0);
    assert_eq!(live.once("--since 2d").len(), 1);
    assert_eq!(live.once("--since 3d").len(), 0);
    assert_eq!(recipients(&live, 3), ["customer1", "customer2", "other"]);
    assert_eq!(live.servers.flags("INBOX"), ["", "", "\\Seen", "", ""]);
}

#[test]
fn mail_is_announced_by_idle_and_handled_once_through_lost_connections_and_a_renumbering() {
    let live = LiveDesk::open("poll = '20m'");
    live.servers.deliver(&hello(0));
    let watcher = live.watch();
    live.servers.deliver(&hello(1));
    live.lines("results.jsonl", 1);

    live.servers.drop_connections();
    live.servers.deliver(&hello(2));
    live.lines("results.jsonl", 2);

    let validity = || live.servers.imap("print(imap.response('UIDVALIDITY'))");
    let before = validity();
    // The folder is replaced by one with its mail in the opposite order, and one more in front.
    live.servers.imap(&format!(
        "mails = [imap.uid('fetch', str(uid), 'BODY.PEEK[]')[1][0][1] for uid in (3, 2, 1)]\nimap.create('Copy')\n\
         for mail in [{}.encode(), *mails]: imap.append('Copy', '', None, mail)",
        json!(hello(3))
    ));
    watcher.signal("STOP");
    live.servers.drop_connections();
    let swap = "cd \"$0\" && rm -r cur new tmp dovecot-uidlist dovecot.index* && mv .Copy/cur .Copy/new .Copy/tmp .Copy/dovecot-uidlist . && rm -r .Copy";
    assert!(
        live.desk
            .program("sh")
            .args(["-c", swap])
            .arg(live.servers.path("mail"))
            .status()
            .unwrap()
            .success()
    );
    assert_ne!(validity(), before);
    watcher.signal("CONT");
    live.servers.deliver(&hello(4));
    assert_eq!(live.lines("results.jsonl", 4).len(), 4);
    drop(watcher);
    live.once("");
    assert_eq!(recipients(&live, 4), ["customer1", "customer2", "customer3", "customer4"]);
}

#[test]
fn a_second_watcher_stands_by_and_takes_over() {
    let live = LiveDesk::open("");
    let (first, mut second) = (live.watch(), live.watch());
    second.logged("another process watches");
    live.lazaret("watch support --once").exited(0, &["Another process is watching"]);
    live.servers.deliver(&hello(1));
    live.lines("results.jsonl", 1);
    drop(first);
    live.servers.deliver(&hello(2));
    live.sent(2);
    second.signal("TERM");
    assert_eq!(second.exit_code(), Some(0));
    assert_eq!(recipients(&live, 2), ["customer1", "customer2"]);
}

#[test]
fn kills_at_any_moment_lose_no_mail_and_repeat_no_write() {
    let live = LiveDesk::open("");
    live.once("");
    let mut delivered = 0;
    for milliseconds in [0, 40, 90, 150, 250, 400] {
        for _ in 0..3 {
            delivered += 1;
            live.servers.deliver(&hello(delivered).replace("Hello.", "I want 20 euros."));
        }
        let _watcher = live.watch();
        std::thread::sleep(Duration::from_millis(milliseconds));
    }
    live.once("");
    let runs = live.lazaret("runs --json --all").line()["runs"].take();
    let runs = runs.as_array().unwrap();
    assert_eq!(
        (runs.len(), BTreeSet::from_iter(column(runs, "/sender")).len()),
        (delivered, delivered)
    );
    let answered = column(runs, "/status").iter().filter(|it| *it == "answered").count();
    let in_doubt = column(runs, "/status").iter().filter(|it| *it == "outcome_unknown").count();
    assert_eq!(answered + in_doubt, delivered);
    for made in [column(&live.shop.payments(), "/note"), recipients(&live, 0)] {
        assert!(
            made.len() >= answered && BTreeSet::from_iter(&made).len() == made.len(),
            "{made:?}"
        );
    }
}

#[test]
fn mail_is_flagged_and_moved_by_its_result_and_an_oversized_one_is_not_fetched() {
    let live = LiveDesk::open(
        "after = [{ status = 'suspended', flag = 'Waiting' }, { output.result = 'replied', move = 'Erledigt ✓' }, { flag = '\\Flagged' }]",
    );
    live.desk.edit("lazaret.toml", "scope.allow", "limits.input_size = '64KiB'\nscope.allow");
    live.lazaret("watch support --once").refused(&["has no folder `Erledigt ✓`"]);
    live.servers.imap("imap.create('\"Erledigt &JxM-\"')");
    live.once("");
    let large = mail("di", "4", "", &"Very long.\n".repeat(100_000));
    [large, hello(1), forged(&hello(2)), mail("cy", "3", "", "I want 480 euros.")]
        .iter()
        .for_each(|it| live.servers.deliver(it));
    let lines = live.once("");
    assert_eq!(column(&lines, "/status"), ["halted", "answered", "answered", "suspended"]);
    says(lines[0]["error"]["message"].as_str().unwrap(), "input_size");
    assert_eq!(live.servers.flags("INBOX"), ["\\Flagged", "\\Flagged", "Waiting"]);
    let log = std::fs::read_to_string(live.servers.path("log")).unwrap();
    let sent = log
        .split(" out=")
        .skip(1)
        .map(|it| it.split_whitespace().next().unwrap().parse::<u32>().unwrap());
    assert!(sent.max().unwrap() < 64 << 10, "{log}");

    live.lazaret(&format!("approve {}", lines[3]["run"].as_str().unwrap())).exited(0, &[]);
    assert_eq!(live.once("").len(), 0);
    assert_eq!(live.servers.flags("\"Erledigt &JxM-\""), ["", "Waiting"]);
}

/// A desk whose agent never asks, with a NATS server and the flag that names it.
fn desk_for_workers() -> (LiveDesk, Running, String) {
    let live = LiveDesk::open("");
    live.desk.edit("lazaret.toml", "otherwise = 'ask', ", "");
    live.desk.edit("lazaret.toml", "effect = 'write'", "effect = 'write'\napproval = 'never'");
    let port = free_port().to_string();
    let mut nats = Running::start(live.desk.program("nats-server").args([
        "-js",
        "-a",
        "127.0.0.1",
        "-sd",
        "store",
        "-p",
        &port,
    ]));
    nats.logged("Server is ready");
    let flag = format!("--nats nats://127.0.0.1:{port}");
    (live, nats, flag)
}

#[test]
fn a_service_hands_the_runs_to_workers() {
    let (live, _nats, flag) = desk_for_workers();
    let (service, client) = Running::serving(&mut live.command(&format!("serve {flag}")));
    live.servers.deliver(&hello(1));
    eventually("the job was sent", || {
        (client.bearing("lead").metric("runs_running") > 0.0).then_some(())
    });
    drop(service);

    let (_service, client) = Running::serving(&mut live.command(&format!("serve {flag}")));
    let mut worker = Running::start(
        live.command(&format!("worker {flag}")).env("LAZARET_HOME", crate::support::shared_home()),
    );
    worker.logged("ready");
    live.servers.deliver(&hello(2));
    let runs = runs_with(&client, "answered", 2);
    assert_eq!(recipients(&live, 2), ["customer1", "customer2"]);
    says(
        &crate::mail_desk::Person::sign_in(&client, "lead")
            .page(&crate::mail_desk::page_of_run(&runs[0])),
        "replied",
    );
    assert_eq!(worker.log().matches("\"ended\"").count(), 2, "{}", worker.log());
}

#[test]
fn a_worker_that_shares_the_journal_and_dies_in_a_reply_leaves_a_write_in_doubt() {
    let (live, _nats, flag) = desk_for_workers();
    live.desk.edit("lazaret.toml", "[tokens]", "[nats]\nclaim_timeout = '2s'\n[tokens]");
    let (_service, client) = Running::serving(&mut live.command(&format!("serve {flag}")));
    let worker = || Running::start(&mut live.command(&format!("worker {flag}")));
    let first = worker();
    live.desk.write("hold-data", "");
    live.servers.deliver(&hello(1));
    live.sent(1);
    drop(first);

    let _second = worker();
    let run = runs_with(&client, "outcome_unknown", 1).remove(0);
    let lead = crate::mail_desk::Person::sign_in(&client, "lead");
    says(&lead.page(&crate::mail_desk::page_of_run(&run)), "Message-ID begins with that id");
    assert_eq!(live.sent(1).len(), 1);
}
