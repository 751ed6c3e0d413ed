//! What a worker remembers of the agents that it is sent.

use std::time::Duration;

use super::Cluster;
use crate::guests::{desk_with, wat};
use crate::support::says;

const JOB: &str = "guest.wasm --schema ok.json";

/// The same agent, with other bytes each time.
fn new_version() -> Vec<u8> {
    wat("answer", &format!("(@custom \"version\" \"{}\")", lazaret::RunId::fresh()))
}

#[test]
fn compiled_code_that_is_no_longer_used_is_let_go() {
    let cluster = Cluster::start(desk_with(""), "");
    let worker = cluster.worker("");
    let executable_mappings_after = |versions: usize| {
        for version in 0..=versions {
            // Code that was used in the last second stays.
            std::thread::sleep(Duration::from_millis(if version == versions { 1_100 } else { 0 }));
            cluster.desk.write("guest.wasm", new_version());
            cluster.run(JOB).output();
        }
        std::fs::read_to_string(format!("/proc/{}/maps", worker.process.id()))
            .unwrap()
            .matches(" r-xp ")
            .count()
    };
    let (at_first, when_full) = (executable_mappings_after(0), executable_mappings_after(6));
    assert!(at_first < when_full);
    assert_eq!(executable_mappings_after(12), when_full);
}

#[test]
fn a_compile_that_timed_out_is_tried_again() {
    let cluster = Cluster::start(
        desk_with(new_version()).with("hasty.toml", "security.compile_timeout = '1ms'"),
        "",
    );
    let _worker = cluster.worker("--config hasty.toml");
    says(&cluster.run(JOB).ended("halted", "limit_exceeded"), "compile_timeout");
    // This leaves the code in the cache that the worker shares.
    cluster.desk.run(JOB).output();
    cluster.run(JOB).output();
}
