//! Which rows a resume keeps, replaces and runs again.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::refunds::{Refunds, Step, mail};
use super::{assert_all_answered, caveats, endings, id, settle};
use crate::resume::results;
use crate::support::service::{Running, eventually};
use crate::support::{Desk, MAIL, column, ran};

fn delete_failures(desk: &Desk) {
    let rows = desk.read("out.jsonl");
    desk.write(
        "out.jsonl",
        String::from_iter(rows.split_inclusive('\n').filter(|row| row.contains("\"answered\""))),
    );
}

#[test]
fn a_row_follows_its_run_through_an_approval_or_a_denial() {
    for name in ["out.jsonl", "out.csv"] {
        let refunds = Refunds::open();
        let desk = refunds.desk(3, "").at_home();
        desk.edit("lazaret.toml", "'never'", "'always'");
        let batch = format!("desk in --record --out {name} --resume");
        let statuses = || {
            let rows = desk.read(name);
            let status =
                |row: &str| ["answered", "suspended"].into_iter().find(|it| row.contains(it));
            Vec::from_iter(rows.lines().filter_map(status))
        };
        desk.run(&batch);
        let before = desk.read(name);
        desk.run(&batch).exited(1, &[]);
        assert_eq!((statuses(), desk.read(name)), (vec!["suspended"; 3], before));

        let mut waiting = desk.lazaret("approvals --json").lines();
        waiting.sort_by_key(|it| it["source"].to_string());
        desk.lazaret(&format!("approve {}", id(&waiting[0]))).exited(0, &[]);
        desk.lazaret(&format!("deny {}", id(&waiting[2]))).exited(0, &[]);
        desk.run(&batch).exited(1, &[]);
        assert_eq!(statuses(), ["answered", "suspended", "answered"]);

        // Its run is still in the journal, so deleting the row must not start a second one.
        let rows = desk.read(name);
        desk.write(
            name,
            String::from_iter(rows.split_inclusive('\n').filter(|row| !row.contains("suspended"))),
        );
        desk.lazaret(&format!("approve {}", id(&waiting[1]))).exited(0, &[]);
        desk.run(&batch).exited(0, &[]);
        assert_eq!(statuses(), ["answered"; 3]);
        refunds.assert_paid_once([0, 1]);
    }
}

#[test]
fn a_row_follows_its_run_through_a_settlement() {
    for (flag, settled) in [("--record", "answered"), ("", "cancelled")] {
        let refunds = Refunds::open();
        let desk = refunds.desk(2, "").at_home();
        refunds.fail(|step, _| (step == Step::Refund).then_some(504));
        let batch = format!("desk in --out out.jsonl --retry-failed {flag}");
        desk.run(&batch);
        refunds.recover();
        desk.run(&batch);
        assert_eq!(endings(&desk), ["outcome_unknown"; 2]);

        // The shop has a record of the first refund only.
        refunds.requests.lock().unwrap().retain(|it| it.mail == 0);
        results(&desk).iter().for_each(|line| settle(&desk, &refunds, id(line)));
        for _ in 0..2 {
            desk.run(&batch);
            assert_eq!(endings(&desk), [settled, "answered"]);
            refunds.assert_paid_once([0, 1]);
        }
        assert_eq!(caveats(&results(&desk)[0]).contains(&"write_sent".to_owned()), flag.is_empty());
    }
}

#[test]
fn a_resume_retries_passing_failures_and_retry_failed_the_others_but_none_that_wrote() {
    for name in ["out.jsonl", "out.csv"] {
        let refunds = Refunds::open();
        let desk = refunds.desk(4, "").at_home();
        refunds.fail(|step, mail| match (step, mail) {
            (Step::Plan, 0) => Some(503),
            (Step::Plan, 1) | (Step::Answer, 2) => Some(400),
            _ => None,
        });
        let failures = |flag: &str| {
            let ran = desk.run(&format!("desk in --out {name} {flag}"));
            let rows = desk.read(name);
            let rows = rows.lines().filter(|row| row.contains("in/000"));
            (
                Vec::from_iter(rows.map(|row| row.contains("model_failed"))),
                ran.stderr.contains("1 input failed for a cause that may pass"),
            )
        };
        assert_eq!(failures(""), (vec![true, true, true, false], true));
        refunds.recover();
        assert_eq!(failures("--resume"), (vec![false, true, true, false], false));
        assert_eq!(failures("--retry-failed"), (vec![false, false, true, false], false));
        refunds.assert_paid_once(0..4);
    }
}

