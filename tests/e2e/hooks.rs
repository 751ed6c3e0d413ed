//! A task's hooks, and the library's errors.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use lazaret::model::{Model, Reply};
use lazaret::tool::Effect;
use lazaret::{Agent, Config, Count, ErrorKind, Input, RunId, Runtime, Task, Usd};
use serde_json::json;

use crate::support::{Desk, MAIL, says};
use crate::trees::puppet::{agent, allow, calling, config, echo, ended, nothing, output};

fn mail() -> Input {
    Input::document("a.eml", MAIL)
}

#[tokio::test]
#[should_panic(expected = "from the hook")]
async fn a_panic_in_on_report_reaches_whoever_reads_the_batch() {
    let runtime = Runtime::new(config("", "")).unwrap();
    let task = runtime.task("triage").unwrap().on_report(|_| panic!("from the hook"));
    let job = runtime.prepare(task).await.unwrap();
    job.run_all([mail(), mail()], NonZeroUsize::MIN).next().await;
}

/// A hook that returns only once another task of this test's one thread has run.
fn needing_the_executor() -> impl Fn() -> std::io::Result<()> + Send + Sync {
    let executor = tokio::runtime::Handle::current();
    move || {
        let (done, ran) = mpsc::channel();
        executor.spawn(async move { done.send(()) });
        ran.recv_timeout(Duration::from_secs(20)).map_err(std::io::Error::other)
    }
}

#[tokio::test]
async fn before_write_may_block() {
    let (rights, (pay, calls)) = ("tool:pay effect:write", echo(Effect::Write));
    let runtime = Runtime::new(config(rights, &agent("boss", &allow(rights))).tool("pay", pay));
    let (runtime, wait) = (runtime.unwrap(), needing_the_executor());
    let task = runtime.task("boss").unwrap().input(calling("pay", json!({})));
    let job = runtime.prepare(task.before_write(move |_| wait())).await.unwrap();
    output(&job.run(nothing()).await);
    assert_eq!(calls.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn on_spend_may_block_and_has_the_last_total_before_the_result_is_given() {
    let model = Model::scripted(|_| Reply::text(r#"{"summary": "A refund."}"#));
    let config = config("", "").model("default", model.price(Usd(1_000_000), Usd(1_000_000)));
    let (runtime, totals) = (Runtime::new(config).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (seen, wait) = (totals.clone(), needing_the_executor());
    let task = (runtime.task("summarize").unwrap().total_cost(Usd(1_000_000)))
        .on_spend(move |total| wait().map(|()| seen.lock().unwrap().push(total.0)));
    let report = runtime.prepare(task).await.unwrap().run(mail()).await;
    output(&report);
    let [reserved, spent] = totals.lock().unwrap()[..] else { panic!("{totals:?}") };
    assert!(reserved > spent && spent == report.spend.cost_micros);
}

#[tokio::test]
async fn a_panic_in_on_spend_stops_that_call_and_no_later_one() {
    let model = Model::scripted(|_| Reply::text(r#"{"summary": "A refund."}"#));
    let config = config("", "").model("default", model.price(Usd(1_000_000), Usd(1_000_000)));
    let (runtime, first) = (Runtime::new(config).unwrap(), std::sync::Once::new());
    let task = runtime.task("summarize").unwrap().total_cost(Usd(1_000_000)).on_spend(move |_| {
        let is_first = !first.is_completed();
        first.call_once(|| ());
        if is_first { panic!("from the hook") } else { Ok(()) }
    });
    let job = runtime.prepare(task).await.unwrap();
    says(ended(&job.run(mail()).await, "host_failed"), "nothing was sent");
    output(&job.run(mail()).await);
}

#[tokio::test]
async fn errors_have_a_kind_and_name_no_flag() {
    let desk = Desk::new().with("lazaret.toml", "").with("lazaret.lock", "not a lock");
    let runtime = Runtime::new(config("", "").journal(desk.path("journal.sqlite"))).unwrap();
    let prepared = async |runtime: &Runtime, task: Task| runtime.prepare(task).await.unwrap_err();
    let triage = || Task::new(Agent::builtin("triage").unwrap());
    let locked = Runtime::new(Config::load(desk.path("lazaret.toml")).unwrap()).unwrap();
    let unjournalled = Runtime::new(Config::default().without_journal()).unwrap();
    for (error, kind) in [
        ("unknown = 1".parse::<Config>().unwrap_err(), ErrorKind::Config),
        (Config::load(desk.path("gone.toml")).unwrap_err(), ErrorKind::File),
        (Agent::load(desk.path("a.eml")).unwrap_err(), ErrorKind::Agent),
        (prepared(&runtime, triage().input(json!([1]))).await, ErrorKind::Input),
        (prepared(&runtime, runtime.task("extract").unwrap()).await, ErrorKind::Input),
        (prepared(&locked, triage()).await, ErrorKind::Lock),
        (unjournalled.journal().unwrap_err(), ErrorKind::Journal),
        (runtime.resume(RunId::fresh()).await.unwrap_err(), ErrorKind::Run),
    ] {
        assert!(error.kind() == kind && !error.to_string().contains(" --"), "{error:?}");
    }

    let mut starved = config("", "");
    starved.limits.fuel = Count(1_000);
    let report = Runtime::new(starved).unwrap().prepare(triage()).await.unwrap().run(mail()).await;
    says(ended(&report, "out_of_fuel"), "raise it with `Limits::fuel`");
}
