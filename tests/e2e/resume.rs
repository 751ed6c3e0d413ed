//! `--out`, `--resume` and CSV.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::mock::{Act, COST, Provider};
use crate::models::GOOD;
use crate::support::{Desk, MAIL, column, says};

const BATCH: &str = "extract in --schema order.json --out out.jsonl";

fn with_inbox(desk: Desk, count: usize) -> Desk {
    (0..count).fold(desk, |desk, number| desk.with(&format!("in/{number}"), MAIL))
}

pub fn results(desk: &Desk) -> Vec<Value> {
    fs::read_to_string(desk.path("out.jsonl"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Starts a batch of six in which one call hangs, and waits until the other five are done.
fn stuck_batch(flags: &str) -> (Provider, Desk, Child) {
    let provider = Provider::start("openai-chat", &[GOOD, Act::Hang, GOOD]);
    let desk = with_inbox(provider.desk(), 6);
    let batch = desk
        .command(&format!("run {BATCH} --jobs 2 --timeout 10m {flags}"))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let kept = || {
        fs::read_to_string(desk.path("out.jsonl.resume"))
            .unwrap_or_default()
            .matches("\"result\"")
            .count()
    };
    assert!((0..6_000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        kept() == 5
    }));
    (provider, desk, batch)
}

#[test]
fn after_a_kill_each_input_appears_once_and_only_the_call_in_flight_is_repeated() {
    let (provider, desk, mut batch) = stuck_batch("");
    desk.run(&format!("{BATCH} --resume")).refused(&["another run is writing to it"]);
    batch.kill().unwrap();
    batch.wait().unwrap();
    assert!(results(&desk).len() <= 1);

    assert_eq!(desk.run(&format!("{BATCH} --resume")).code, 0);
    assert_eq!(
        column(&results(&desk), "/source"),
        ["in/0", "in/1", "in/2", "in/3", "in/4", "in/5"]
    );
    assert_eq!(provider.seen().len(), 7);
    assert!(!desk.read("out.jsonl.resume").contains("\"result\""));
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_cleanly_and_the_total_holds_across_the_resume() {
    let (provider, desk, batch) = stuck_batch("--total-cost 1");
    assert!(
        desk.program("sh")
            .args(["-c", &format!("kill -INT {}", batch.id())])
            .status()
            .unwrap()
            .success()
    );
    let stopped = batch.wait_with_output().unwrap();
    assert_eq!(stopped.status.code(), Some(130));
    says(&String::from_utf8(stopped.stderr).unwrap(), "Interrupted. Add --resume to go on.");

    // The call that hung may have been billed, so this is one micro-dollar short of repeating it.
    let total = lazaret::Usd(5 * COST + 2 * provider.worst_case() - 1);
    assert_eq!(desk.run(&format!("{BATCH} --resume --total-cost {total}")).code, 1);
    let mut codes = column(&results(&desk), "/error/code");
    codes.sort();
    assert_eq!(
        (codes, provider.seen().len()),
        (["-", "-", "-", "-", "-", "budget_exceeded"].map(String::from).into(), 6)
    );
}

#[test]
fn a_file_that_was_cut_anywhere_is_completed() {
    let mbox = format!("From a Tue Mar  3 08:15:00 2026\n{MAIL}\"quoted\"\nlines\n\n").repeat(2);
    let desk =
        with_inbox(Desk::new(), 2).with("in/box", mbox).with("in/empty", "").with("-odd", MAIL);
    let mut random = fastrand::Rng::with_seed(8);
    for name in ["out.jsonl", "out.csv"] {
        let run = || desk.run(&format!("read --out {name} --resume -- in in/0 -odd")).code;
        // Run ids differ, and nothing else may.
        let content = || {
            fs::read_to_string(desk.path(name))
                .unwrap()
                .replace(|character: char| character.is_ascii_hexdigit(), "")
        };
        assert_eq!(run(), 1);
        let (whole, length) = (content(), fs::metadata(desk.path(name)).unwrap().len());
        for cut in
            [0, 2, length - 1, length].into_iter().chain((0..8).map(|_| random.u64(..length)))
        {
            fs::File::options().write(true).open(desk.path(name)).unwrap().set_len(cut).unwrap();
            assert_eq!((run(), content()), (1, whole.clone()), "{name} cut at {cut}");
        }
    }
}

#[test]
fn a_resume_takes_only_what_is_new() {
    let desk = Desk::new().with("m/new/1", MAIL).with("m/cur/0:2,S", MAIL);
    desk.run("triage m --out out.jsonl");
    fs::rename(desk.path("m/new/1"), desk.path("m/cur/1:2,S")).unwrap();
    let desk = desk.with("m/new/2", MAIL);
    assert_eq!(desk.run("triage ./m/ --out out.jsonl --resume").code, 0);
    assert_eq!(column(&results(&desk), "/source"), ["m/cur/0:2,S", "m/new/1", "./m/new/2"]);
}

#[test]
fn another_task_cannot_go_on_with_the_file() {
    let desk = Desk::new().with("any.json", "true").with("foreign.jsonl", "{}\n");
    desk.run("triage a.eml --out out.jsonl");
    let before = results(&desk);
    for task in ["read", "triage --schema any.json", r#"triage --input {"calm":[]}"#] {
        desk.run(&format!("{task} a.eml --out out.jsonl --resume"))
            .refused(&["another agent, schema or input"]);
    }
    desk.run("triage a.eml --out foreign.jsonl --resume").refused(&["no telling what made it"]);
    assert_eq!(results(&desk), before);

    let desk = desk.with("out.jsonl", format!("rubbish\n{}\n", before[0]));
    desk.run("triage a.eml --out out.jsonl --resume").refused(&["result 1 is damaged"]);
}

#[test]
fn a_table_has_a_column_for_each_field_and_no_formula() {
    let answer = json!({"note": "=HYPERLINK(\"x\");+1", "sum": -5, "tags": ["@a", "b"], "status": "Größe", "more": {"x": 1}});
    let schema = json!({"type": "object", "properties": {"note": {}, "status": {}, "sum": {}, "tags": {}}, "required": ["sum"]});
    let config =
        format!("models.default = {{ api = 'scripted', replies = [{{ text = '{answer}' }}] }}");
    let desk = Desk::new()
        .with("lazaret.toml", config)
        .with("s.json", schema.to_string())
        .with("=a", MAIL)
        .with("b", "");
    desk.run("extract =a b --model default --schema s.json --out out.CSV");

    let table = fs::read_to_string(desk.path("out.CSV")).unwrap();
    let [heading, first, second] = table.split_terminator("\r\n").collect::<Vec<_>>()[..] else {
        panic!("{table}")
    };
    assert_eq!(
        heading,
        "\u{feff}source,status,sum,note,output.status,tags,output,error_code,error_message,caveats,agent,run,fuel,cost_usd"
    );
    assert!(first.starts_with(r#"'=a,answered,-5,"'=HYPERLINK(""x"");'+1",Größe,"'@a, b","{""more"":{""x"":1}}",,,,extract,"#), "{first}");
    assert!(second.starts_with("b,failed,,,,,,empty,"), "{second}");
}

#[test]
fn an_mbox_may_grow_between_runs_and_may_not_change_otherwise() {
    let mbox = |numbers: &[u32]| {
        numbers
            .iter()
            .map(|number| format!("From a Tue Mar  3 08:15:00 2026\n{MAIL}{number}\n\n"))
            .collect::<String>()
    };
    let desk = Desk::new().with("in/box", mbox(&[1]));
    desk.run("read in --out out.jsonl");
    let desk = desk.with("in/box", mbox(&[1, 2, 3]));
    assert_eq!(desk.run("read in/../in --out out.jsonl --resume").code, 0);
    assert_eq!(column(&results(&desk), "/source"), ["in/box", "in/../in/box#2", "in/../in/box#3"]);
    desk.with("in/box", mbox(&[2, 3, 4]))
        .run("read in --out out.jsonl --resume")
        .refused(&["box: it has changed"]);
}

#[test]
fn a_batch_that_ran_out_of_money_goes_on_with_more() {
    for name in ["out.jsonl", "out.csv"] {
        let provider = Provider::start("openai-chat", &[GOOD]);
        let desk = with_inbox(provider.desk(), 4).with("in/5", "");
        desk.run("extract a.eml --schema order.json").output();
        let run = |calls_before_the_last: u64| {
            let total = lazaret::Usd(calls_before_the_last * COST + provider.worst_case());
            desk.run(&format!(
                "extract in --schema order.json --out {name} --resume --total-cost {total}"
            ));
            let results = fs::read_to_string(desk.path(name)).unwrap();
            ["answered", "halted", "failed"].map(|status| results.matches(status).count())
        };
        let neighbours = [format!("{name}.new"), format!("{name}.resume.new")];
        neighbours.iter().for_each(|file| desk.write(file, "mine"));
        assert_eq!([run(0), run(0), run(3)], [[1, 3, 1], [1, 3, 1], [4, 0, 1]], "{name}");
        assert_eq!(neighbours.map(|file| desk.read(&file)), ["mine"; 2]);
        assert_eq!(provider.seen().len(), 1 + 4);
    }
}

/// Later versions must go on from these very bytes.
#[test]
fn a_batch_of_format_one_is_resumed() {
    let line = |source: &str| json!({"source": source, "run": source, "agent": "triage", "status": "answered", "output": {}});
    let head =
        r#"{"format":1,"task":"af136b90248010fa7d87199b06a361c531008c54ad2d1fb5baa3e47708daeefe"}"#;
    let journal = format!(
        "{head}\n{}\n{}\n{{\"spent_mi",
        json!({"spent_micros": 7}),
        json!({"result": line("in/1")})
    );
    let desk = with_inbox(Desk::new(), 3)
        .with("out.jsonl", format!("{}\n{{\"sour", line("in/0")))
        .with("out.jsonl.resume", journal);
    assert_eq!(desk.run("triage in --out out.jsonl --resume").code, 0);
    assert_eq!(
        (&results(&desk)[..2], results(&desk).len()),
        (&[line("in/0"), line("in/1")][..], 3)
    );
    says(&fs::read_to_string(desk.path("out.jsonl.resume")).unwrap(), r#""spent_micros":7"#);
}

#[test]
fn a_tree_whose_branches_or_children_changed_is_another_task() {
    let config = "scope.allow = ['model:default', 'agent:delegate', 'agent:analyst']
        models.default = { api = 'scripted', replies = [{ text = '1' }] }
        agents.compare.branches = [{ agent = 'analyst', name = 'acme' }]
        agents.analyst = { instructions = 'Count.', output_schema = {} }";
    let (desk, batch) =
        (Desk::new().with("lazaret.toml", config), "compare a.eml --out out.jsonl --resume");
    assert_eq!([desk.run(batch).code, desk.run(batch).code], [0, 0]);
    for (old, new) in [("acme", "globex"), ("Count.", "Guess.")] {
        std::fs::write(desk.path("lazaret.toml"), config.replace(old, new)).unwrap();
        desk.run(batch).refused(&["out.jsonl"]);
    }
}