#[test]
fn a_deleted_failure_is_run_again_after_any_kind_of_stop() {
    for signal in ["INT", "KILL"] {
        let refunds = Refunds::open();
        let desk = refunds.desk(6, "").at_home();
        let is_over = Arc::new(AtomicBool::new(false));
        let hang = is_over.clone();
        refunds.fail(move |_, mail| {
            eventually("the batch was stopped", || {
                (mail < 5 || hang.load(Ordering::SeqCst)).then_some(())
            });
            (mail % 2 == 1).then_some(400)
        });
        let mut batch =
            Running::start(&mut desk.command("run thinker in --out out.jsonl --timeout 10m"));
        let rows = || {
            std::fs::read_to_string(desk.path("out.jsonl"))
                .unwrap_or_default()
                .matches('\n')
                .count()
        };
        eventually("five had their rows", || (rows() == 5).then_some(()));
        batch.signal(signal);
        batch.exit_code();
        is_over.store(true, Ordering::SeqCst);

        refunds.recover();
        delete_failures(&desk);
        desk.run("thinker in --out out.jsonl --resume").exited(0, &[]);
        assert_eq!(endings(&desk), ["answered"; 6]);
    }
}

#[test]
fn deleting_failures_also_reruns_those_that_had_no_row_yet() {
    let refunds = Refunds::open();
    let desk = refunds.desk(4, "").at_home();
    let is_over = Arc::new(AtomicBool::new(false));
    let hang = is_over.clone();
    refunds.fail(move |_, mail| {
        eventually("the batch was stopped", || {
            (mail != 2 || hang.load(Ordering::SeqCst)).then_some(())
        });
        (mail % 2 == 1).then_some(400)
    });
    let mut batch =
        Running::start(&mut desk.command("run thinker in --out out.jsonl --timeout 10m"));
    let has = |file: &str, text: &str| {
        std::fs::read_to_string(desk.path(file)).is_ok_and(|it| it.contains(text))
    };
    eventually("one failure had its row, and one waited behind a slow input", || {
        let kept = std::fs::read_to_string(desk.path("out.jsonl.resume")).ok()?;
        (has("out.jsonl", "model_failed") && kept.matches("model_failed").count() == 2)
            .then_some(())
    });
    batch.signal("INT");
    batch.exit_code();
    is_over.store(true, Ordering::SeqCst);

    refunds.recover();
    delete_failures(&desk);
    desk.run("thinker in --out out.jsonl --resume").exited(0, &[]);
    assert_eq!(endings(&desk), ["answered"; 4]);
}

#[test]
fn a_file_that_an_editor_has_saved_repeats_no_write() {
    type Save = fn(&str) -> String;
    let saves: [Save; 4] = [
        |rows| rows.trim_end().to_owned(),
        |rows| rows.replace("\r\n", "\n").replace('\u{feff}', ""),
        |rows| {
            format!(
                "\u{feff}{}",
                rows.replace('\u{feff}', "").replace("\r\n", "\n").replace('\n', "\r\n")
            )
        },
        |rows| rows.replace('\n', "\n\n"),
    ];
    for name in ["out.jsonl", "out.csv"] {
        let refunds = Refunds::open();
        let desk = refunds.desk(2, "").at_home();
        let batch = format!("desk in --out {name} --resume");
        desk.run(&batch);
        for (number, save) in (2..).zip(saves) {
            desk.write(name, save(&desk.read(name)));
            desk.write(&format!("in/{number:04}.eml"), mail(number));
            desk.run(&batch).exited(0, &[]);
            refunds.assert_paid_once(0..=number);
        }
        // None of these may pass for one torn row.
        let rows = desk.read(name);
        for (damaged, cause) in [
            (rows.replace("in/0001", "\"in/0001"), "result 2 "),
            (rows.replace(['\r', '\n'], "\r"), "carriage returns"),
            (rows.replace(['\r', '\n'], " "), "cannot go on"),
        ] {
            desk.write(name, &damaged);
            desk.run(&batch).refused(&[cause]);
            assert_eq!(desk.read(name), damaged);
        }
    }
}

