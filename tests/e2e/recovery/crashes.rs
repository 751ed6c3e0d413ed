//! A crash after every durable step of a command, and then every way of recovering, in each order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use lazaret::journal::RunState;
use lazaret::{Config, Runtime};
use serde_json::json;

use super::disk::crashing_after;
use super::refunds::{Refunds, Request, Step};
use super::{endings, id, settle};
use crate::resume::results;
use crate::support::Desk;
use crate::support::service::{Running, ending, eventually, path_of};

const RECORDED: &str = "run desk in --out out.jsonl --resume --record";
const UNRECORDED: &str = "run desk in --out out.jsonl --resume";

/// A batch of one mail.
struct Case {
    refunds: Refunds,
    desk: Desk,
    batch: &'static str,
    journal: Runtime,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Batch,
    Resume(String),
    Approve(String),
    Settle(String),
}

/// The batch's files, the journal, and what the shop has seen.
struct Snapshot(BTreeMap<PathBuf, Option<Vec<u8>>>, Vec<Request>);

impl Case {
    fn new(batch: &'static str, approval: &str) -> Self {
        let refunds = Refunds::open();
        let desk = refunds.desk(1, "").at_home();
        desk.run("thinker a.eml").output();
        desk.edit("lazaret.toml", "'never'", approval);
        let journal = Runtime::new(Config::default().home(desk.path("home"))).unwrap();
        Self { refunds, desk, batch, journal }
    }

    fn snapshot(&self) -> Snapshot {
        let names = [
            "out.jsonl",
            "out.jsonl.resume",
            "home/journal.sqlite",
            "home/journal.sqlite-wal",
            "home/journal.sqlite-shm",
        ];
        let files =
            names.map(|name| (self.desk.path(name), std::fs::read(self.desk.path(name)).ok()));
        Snapshot(files.into(), self.refunds.requests.lock().unwrap().clone())
    }

    fn restore(&self, Snapshot(files, requests): &Snapshot) {
        for (path, content) in files {
            _ = std::fs::remove_file(path);
            content.iter().for_each(|content| std::fs::write(path, content).unwrap());
        }
        self.refunds.requests.lock().unwrap().clone_from(requests);
    }

    /// What the journal offers an operator.
    fn offers(&self) -> Vec<Way> {
        let journal = self.journal.journal().unwrap();
        let mut ways = Vec::from_iter(
            journal.approvals().unwrap().iter().map(|it| Way::Approve(it.call.to_string())),
        );
        for run in journal.runs(&Default::default()).unwrap().iter().map(|it| it.run) {
            if journal.history(run).unwrap()["unconfirmed_writes"]
                .as_array()
                .is_some_and(|it| !it.is_empty())
            {
                ways.push(Way::Settle(run.to_string()));
            }
            if journal.state(run).unwrap() == RunState::Resumable {
                ways.push(Way::Resume(run.to_string()));
            }
        }
        ways
    }

    /// Tries each way that has something to do, until none has. Gives the endings that it came to.
    fn recover(&self, taken: &[Way], met: &mut BTreeSet<String>) {
        assert!(taken.len() < 12, "it never ends: {taken:?}");
        let mut ways = self.offers();
        ways.extend((taken.last() != Some(&Way::Batch)).then_some(Way::Batch));
        if ways.is_empty() {
            return self.check(taken, met);
        }
        let before = self.snapshot();
        for way in ways {
            self.restore(&before);
            match &way {
                Way::Batch => _ = self.desk.lazaret(self.batch),
                Way::Resume(run) => _ = self.desk.lazaret(&format!("resume {run}")),
                Way::Approve(call) => _ = self.desk.lazaret(&format!("approve {call}")),
                Way::Settle(run) => settle(&self.desk, &self.refunds, run),
            }
            met.insert(format!("{way:?}").split('(').next().unwrap().to_owned());
            self.recover(&[taken, &[way]].concat(), met);
        }
    }

    fn check(&self, taken: &[Way], met: &mut BTreeSet<String>) {
        let (endings, paid) = (endings(&self.desk), self.refunds.paid().get(&0).copied());
        // Without a record, a run that died around its write has no answer to give.
        let is_fine = match (&endings[..], paid) {
            ([only], Some(1)) if only == "answered" => true,
            ([only], Some(1)) if only == "cancelled" => self.batch == UNRECORDED,
            ([only], None | Some(1)) if only == "outcome_unknown" => self.batch == UNRECORDED,
            _ => false,
        };
        assert!(is_fine, "after {taken:?}: paid {paid:?}, {:?}", results(&self.desk));
        met.extend(endings);
    }

