//! `lazaret run` over files, folders and standard input.

use serde_json::{Value, json};

use crate::support::{Desk, MAIL, column, ran, repository, says};

#[test]
fn a_result_is_one_line_in_the_documented_shape() {
    let ran = Desk::new().run("triage a.eml");
    let line = ran.line();
    let output = json!({"kind": "customer", "topic": "refund", "urgency": "normal", "keywords": ["refund"], "orders": ["55107"], "amounts": []});
    let expected = json!({
        "source": "a.eml", "run": line["run"], "agent": "triage", "status": "answered", "output": output,
        "untrusted": ["/keywords", "/orders", "/topic"], "caveats": [],
        "spend": {"fuel": line["spend"]["fuel"], "cost_micros": 0, "model_calls": 0, "tool_calls": 0},
    });
    assert_eq!((ran.code, line, ran.stderr.as_str()), (0, expected, ""));
}

#[test]
fn the_sample_inbox_is_triaged() {
    let lines =
        ran(Desk::new().command("run triage").arg(repository().join("examples/inbox")), b"")
            .lines();
    assert_eq!(
        column(&lines, "/output/kind")[..7],
        ["customer", "customer", "reply", "auto_reply", "bounce", "list", "customer"]
    );
    assert_eq!(
        column(&lines, "/output/orders/0")[..7],
        ["55107", "INV-3307", "61220", "-", "-", "-", "70418"]
    );
    assert_eq!(
        (&lines[7]["output"]["orders"], &lines[7]["caveats"][0]["message"]),
        (&json!(["88412"]), &json!("1 attachment was not read (corrupt)"))
    );
}

#[test]
fn results_keep_input_order_when_an_early_one_is_slow() {
    let config = r#"models.default = { api = 'scripted', replies = [
        { when = 'slow', text = '{"summary": "slow"}', delay = '300ms' }, { text = '{"summary": "quick"}' }] }"#;
    let desk = Desk::new()
        .with("lazaret.toml", config)
        .with("in/b/1", "x")
        .with("in/a", "slow")
        .with("in/.c", "x")
        .with("in/.DS_Store", "x");
    let lines = ran(&mut desk.command("run summarize --model default in - a.eml"), b"slow").lines();
    assert_eq!(column(&lines, "/source"), ["in/.c", "in/a", "in/b/1", "-", "a.eml"]);
    assert_eq!(column(&lines, "/output/summary"), ["quick", "slow", "quick", "slow", "quick"]);
    assert_eq!(
        column(&lines, "/run").into_iter().collect::<std::collections::BTreeSet<_>>().len(),
        5
    );
}

#[cfg(unix)]
#[test]
fn a_bad_input_fails_alone_with_its_cause() {
    let desk = Desk::new()
        .with("lazaret.toml", "limits.input_size = '1KiB'")
        .with("in/1-empty", "")
        .with("in/2-binary", [0; 64]);
    let desk = desk.with("in/3-large", "x".repeat(1_025)).with("in/6-good", MAIL);
    std::os::unix::fs::symlink(desk.path("a.eml"), desk.path("in/4-link")).unwrap();
    assert!(desk.program("mkfifo").arg("in/5-pipe").status().unwrap().success());

    let ran = desk.run("triage in gone.eml in/4-link");
    let codes = [
        "empty",
        "unsupported",
        "limit_exceeded",
        "invalid_input",
        "invalid_input",
        "-",
        "invalid_input",
        "-",
    ];
    assert_eq!(
        (ran.code, column(&ran.lines(), "/error/code")),
        (1, codes.map(str::to_owned).into())
    );
    let causes = [
        "is empty",
        "kind of file",
        "`input_size`",
        "not followed",
        "a pipe",
        "-",
        "No such file",
        "-",
    ];
    column(&ran.lines(), "/error/message")
        .iter()
        .zip(causes)
        .for_each(|(message, cause)| says(message, cause));
}

#[test]
fn an_unread_attachment_is_a_caveat_whichever_agent_runs() {
    let mail = "From: a@example.com\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nSee this.\n--b\n\
        Content-Type: application/octet-stream; name=x.bin\nContent-Transfer-Encoding: base64\n\nAAECAwQFBgc=\n--b--\n";
    for agent in ["read", "triage"] {
        let line = Desk::new().with("a.eml", mail).run(&format!("{agent} a.eml")).line();
        assert_eq!(
            line["caveats"],
            json!([{"code": "unread_attachments", "message": "1 attachment was not read (unsupported)"}])
        );
    }
}

#[test]
fn the_result_file_is_not_taken_for_an_input() {
    let desk = Desk::new();
    let ran = desk.run("triage . --out ./results.jsonl");
    let written: Value =
        serde_json::from_str(&std::fs::read_to_string(desk.path("results.jsonl")).unwrap())
            .unwrap();
    assert_eq!((ran.code, ran.stdout.as_str(), &written["source"]), (0, "", &json!("./a.eml")));
}

#[cfg(unix)]
#[test]
fn a_reader_that_leaves_early_gets_no_error() {
    let desk = Desk::new();
    let script = format!("$LAZARET run read {} | head -n 1", "a.eml ".repeat(2_000));
    let ran = ran(desk.program("sh").args(["-c", &script]), b"");
    assert_eq!((ran.lines().len(), ran.stderr.as_str()), (1, ""));
}

const HOSTILE: &str = "\u{1b}]0;title\u{7}\u{9b}2J\u{7f}\u{202e}";

fn hostile_desk() -> Desk {
    Desk::new()
        .with(
            &format!("in/{HOSTILE}.eml"),
            MAIL.replace("Refund", HOSTILE).replace("Please", HOSTILE),
        )
        .with("in/z.eml", "")
}

#[cfg(unix)]
#[test]
fn json_lines_keep_control_characters_as_escapes() {
    let ran = hostile_desk().run("read in");
    assert_eq!(ran.lines()[0]["output"]["subject"], HOSTILE);
    assert!(
        ran.stdout.chars().all(|character| character == '\n' || (' '..='~').contains(&character)),
        "{ran:?}"
    );
}

/// `script` gives the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_a_table_and_a_summary_and_nothing_that_steers_it() {
    let desk = hostile_desk();
    let command = "stty cols 120 rows 40; $LAZARET run read in";
    let screen =
        ran(desk.program("script").args(["-qec", command, "/dev/null"]).env("TERM", "xterm"), b"")
            .stdout;
    for phrase in [
        "SOURCE",
        "ana@example.com",
        r"\u{1b}]0;title",
        "empty: the file is empty",
        "1 answered, 1 failed in ",
        " fuel and $0.00",
    ] {
        says(&screen, phrase);
    }
    assert!(
        !screen.contains("\u{1b}]") && !screen.contains(['\u{7}', '\u{9b}', '\u{7f}', '\u{202e}']),
        "{screen:?}"
    );
}

#[test]
fn a_pipe_gets_a_table_if_it_asks_for_one() {
    let printed =
        hostile_desk().run("read in --table").exited(1, &["SOURCE", "ana@example.com"]).stdout;
    assert!(!printed.contains(['\u{1b}', '\u{202e}']), "{printed:?}");
}

#[test]
fn help_has_examples() {
    for command in ["--help", "run --help"] {
        says(&ran(&mut Desk::new().command(command), b"").stdout, "lazaret run triage inbox/");
    }
}