#[test]
fn a_new_file_with_an_old_name_is_a_new_input() {
    for flag in ["", "--no-journal"] {
        let desk = Desk::new().with("in/a.eml", mail(1)).with("in/b.eml", mail(2));
        let batch = format!("read in --out out.jsonl --resume {flag}");
        desk.run(&batch);
        for (content, rows) in [(mail(3), 3), (mail(3), 3), (mail(1), 3), (mail(2), 4)] {
            desk.write("in/a.eml", content);
            desk.run(&batch).exited(0, &[]);
            assert_eq!(results(&desk).len(), rows);
        }
    }
    let desk = Desk::new();
    for number in [1, 2, 1] {
        ran(
            &mut desk.command("run read - --no-split --out out.jsonl --resume"),
            mail(number).as_bytes(),
        );
    }
    assert_eq!(column(&results(&desk), "/source"), ["-", "-"]);
}

#[test]
fn a_batch_can_be_resumed_from_another_folder_or_after_its_folder_has_moved() {
    let refunds = Refunds::open();
    let desk = refunds.desk(0, "").at_home().with("first/in/0.eml", mail(0));
    let path = |name: &str| {
        desk.path(name).canonicalize().unwrap_or(desk.path(name)).display().to_string()
    };
    let run = |folder: &str, inbox: &str| {
        let batch = format!(
            "run desk {inbox} --config {} --out {} --resume",
            path("lazaret.toml"),
            path("out.jsonl")
        );
        ran(desk.command(&batch).current_dir(desk.path(folder)), b"").exited(0, &[]);
    };
    run("first", "in");
    desk.write("first/in/1.eml", mail(1));
    run("first/in", ".");
    run("home", &path("first/in"));
    run("", "first/in");
    refunds.assert_paid_once([0, 1]);
    std::fs::rename(desk.path("first"), desk.path("second")).unwrap();
    run("second", "in/0.eml");
    refunds.assert_paid_once([0, 1]);
}

#[test]
fn a_file_that_version_0_1_had_split_goes_on_being_split() {
    let message = |number| format!("From a Tue Mar  3 08:15:00 2026\n{}\n", mail(number));
    let desk = Desk::new().with("march.mbox", String::from_iter((0..3).map(message)));
    desk.run("read march.mbox --out out.jsonl");
    std::fs::rename(desk.path("march.mbox"), desk.path("march.txt")).unwrap();
    let keep = |name: &str, is_kept: fn(&&str) -> bool| {
        let lines = desk.read(name).replace("march.mbox", "march.txt");
        desk.write(name, String::from_iter(lines.split_inclusive('\n').filter(is_kept)));
    };
    keep("out.jsonl", |row| row.contains("#1"));
    keep("out.jsonl.resume", |line| line.contains("\"task\"") || line.contains("\"mbox\""));
    for _ in 0..2 {
        desk.run("read march.txt --out out.jsonl --resume").exited(0, &[]);
        assert_eq!(
            column(&results(&desk), "/source"),
            ["march.txt#1", "march.txt#2", "march.txt#3"]
        );
    }
}

#[test]
fn a_result_stands_for_a_file_that_has_gone_but_not_for_one_that_is_now_too_large() {
    let desk = Desk::new().with("lazaret.toml", "limits.input_size = '1KiB'").with("b.eml", MAIL);
    let batch = "read a.eml b.eml --out out.jsonl --resume";
    desk.run(batch);
    std::fs::remove_file(desk.path("a.eml")).unwrap();
    desk.write("b.eml", "x ".repeat(600));
    for _ in 0..2 {
        desk.run(batch);
        assert_eq!(endings(&desk), ["answered", "answered", "limit_exceeded"]);
    }
}

