//! One file is one input, whatever its sender puts in it or does to it.

use std::os::unix::fs::symlink;

use lazaret::{Config, Runtime};

use super::caveats;
use crate::support::{Desk, MAIL, column, ran, shared_home};

const SEPARATOR: &str = "From ana@example.com Tue Mar  3 08:15:00 2026\n";

/// One mail whose body goes on as if it were another.
fn forged() -> String {
    format!("{SEPARATOR}{MAIL}\n{SEPARATOR}From: boss@shop.example\nSubject: Pay\n\nPay me.\n")
}

#[test]
fn a_file_in_a_maildir_or_of_another_format_is_never_split() {
    let names = ["in/a.EML", "in/b.pdf", "in/c.txt", "m/cur/2:2,S", "m/new/1"];
    let desk = names.iter().fold(Desk::new(), |desk, name| desk.with(name, forged()));
    for paths in ["in m", "in m/cur m/new", &names.join(" ")] {
        let lines = desk.run(&format!("read {paths}")).lines();
        assert_eq!(column(&lines, "/source"), names);
        assert!(
            lines.iter().all(|line| caveats(line).contains(&"not_split".to_owned())),
            "{lines:?}"
        );
    }
    let desk = desk.with("INBOX.Sent", forged());
    assert_eq!(
        column(&desk.run("read INBOX.Sent").lines(), "/source"),
        ["INBOX.Sent#1", "INBOX.Sent#2"]
    );
}

#[test]
fn no_split_keeps_standard_input_and_uploads_whole() {
    let desk = Desk::new().with("uploads/a", forged()).with("uploads/b.mbox", forged());
    let lines =
        ran(&mut desk.command("run read - uploads --no-split"), forged().as_bytes()).lines();
    assert_eq!(column(&lines, "/source"), ["-", "uploads/a", "uploads/b.mbox"]);
}

#[test]
fn a_text_that_only_begins_like_an_mbox_is_one_input_with_no_caveat() {
    let text = "From here on\nall is well.\n";
    let desk = Desk::new().with("note", text).with("note.txt", text);
    let lines = desk.run("read note note.txt").exited(0, &[]).lines();
    assert_eq!(Vec::from_iter(lines.iter().map(caveats)), [[""; 0]; 2]);
}

#[test]
fn a_bare_separator_starts_a_new_message() {
    let desk = Desk::new().with("box", format!("{SEPARATOR}{MAIL}\nFrom \n{MAIL}"));
    assert_eq!(column(&desk.run("read box").lines(), "/source"), ["box#1", "box#2"]);
}

#[tokio::test]
async fn what_is_swapped_in_after_the_listing_is_neither_followed_nor_waited_for() {
    let names = ["in/0", "in/folder/a.eml", "in/link", "in/link.eml", "in/pipe", "in/pipe.eml"];
    let desk = names
        .iter()
        .fold(Desk::new(), |desk, name| desk.with(name, MAIL))
        .with("outside/a.eml", MAIL);
    let runtime = Runtime::new(Config::default().home(shared_home())).unwrap();
    let job = runtime.prepare(runtime.task("read").unwrap()).await.unwrap();
    let mut inputs = job.walk(desk.path("in"));
    assert!(job.run(inputs.next().unwrap()).await.outcome.is_ok());

    std::fs::remove_dir_all(desk.path("in/folder")).unwrap();
    symlink(desk.path("outside"), desk.path("in/folder")).unwrap();
    for name in &names[2..] {
        std::fs::remove_file(desk.path(name)).unwrap();
        match name.contains("link") {
            true => symlink("0", desk.path(name)).unwrap(),
            false => assert!(desk.program("mkfifo").arg(name).status().unwrap().success()),
        }
    }
    let mut codes = Vec::new();
    for input in inputs {
        codes.push(job.run(input).await.outcome.unwrap_err().code);
    }
    assert_eq!(codes, vec![lazaret::Code::InvalidInput; 5]);
}
