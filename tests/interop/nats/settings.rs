//! The server's own settings.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use super::Cluster;
use crate::support::Desk;
use crate::support::service::without_ids;

#[test]
fn documents_and_results_pass_through_a_small_max_payload() {
    let mail = |words| format!("Subject: Long\n\n{}", "word ".repeat(words));
    let desk = Desk::new().with("nats.conf", "max_payload: 16KB");
    let cluster =
        Cluster::start(desk.with("b.eml", mail(4_000)).with("c.eml", mail(60_000)), "-c nats.conf");
    let _worker = cluster.worker("");
    let job = "read a.eml b.eml c.eml";
    let [local, remote] = [cluster.desk.run(job), cluster.run(job)]
        .map(|ran| Vec::from_iter(ran.exited(0, &[]).lines().into_iter().map(without_ids)));
    assert!(local == remote);
}

/// Debian's server is older than the setting, so a client of ours answers in its place.
#[test]
fn a_worker_warns_if_it_is_told_that_writes_are_not_synced() {
    let cluster = Cluster::start(Desk::new(), "");
    for sync_always in [false, true] {
        let mut stream = TcpStream::connect(("127.0.0.1", cluster.port)).unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
        write!(stream, "CONNECT {{}}\r\nSUB $SYS.REQ.SERVER.*.VARZ 1\r\nPING\r\n").unwrap();
        lines.find(|line| line == "PONG").unwrap();
        let answering = std::thread::spawn(move || {
            let request = lines.find(|line| line.starts_with("MSG")).unwrap();
            let inbox = request.split(' ').nth(3).unwrap();
            let reply = json!({"data": {"jetstream": {"config": {"sync_always": sync_always}}}});
            write!(stream, "PUB {inbox} {}\r\n{reply}\r\n", reply.to_string().len()).unwrap();
        });
        let log = cluster.worker("").log();
        answering.join().unwrap();
        assert_eq!(log.contains("; set `sync_interval: always`"), !sync_always, "{log}");
        assert_eq!(log.contains("sync_interval"), !sync_always, "{log}");
    }
}