#[test]
fn a_file_that_could_not_be_read_is_run_once_it_can_be() {
    let desk = Desk::new()
        .with("lazaret.toml", "limits.input_size = '1KiB'")
        .with("big.eml", format!("{MAIL}{}", "x ".repeat(600)));
    let batch = "read big.eml --out out.jsonl --resume";
    desk.run(batch);
    let before = results(&desk);
    desk.run(batch);
    assert_eq!((endings(&desk), results(&desk)), (vec!["limit_exceeded".to_owned()], before));
    desk.write("lazaret.toml", "");
    desk.run(batch);
    assert_eq!(endings(&desk), ["answered"]);
}

#[test]
fn another_model_or_another_way_of_splitting_is_refused() {
    let refunds = Refunds::open();
    let desk = refunds.desk(2, "");
    let batch = "thinker in --out out.jsonl --resume";
    refunds.fail(|_, _| Some(404));
    desk.run(batch);
    // No result came from the mistyped model, so it can be put right.
    refunds.recover();
    desk.edit("lazaret.toml", "mock-1", "mock-2");
    desk.run("thinker in --out out.jsonl --retry-failed").exited(0, &[]);
    assert_all_answered(&desk, 2);

    desk.run(&format!("{batch} --no-split")).refused(&["begun without --no-split"]);
    desk.edit("lazaret.toml", "mock-2", "mock-3");
    desk.run(batch).refused(&["another model", "mock-2", "mock-3"]);
    desk.edit("lazaret.toml", "mock-3", "mock-2");
    desk.edit("lazaret.toml", "usd_per_million_input = 1", "usd_per_million_input = 3");
    desk.run(batch).exited(0, &[]);
}

#[test]
fn a_batch_of_version_0_1_retries_its_outage_and_learns_its_inputs_content() {
    let refunds = Refunds::open();
    let desk = refunds.desk(3, "").at_home();
    let batch = "desk in --out out.jsonl --resume";
    desk.run(batch);
    let mut lines = results(&desk);
    let failure = json!({"code": "model_failed", "message": "the model `default` gave no answer: its server failed (HTTP 503)"});
    let wrote = json!([{"code": "write_sent", "message": "a write was sent before it ended, and running it again may repeat that"}]);
    for (line, caveats) in lines[1..].iter_mut().zip([json!([]), wrote]) {
        *line = json!({"source": line["source"], "run": line["run"], "agent": "desk", "status": "failed", "error": failure, "caveats": caveats});
    }
    desk.write("out.jsonl", String::from_iter(lines.iter().map(|line| format!("{line}\n"))));
    desk.write(
        "out.jsonl.resume",
        format!("{}\n", desk.read("out.jsonl.resume").lines().next().unwrap()),
    );
    refunds.requests.lock().unwrap().clear();

    desk.run(batch);
    assert_eq!(endings(&desk), ["answered", "answered", "model_failed"]);
    desk.write("in/0000.eml", mail(7));
    desk.run(batch);
    refunds.assert_paid_once([1, 7]);
}

#[test]
fn a_run_that_another_process_is_resuming_is_not_started_twice() {
    let refunds = Refunds::open();
    let desk = refunds.desk(1, "").at_home();
    desk.edit("lazaret.toml", "'never'", "'always'");
    let batch = "desk in --record --out out.jsonl --retry-failed";
    desk.run(batch);
    let is_over = Arc::new(AtomicBool::new(false));
    let hang = is_over.clone();
    refunds.fail(move |step, _| {
        eventually("it may answer", || {
            (step != Step::Answer || hang.load(Ordering::SeqCst)).then_some(None)
        })
    });
    let run: Value = results(&desk).remove(0);
    let mut approving =
        desk.command(&format!("approve {}", id(&run))).stdout(Stdio::null()).spawn().unwrap();
    eventually("it has paid", || refunds.requests(Step::Answer).pop());
    desk.run(batch);
    assert_eq!(endings(&desk), ["suspended"]);
    is_over.store(true, Ordering::SeqCst);
    assert!(approving.wait().unwrap().success());
    desk.run(batch);
    assert_all_answered(&desk, 1);
    refunds.assert_paid_once([0]);
}
