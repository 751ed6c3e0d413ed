//! A batch whose model or read tool fails.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::refunds::{Outage, Refunds, Step};
use super::{assert_all_answered, caveats, endings, tally};
use crate::mock::COST;
use crate::resume::results;
use crate::support::says;

#[test]
fn an_outage_is_waited_out_and_uses_none_of_an_inputs_limits() {
    for (agent, step, calls) in [("thinker", Step::Plan, (1, 0)), ("clerk", Step::Lookup, (2, 1))] {
        let refunds = Refunds::open();
        let desk = refunds.desk(30, "").at_home();
        desk.edit("lazaret.toml", "cost_usd = 1", "cost_usd = 1\nmodel_calls = 4\ntool_calls = 4");
        let outage = Outage::of_seconds(2);
        refunds.fail(move |it, mail| (it == step && outage.is_on(mail >= 6)).then_some(503));
        desk.run(&format!("{agent} in --out out.jsonl --jobs 4"))
            .exited(0, &["calls to it wait", "answers again"]);
        assert_all_answered(&desk, 30);
        let spends =
            Vec::from_iter(results(&desk).into_iter().map(|mut line| line["spend"].take()));
        let as_if_healthy = |spend: &&Value| {
            spend["model_calls"] == calls.0
                && spend["tool_calls"] == calls.1
                && spend["cost_micros"] == calls.0 * COST
        };
        assert_eq!(spends.iter().filter(as_if_healthy).count(), 30, "{spends:?}");
    }
}

#[test]
fn the_wait_does_not_count_against_the_deadline_and_probes_take_turns() {
    let refunds = Refunds::open();
    let desk = refunds.desk(20, "").at_home();
    desk.run("thinker a.eml").output();
    let outage = Outage::of_seconds(6);
    refunds.fail(move |_, _| outage.is_on(true).then_some(500));
    desk.run("thinker in --out out.jsonl --jobs 4 --timeout 5s").exited(0, &[]);
    assert_all_answered(&desk, 20);
    let failed =
        Vec::from_iter(refunds.requests(Step::Plan).into_iter().filter(|it| it.status == 500));
    let last_probes = BTreeSet::from_iter(failed.iter().rev().take(2).map(|it| it.mail));
    assert!(failed.len() < 25 && last_probes.len() == 2, "{failed:?}");
}

#[test]
fn a_long_outage_or_a_rejected_key_stops_the_batch_and_a_resume_finishes_it() {
    for (status, cause) in [(503, "`outage_timeout` of 1s"), (401, "API key"), (403, "403")] {
        let refunds = Refunds::open();
        let desk = refunds.desk(200, "outage_timeout = '1s'").at_home();
        let seen = AtomicUsize::new(0);
        refunds.fail(move |step, _| {
            (step != Step::Refund && seen.fetch_add(1, Ordering::SeqCst) >= 20).then_some(status)
        });
        let batch = "desk in --out out.jsonl --resume --jobs 4";
        desk.run(batch).exited(1, &["the batch was stopped", cause, "add --resume to go on"]);
        let (lines, sent) = (results(&desk), refunds.requests(Step::Plan).len());
        assert!(
            lines.len() < 50 && sent < 90,
            "{status}: {} results, {sent} requests",
            lines.len()
        );
        // A mail that was between its write and its answer is not run again.
        let has_written = |line: &&Value| caveats(line) == ["write_sent"];
        let lost = lines.iter().filter(has_written).count();
        let mut failed = lines.iter().filter(|line| line["status"] != "answered");
        assert!(
            failed.all(|line| has_written(&line) != (line["error"]["retryable"] == true)),
            "{status}: {lines:?}"
        );

        refunds.recover();
        desk.run(batch);
        refunds.assert_paid_once(0..200);
        assert!(
            lost <= 4 && tally(&desk)[0] == ("answered".to_owned(), 200 - lost),
            "{status}: {:?}",
            tally(&desk)
        );
    }
}

#[test]
fn hostile_mails_fail_alone_and_stop_no_batch() {
    for status in [500, 403] {
        let refunds = Refunds::open();
        let desk = refunds.desk(40, "outage_timeout = '20s'").at_home();
        refunds.fail(move |_, mail| (mail % 10 == 3).then_some(status));
        // The second time they are all that runs.
        for _ in 0..2 {
            let ran = desk.run("thinker in --out out.jsonl --resume").exited(1, &[]);
            assert!(!ran.stderr.contains("stopped"), "{ran:?}");
            assert_eq!(tally(&desk), [("answered".to_owned(), 36), ("model_failed".to_owned(), 4)]);
        }
    }
}

