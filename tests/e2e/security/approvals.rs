//! Asking a person.

use std::time::Duration;

use lazaret::Question;
use lazaret::tool::{Approval, Bound};

use super::*;
use crate::support::{Desk, says};

type Questions = Arc<Mutex<Vec<Question>>>;

/// `pay` always needs approval, and gets it after `delay` if its `note` is not "no".
fn asking(tables: &str, delay: Duration) -> (Config, Questions, Calls) {
    let ((config, _), (pay, paid)) = (office("tool:pay", "", tables), echo(Effect::Write));
    let pay = pay
        .approval(Approval::Always)
        .sealed_argument("note")
        .bound("account", Bound::between(0.0, 9.0).total(9.0));
    let questions = Questions::default();
    let asked = questions.clone();
    let config = config.tool("pay", pay).on_approval(move |question| {
        asked.lock().unwrap().push(question.clone());
        async move {
            tokio::time::sleep(delay).await;
            question.arguments["note"] != "no"
        }
    });
    (config, questions, paid)
}

fn pay(account: u32, note: impl Into<Value>) -> Value {
    json!(["pay", {"account": account, "note": note.into()}])
}

#[tokio::test]
async fn a_yes_is_for_one_call_with_exactly_its_arguments() {
    let (config, questions, paid) = asking("", Duration::ZERO);
    let report = boss(
        config,
        &[ask_clerk(), pay(1, "@/0/note"), pay(1, "@/0/note"), pay(7, "no"), pay(7, "")],
    )
    .await;
    assert_eq!(refusals(output(&report)), ["-", "-", "-", "permission_denied", "-"]);
    let questions = questions.lock().unwrap();
    let approved = [0, 1, 3].map(|index| questions[index].arguments.clone());
    assert_eq!((questions.len(), made(&paid)), (4, approved.to_vec()));
    let Question { run, agent, tool, arguments, source, .. } = &questions[0];
    assert_eq!(
        (*run, [agent, tool, source]),
        (report.run, [&"boss".into(), &"pay".into(), &"ana.eml".into()])
    );
    assert_eq!(arguments["note"], WORDS);
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_that_another_check_refuses() {
    let (config, questions, paid) = asking("", Duration::ZERO);
    let report = boss(config, &[pay(1, 5), pay(10, ""), json!(["other", {}])]).await;
    assert_eq!(refusals(output(&report)), ["invalid_input", "permission_denied", "unknown_tool"]);
    assert!(questions.lock().unwrap().is_empty() && made(&paid).is_empty());
}

#[tokio::test]
async fn a_question_expires_and_three_refusals_end_the_asking() {
    let (config, questions, paid) = asking("[security]\napproval_timeout = '10ms'", FOR_EVER);
    let report = boss(config, &vec![pay(1, ""); 5]).await;
    assert_eq!((questions.lock().unwrap().len(), made(&paid).len()), (3, 0));
    says(&caveats(&report)[0], "nobody answered in 10ms");
    says(&caveats(&report)[1], "no more are asked for");
}

#[tokio::test]
async fn a_program_can_say_when_a_question_expires() {
    let (config, _, paid) = asking("", FOR_EVER);
    let report =
        boss(config.approvals_expire_after(Duration::from_millis(20)), &[pay(1, "")]).await;
    says(&caveats(&report)[0], "nobody answered in 20ms");
    assert!(made(&paid).is_empty());
}

#[tokio::test]
async fn the_clock_stops_while_a_person_decides() {
    let (config, _, paid) = asking("[limits]\ntimeout = '5s'", Duration::from_secs(6));
    assert_eq!(refusals(output(&boss(config, &[pay(1, "")]).await)), ["-"]);
    assert_eq!(made(&paid).len(), 1);
}

#[tokio::test]
async fn a_handler_that_panics_approves_nothing() {
    let (config, _, paid) = asking("", Duration::ZERO);
    let report = boss(config.on_approval(|_| async { panic!("on purpose") }), &[pay(1, "")]).await;
    assert_eq!(
        (refusals(output(&report)), made(&paid).len()),
        (vec!["permission_denied".to_owned()], 0)
    );
}

#[tokio::test]
async fn a_background_child_asks_nobody() {
    let payer = agent("payer", &allow("tool:pay effect:write"));
    let (config, questions, _) = asking(&format!("background = 'auto'\n{payer}"), Duration::ZERO);
    let child = lazaret::children::Child::new("payer").input(json!({"turns": [[pay(1, "")]]}));
    let config = config.allow("agent:payer").unwrap();
    let report =
        lead(config, async |lead| Ok(lead.background(child)?.join().await?.into_output())).await;
    assert_eq!(
        (refusals(output(&report)), questions.lock().unwrap().len()),
        (vec!["permission_denied".to_owned()], 0)
    );
}

#[tokio::test]
async fn a_tainted_write_to_a_folder_is_asked_about_too() {
    let (desk, rights) = (Desk::new().with("notes/old", ""), "files:notes:write effect:write");
    let tables = format!(
        "[files.notes]\npath = {:?}\n{}",
        desk.path("notes"),
        agent("boss", &allow(rights))
    );
    let config = config(rights, &tables).on_approval(|question| async move {
        question.tool == "files:notes:write"
            && question.tainted_by.is_some()
            && question.arguments == json!({"path": "yes", "text": "a"})
    });
    boss(
        config,
        &["yes", "no"]
            .map(|path| json!(["write_file", {"folder": "notes", "path": path, "text": "a"}])),
    )
    .await;
    assert_eq!(["notes/yes", "notes/no"].map(|path| desk.path(path).exists()), [true, false]);
}
