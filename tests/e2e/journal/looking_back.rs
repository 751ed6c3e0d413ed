//! `lazaret runs` and `lazaret show`.

use std::os::unix::fs::PermissionsExt;

use lazaret::{Agent, Runtime, Task};
use serde_json::json;

use super::{Office, Shop, id, paying};
use crate::support::{Desk, column, says};
use crate::trees::puppet::{config, hang, nothing};

#[test]
fn runs_are_filtered_and_added_up() {
    let office = Office::new(Desk::new().with("empty.txt", ""));
    says(&office.ask("runs").stdout, "0 runs");
    let lines = [
        office.ask("run triage a.eml empty.txt --jobs 1").lines(),
        office.ask("run read a.eml").lines(),
    ]
    .concat();
    let listed = |filter| column(&office.runs(filter), "/run");
    let ids = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|index| id(&lines[*index])));
    assert_eq!(listed(""), ids(&[2, 1, 0]));
    assert_eq!(listed("--agent triage"), ids(&[1, 0]));
    assert_eq!(listed("--agent triage --status answered --since 1h"), ids(&[0]));
    assert_eq!(listed("--since 2020-01-01 --limit 1"), ids(&[2]));
    assert!(listed("--until 1h").is_empty() && listed("--agent '").is_empty());

    let fuel: u64 = lines.iter().map(|line| line["spend"]["fuel"].as_u64().unwrap()).sum();
    assert_eq!(office.ask("runs --json").line()["spend"]["fuel"], fuel);
    says(&office.ask("runs --limit 2").stdout, "There are more");
    says(&office.ask("runs").stdout, "failed, empty");
    office.ask("runs --status done").refused(&["answered"]);
    office.ask("runs --since yesterday").refused(&["an age"]);
}

#[test]
fn show_draws_the_tree_and_a_recorded_runs_transcripts() {
    let shop = Shop::open();
    let mut script = paying();
    script["turns"][0][0][1]["say"]["note"] = json!("\u{1b}[2J\n└─ forged\u{202e}");
    let office = Office::of(&shop, "", &script);
    let (line, audited) =
        (office.record().line(), office.ask("run desk a.eml --input @script.json").line());

    let shown = office.show(&line["children"][0]);
    assert_eq!(
        (&shown["result"], &shown["source"], &shown["content"]),
        (&line, &json!("a.eml"), &json!("recorded"))
    );
    let clerk = &shown["children"][0];
    assert_eq!((&clerk["spend"], &clerk["way"]), (&line["children"][0]["spend"], &json!("tool")));
    says(&clerk["transcript"].to_string(), "Please refund order 55107.");
    let drawn = office.ask(&format!("show {}", id(&line))).stdout;
    for phrase in [
        "desk on a.eml, 20",
        "├─ clerk, tool: answered (",
        "called tool:pay: done",
        "model calls pay",
    ] {
        says(&drawn, phrase);
    }
    assert!(!drawn.contains(['\u{1b}', '\u{202e}']) && !drawn.contains("\n└─ forged"), "{drawn}");

    let shown = office.show(&audited);
    assert_eq!(
        (&shown["content"], &shown["children"][0]["transcript"]),
        (&json!("none"), &json!([]))
    );
}

#[test]
fn a_runs_page_is_private_even_if_its_file_was_not() {
    let office = Office::new(Desk::new().with("run.html", ""));
    let page = office.0.path("run.html");
    std::fs::set_permissions(&page, PermissionsExt::from_mode(0o644)).unwrap();
    let line = office.ask("run triage a.eml --record").line();
    office.ask(&format!("show {} --html run.html", id(&line))).exited(0, &[]);
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_unknown_or_unrecorded_run_gets_a_plain_answer() {
    let office = Office::new(Desk::new());
    let line = office.ask("run triage a.eml").line();
    for command in ["show", "replay", "resume", "erase"] {
        office
            .ask(&format!("{command} 01900000-0000-7000-8000-000000000000"))
            .refused(&["the journal has no run"]);
        office.ask(&format!("{command} yesterday")).refused(&["a run's id is a UUID"]);
    }
    for command in ["replay", "resume"] {
        office.ask(&format!("{command} {}", id(&line))).refused(&["was not recorded", "--record"]);
    }
}

#[tokio::test]
async fn a_library_chooses_the_place_and_a_dropped_run_is_audited_as_cancelled() {
    let desk = Desk::new();
    let agents = config("", &crate::trees::puppet::agent("boss", ""));
    let runtime = Runtime::new(agents.clone().journal(desk.path("own/audit.db"))).unwrap();
    let job = runtime.prepare(runtime.task("boss").unwrap().input(hang())).await.unwrap();
    let (started, has_started) = tokio::sync::oneshot::channel();
    tokio::select! {
        _ = job.run_with(nothing(), |_| _ = started.send(())) => panic!("it hangs"),
        _ = has_started => {}
    }
    assert_eq!(
        runtime.journal().unwrap().runs(&Default::default()).unwrap()[0].status,
        "cancelled"
    );
    assert!(desk.path("own/audit.db").exists());

    let runtime = Runtime::new(agents.without_journal()).unwrap();
    let refusal =
        runtime.prepare(Task::new(Agent::builtin("read").unwrap()).record()).await.unwrap_err();
    says(&refusal.to_string(), "keeps none");
}