#[test]
fn probes_count_against_the_total() {
    let refunds = Refunds::open();
    let desk = refunds.desk(20, "outage_timeout = '2s'").at_home();
    refunds.fail(|_, _| Some(500));
    desk.run("thinker in --out out.jsonl --total-cost 1 --jobs 4").exited(1, &["stopped"]);
    let head: Value =
        serde_json::from_str(desk.read("out.jsonl.resume").lines().next().unwrap()).unwrap();
    let sent = refunds.requests(Step::Plan).len() as u64;
    assert!(head["spent_micros"].as_u64().unwrap() >= sent * COST, "{head} for {sent}");
    assert!(results(&desk).iter().all(|line| line["spend"]["cost_micros"] == 0));
}

#[test]
fn a_run_that_has_written_is_never_run_anew_and_a_recorded_one_goes_on() {
    for flag in ["", "--record"] {
        let refunds = Refunds::open();
        let desk = refunds.desk(4, "outage_timeout = '1s'").at_home();
        refunds.fail(|step, _| (step == Step::Answer).then_some(503));
        let batch = format!("desk in --out out.jsonl --retry-failed {flag}");
        desk.run(&batch).exited(1, &["the batch was stopped"]);
        for line in results(&desk) {
            assert_eq!(line["error"].get("retryable"), None, "{line}");
            match flag {
                "" => assert_eq!(caveats(&line), ["write_sent"]),
                _ => says(line["error"]["message"].as_str().unwrap(), "lazaret resume"),
            }
        }
        refunds.recover();
        desk.run(&batch);
        assert_eq!(endings(&desk), [if flag.is_empty() { "model_failed" } else { "answered" }; 4]);
        refunds.assert_paid_once(0..4);
    }
}

#[test]
fn an_outage_is_found_with_one_job_or_with_few_mails_and_nothing_answers_without_its_tool() {
    for (status, mails, jobs) in
        [(503, 20, 1), (503, 2, 8), (401, 10, 8), (403, 20, 1), (403, 5, 8)]
    {
        let refunds = Refunds::open();
        let desk = refunds.desk(mails, "").at_home();
        desk.edit("lazaret.toml", "cost_usd = 1", "cost_usd = 1\noutage_timeout = '1s'");
        refunds.fail(move |step, _| (step == Step::Lookup).then_some(status));
        let batch = format!("clerk in --out out.jsonl --resume --jobs {jobs}");
        desk.run(&batch).exited(1, &[if mails > 5 { "the batch was stopped" } else { "may pass" }]);
        let lines = results(&desk);
        assert!(lines.iter().all(|line| line["error"]["retryable"] == true), "{status}: {lines:?}");
        refunds.recover();
        desk.run(&batch);
        assert_all_answered(&desk, mails);
    }
}

#[test]
fn a_few_hostile_mails_that_are_left_at_the_end_are_no_outage() {
    let refunds = Refunds::open();
    let desk = refunds.desk(12, "outage_timeout = '20s'").at_home();
    refunds.fail(|_, mail| {
        // The hostile ones fail first, and look like an outage until the others' answers come.
        std::thread::sleep(Duration::from_millis(if mail % 3 == 1 { 0 } else { 300 }));
        (mail % 3 == 1).then_some(503)
    });
    let ran = desk.run("thinker in --out out.jsonl --jobs 12").exited(1, &["4 inputs failed"]);
    assert!(!ran.stderr.contains("stopped"), "{ran:?}");
}

#[test]
fn a_lone_recorded_run_that_has_written_waits_for_its_model_and_stops_no_batch() {
    for is_hanging in [false, true] {
        let refunds = Refunds::open();
        let desk = refunds.desk(1, "").at_home();
        desk.edit(
            "lazaret.toml",
            "[agents.desk]",
            "[agents.desk]\nlimits = { timeout = '2s', model_calls = 6 }",
        );
        refunds.fail(move |step, _| {
            std::thread::sleep(Duration::from_secs(if is_hanging && step == Step::Answer {
                60
            } else {
                0
            }));
            (step == Step::Answer).then_some(503)
        });
        let batch = "desk in --out out.jsonl --resume --record";
        for _ in 0..2 {
            let ran = desk.run(batch).exited(1, &[]);
            assert_eq!((endings(&desk), ran.stderr.as_str()), (vec!["suspended".to_owned()], ""));
        }
        refunds.recover();
        desk.run(batch);
        assert_all_answered(&desk, 1);
        refunds.assert_paid_once([0]);
    }
}

#[test]
fn a_model_that_hangs_is_an_outage_under_an_agents_own_timeout_too() {
    let refunds = Refunds::open();
    let desk = refunds.desk(30, "outage_timeout = '1s'").at_home();
    desk.edit("lazaret.toml", "[agents.thinker]", "[agents.thinker]\nlimits.timeout = '2s'");
    refunds.fail(|_, _| {
        std::thread::sleep(Duration::from_secs(60));
        None
    });
    desk.run("thinker in --out out.jsonl --jobs 4").exited(1, &["the batch was stopped"]);
    refunds.recover();
    desk.run("thinker in --out out.jsonl --resume");
    assert_all_answered(&desk, 30);
}
