//! Outages, full disks and crashes: nothing is lost, and no write is made twice.

mod audit;
#[cfg(target_os = "linux")]
mod crashes;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod full_disks;
mod inputs;
mod outages;
pub mod refunds;
mod result_files;
mod service;
mod unmade_calls;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::resume::results;
use crate::support::service::ending;
use crate::support::{Desk, column};

/// How many rows of `out.jsonl` have each ending.
fn tally(desk: &Desk) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    results(desk).iter().for_each(|line| *counts.entry(ending(line)).or_default() += 1);
    counts.into_iter().collect()
}

fn endings(desk: &Desk) -> Vec<String> {
    results(desk).iter().map(ending).collect()
}

/// Asserts that each mail has one row, in order, and that it answered.
#[track_caller]
fn assert_all_answered(desk: &Desk, mails: usize) {
    assert_eq!(results(desk).into_iter().find(|line| line["status"] != "answered"), None);
    let sources = column(&results(desk), "/source");
    assert_eq!(sources, Vec::from_iter((0..mails).map(|number| format!("in/{number:04}.eml"))));
}

fn caveats(line: &Value) -> Vec<String> {
    column(line["caveats"].as_array().unwrap(), "/code")
}

fn id(line: &Value) -> &str {
    line["run"].as_str().unwrap()
}

/// Settles each write of a run that is in doubt, as an operator would who can look it up.
fn settle(desk: &Desk, refunds: &refunds::Refunds, run: &str) {
    let shown = desk.lazaret(&format!("show {run} --json")).line();
    for call in column(shown["unconfirmed_writes"].as_array().unwrap(), "/call") {
        let arrived =
            refunds.requests(refunds::Step::Refund).iter().any(|it| it.key.as_ref() == Some(&call));
        let finding = if arrived { "--done --result {}" } else { "--not-done" };
        desk.lazaret(&format!("settle {call} {finding}")).exited(0, &[]);
    }
}
