//! A batch whose disk fills.

use super::disk::filling;
use super::refunds::{Outage, Refunds, Step};
use super::{assert_all_answered, id, settle};
use crate::resume::results;
use crate::support::service::{Running, ending, eventually};
use crate::support::{Desk, ran};

fn fill_the_disk_at(refunds: &Refunds, desk: &Desk, last: usize) {
    let flag = desk.path("full");
    refunds.fail(move |step, mail| {
        (step == Step::Plan && mail == last).then(|| std::fs::write(&flag, "").unwrap()).and(None)
    });
}

/// Resumes the batch, settles the writes that are in doubt, and resumes it again.
fn finish(desk: &Desk, refunds: &Refunds, batch: &str) {
    desk.lazaret(batch);
    let in_doubt = results(desk).into_iter().filter(|line| line["status"] == "outcome_unknown");
    in_doubt.for_each(|line| settle(desk, refunds, id(&line)));
    desk.lazaret(batch);
}

#[test]
fn it_stops_and_a_resume_loses_no_input_and_repeats_no_write() {
    for (files, flag) in [("/home", ""), ("/home", "--record"), ("/out", ""), ("/out", "--record")]
    {
        let refunds = Refunds::open();
        let desk = refunds.desk(80, "").at_home();
        let batch = format!("run desk in --out out.jsonl --resume {flag}");
        fill_the_disk_at(&refunds, &desk, 20);
        ran(&mut filling(&desk, files, &batch), b"")
            .exited(1, &["the batch was stopped", "--resume"]);
        assert!(refunds.requests(Step::Plan).len() < 50, "{files} {flag}");

        refunds.recover();
        finish(&desk, &refunds, &batch);
        let (lines, paid) = (results(&desk), refunds.paid());
        assert!(
            lines.len() == 80 && paid.values().all(|times| *times == 1),
            "{files} {flag}: {paid:?}"
        );
        if flag.is_empty() {
            // Only a run that was stopped around its write is left without an answer.
            for (mail, line) in lines.iter().enumerate() {
                assert!(
                    paid.contains_key(&mail) || ending(line) == "outcome_unknown",
                    "{files}: {line}"
                );
            }
        } else {
            assert_all_answered(&desk, 80);
        }
        desk.lazaret("audit verify").exited(0, &[]);
    }
}

#[test]
fn a_thousand_refunds_go_through_an_outage_a_full_disk_and_a_kill() {
    let refunds = Refunds::open();
    let desk = refunds.desk(1_000, "").at_home();
    let batch = "run desk in --out out.jsonl --resume --record";
    let (outage, flag) = (Outage::of_seconds(3), desk.path("full"));
    refunds.fail(move |step, mail| {
        if (step, mail) == (Step::Plan, 500) {
            std::fs::write(&flag, "").unwrap();
        }
        (step != Step::Refund && outage.is_on(mail >= 200)).then_some(503)
    });
    ran(&mut filling(&desk, "/", batch), b"")
        .exited(1, &["calls to it wait", "the batch was stopped"]);

    refunds.recover();
    let killed = Running::start(&mut desk.command(batch));
    eventually("most were paid", || (refunds.paid().len() > 750).then_some(()));
    drop(killed);

    finish(&desk, &refunds, batch);
    assert_all_answered(&desk, 1_000);
    refunds.assert_paid_once(0..1_000);
    assert_eq!(
        desk.lazaret("runs --json --status unfinished").line()["runs"],
        serde_json::json!([])
    );
    desk.lazaret("audit verify").exited(0, &[]);
}