    /// Gives the ways that were taken and the endings that were met.
    fn crash_at_every_step(&self, command: &str) -> Vec<String> {
        let (start, mut met) = (self.snapshot(), BTreeSet::new());
        for step in 1.. {
            self.restore(&start);
            let status = crashing_after(&self.desk, step, command)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status();
            println!("step {step} of `{command}`");
            self.recover(&[], &mut met);
            if status.unwrap().code().is_some() {
                assert!(step > 4, "too few steps were seen");
                break;
            }
        }
        // The one durable step that is not on this disk: the shop has the write.
        self.restore(&start);
        let victim = Arc::new(OnceLock::<u32>::new());
        let theirs = victim.clone();
        self.refunds.fail(move |step, _| {
            let kill = || {
                std::process::Command::new("sh")
                    .args(["-c", &format!("kill -9 {}", theirs.wait())])
                    .status()
            };
            (step == Step::Refund).then(kill).and(None)
        });
        let mut process =
            self.desk.command(command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        victim.set(process.id()).unwrap();
        process.wait().unwrap();
        self.refunds.recover();
        self.recover(&[], &mut met);
        met.into_iter().collect()
    }
}

#[test]
fn a_recorded_batch() {
    let met = Case::new(RECORDED, "'never'").crash_at_every_step(RECORDED);
    assert_eq!(met, ["Batch", "Resume", "Settle", "answered"]);
}

#[test]
fn an_unrecorded_batch() {
    let met = Case::new(UNRECORDED, "'never'").crash_at_every_step(UNRECORDED);
    assert_eq!(met[..4], ["Batch", "Settle", "answered", "cancelled"]);
}

#[test]
fn a_batch_that_asks_for_approval() {
    let met = Case::new(RECORDED, "'always'").crash_at_every_step(RECORDED);
    assert_eq!(met, ["Approve", "Batch", "Resume", "answered"]);
}

#[test]
fn an_approval() {
    let case = Case::new(RECORDED, "'always'");
    case.desk.lazaret(RECORDED);
    let met = case.crash_at_every_step(&format!("approve {}", id(&results(&case.desk)[0])));
    assert_eq!(met, ["Approve", "Batch", "Resume", "Settle", "answered"]);
}

#[test]
fn a_resume_that_replaces_a_failure() {
    let case = Case::new(RECORDED, "'never'");
    case.refunds.fail(|_, _| Some(401));
    case.desk.lazaret(RECORDED);
    case.refunds.recover();
    assert_eq!(case.crash_at_every_step(RECORDED), ["Batch", "Resume", "Settle", "answered"]);
}

#[test]
fn a_service_that_takes_an_approval() {
    let case = Case::new(RECORDED, "'always'");
    let Case { desk, refunds, .. } = &case;
    desk.write(
        "lazaret.toml",
        desk.read("lazaret.toml")
            + "[tokens.a]\ntoken_env = 'A'\nagents = ['desk']\napproves = ['a']",
    );
    let serve = |mut command: std::process::Command| {
        let (service, client) = Running::serving(command.env("A", "a"));
        (service, client.bearing("a"))
    };
    let (service, client) = serve(desk.command("serve"));
    let run = client.post("/v1/agents/desk/runs?name=a.eml", super::refunds::mail(0)).json(200);
    let call = client.get("/v1/approvals").json(200)["approvals"][0]["call"].take();
    let (route, yes) =
        (format!("/v1/approvals/{}", call.as_str().unwrap()), json!({"approve": true}).to_string());
    drop(service);

    let (start, mut met) = (case.snapshot(), BTreeSet::new());
    for step in 1.. {
        case.restore(&start);
        let (mut service, client) = serve(crashing_after(desk, step, "serve"));
        let _unanswered = client.send(&route, &yes);
        let has_crashed = eventually("it crashed or ended the run", || {
            match service.process.try_wait().unwrap() {
                Some(_) => Some(true),
                None => service.log().contains("\"ended\"").then_some(false),
            }
        });
        drop(service);

        let (_service, client) = serve(desk.command("serve"));
        let state = || {
            Some(client.get(&path_of(&run)))
                .filter(|it| it.status == 200)
                .map(|it| ending(&it.json(200)))
        };
        let mut end = eventually("it had a result", state);
        met.insert(end.clone());
        if end == "outcome_unknown" {
            settle(desk, refunds, id(&run));
            end = eventually("a sweep had resumed it", || {
                state().filter(|it| it != "outcome_unknown")
            });
        }
        assert_eq!(end, "answered", "step {step}");
        refunds.assert_paid_once([0]);
        if !has_crashed {
            break;
        }
    }
    assert_eq!(Vec::from_iter(met), ["answered", "outcome_unknown"]);
}
