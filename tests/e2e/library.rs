//! The `lazaret` crate, where it does more than the command shows.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lazaret::model::{Model, Reply};
use lazaret::{
    Agent, Code, Config, Count, Input, Job, Runtime, Schema, Size, Status, Task, Timeout,
};
use serde_json::json;
use tokio::sync::mpsc;

use crate::guests::wat;
use crate::support::{MAIL, repository, shared_home};

const SUMMARY: &str = r#"{"summary": "Done."}"#;

async fn summarizer(model: Model) -> Job {
    let config = Config::default()
        .home(shared_home())
        .model("default", model)
        .allow("model:default")
        .unwrap();
    Runtime::new(config)
        .unwrap()
        .prepare(Task::new(Agent::builtin("summarize").unwrap()))
        .await
        .unwrap()
}

#[tokio::test]
async fn jobs_bounds_the_inputs_in_progress_those_waiting_on_a_model_included() {
    let (called, mut calls) = mpsc::unbounded_channel();
    let job = summarizer(Model::scripted(move |_| {
        called.send(()).unwrap();
        Reply::text(SUMMARY).after(Duration::from_secs(50))
    }))
    .await;
    let taken = Arc::new(AtomicUsize::new(0));
    let counter = taken.clone();
    let endless = std::iter::repeat_with(move || {
        Input::document(&counter.fetch_add(1, Ordering::SeqCst).to_string(), MAIL)
    });

    let reports = job.run_all(endless, NonZeroUsize::new(3).unwrap());
    for _ in 0..3 {
        calls.recv().await.unwrap();
    }
    assert!(tokio::time::timeout(Duration::from_millis(300), calls.recv()).await.is_err());
    assert!(taken.load(Ordering::SeqCst) <= 4);

    // Dropping the batch cancels its runs, which hold the last references to the model.
    drop((reports, job));
    assert_eq!(tokio::time::timeout(Duration::from_secs(40), calls.recv()).await, Ok(None));
}

#[tokio::test]
async fn a_batch_does_not_run_far_ahead_of_a_caller_that_is_slow_to_take_its_results() {
    let runtime = Runtime::new(Config::default().home(shared_home())).unwrap();
    let job = runtime.prepare(Task::new(Agent::builtin("read").unwrap())).await.unwrap();
    let taken = Arc::new(AtomicUsize::new(0));
    let counter = taken.clone();
    let inputs = (0..40).map(move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        Input::document("a.txt", "word ".repeat(60_000))
    });
    let mut reports = job.run_all(inputs, NonZeroUsize::MIN);
    reports.next().await.unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(taken.load(Ordering::SeqCst) <= 10);
    for _ in 1..40 {
        assert!(reports.next().await.unwrap().outcome.is_ok());
    }
}

#[tokio::test]
async fn large_inputs_take_turns_and_small_ones_pass_them() {
    let (called, mut calls) = mpsc::unbounded_channel();
    let job = summarizer(Model::scripted(move |_| {
        called.send(()).unwrap();
        Reply::text(SUMMARY).after(Duration::from_secs(50))
    }))
    .await;
    // The text is short, since a mail's epilogue is not a part of it.
    let mut large =
        b"Subject: Hi\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nHi\n--b--\n".to_vec();
    large.resize(65 << 20, b'x');
    let inputs = [&large[..], MAIL.as_bytes(), &large].map(|bytes| Input::document("a.eml", bytes));
    let _reports = job.run_all(inputs, NonZeroUsize::new(3).unwrap());
    for _ in 0..2 {
        calls.recv().await.unwrap();
    }
    assert!(tokio::time::timeout(Duration::from_secs(3), calls.recv()).await.is_err());
}

#[tokio::test]
async fn small_inputs_are_read_ahead_by_their_count_and_large_ones_by_their_size() {
    for (padding, taken_at_rest) in [(0, 8), (600 << 10, 2)] {
        let (called, mut calls) = mpsc::unbounded_channel();
        let job = summarizer(Model::scripted(move |_| {
            called.send(()).unwrap();
            Reply::text(SUMMARY).after(Duration::from_secs(50))
        }))
        .await;
        let (took, mut taken) = mpsc::unbounded_channel();
        let endless = std::iter::repeat_with(move || {
            _ = took.send(());
            Input::document("a", format!("{MAIL}{}", " ".repeat(padding)))
        });
        let _reports =
            job.run_until_stopped(endless, NonZeroUsize::MIN, NonZeroUsize::new(8).unwrap());
        calls.recv().await.unwrap();
        for _ in 0..taken_at_rest {
            taken.recv().await.unwrap();
        }
        assert!(tokio::time::timeout(Duration::from_millis(300), taken.recv()).await.is_err());
    }
}

#[tokio::test]
async fn a_panic_in_the_host_fails_one_input() {
    let job = summarizer(Model::scripted(|prompt| {
        if prompt.last_turn() == "boom" { panic!("on purpose") } else { Reply::text(SUMMARY) }
    }))
    .await;
    assert_eq!(
        job.run(Input::document("a", "boom")).await.outcome.unwrap_err().code,
        Code::HostFailed
    );
    assert_eq!(job.run(Input::document("b", "fine")).await.status(), Status::Answered);
}

#[tokio::test]
async fn a_spinning_guest_shares_a_single_thread() {
    let mut config = Config::default().home(shared_home());
    (config.limits.fuel, config.limits.timeout) =
        (Count(u64::MAX), Timeout(Duration::from_secs(600)));
    let runtime = Runtime::new(config).unwrap();
    let task = |spins| {
        Task::new(Agent::from_bytes("spin", wat("spin", "")).unwrap())
            .input(json!(spins))
            .output_schema("true".parse::<Schema>().unwrap())
    };
    let (spinning, quick) =
        (runtime.prepare(task(true)).await.unwrap(), runtime.prepare(task(false)).await.unwrap());
    tokio::select! {
        biased;
        ended = spinning.run(Input::documents("", [])) => panic!("{ended:?}"),
        report = quick.run(Input::documents("", [])) => assert_eq!(report.status(), Status::Answered),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_mutated_sample_gets_exactly_one_result_and_never_panics_the_host() {
    let files = ["examples/inbox", "tests/samples"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(repository().join(folder)).unwrap());
    let mut paths: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut random = fastrand::Rng::with_seed(2);
    let samples =
        paths.iter().flat_map(|path| std::iter::repeat_n(std::fs::read(path).unwrap(), 40));
    let mutants: Vec<_> = samples.map(|sample| mutated(sample, &mut random)).collect();

    let runtime = Runtime::new(Config::default().home(shared_home())).unwrap();
    let job = runtime.prepare(Task::new(Agent::builtin("triage").unwrap())).await.unwrap();
    let inputs: Vec<_> = mutants
        .iter()
        .enumerate()
        .map(|(index, bytes)| Input::document(&index.to_string(), bytes.clone()))
        .collect();
    let mut reports = job.run_all(inputs, NonZeroUsize::new(4).unwrap());
    let mut answered = 0;
    for index in 0..mutants.len() {
        let report = reports.next().await.unwrap();
        assert_eq!(report.source, index.to_string());
        match report.outcome {
            Ok(_) => answered += 1,
            // A parser may crash on rubbish, which is what its sandbox is for.
            Err(failure) => assert!(
                matches!(
                    failure.code,
                    Code::Declared(_) | Code::Trap | Code::OutOfMemory | Code::LimitExceeded
                ),
                "{index}: {failure}"
            ),
        }
    }
    assert!((mutants.len() / 4..mutants.len()).contains(&answered));
    assert!(reports.next().await.is_none());
}

fn mutated(mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..5) {
        let start = random.usize(..=bytes.len());
        let span = start..bytes.len().min(start + random.usize(..40));
        let replacement = match random.u8(..6) {
            0 => Vec::new(),
            1 => bytes[span.clone()].repeat(3),
            _ => span.clone().map(|_| random.u8(..)).collect(),
        };
        bytes.splice(span, replacement);
    }
    bytes
}

#[tokio::test]
async fn a_prompt_above_the_models_size_is_not_sent() {
    let model = Model::scripted(|_| Reply::text(SUMMARY)).max_input_size(Size::kib(4));
    let job = summarizer(model).await;
    assert_eq!(job.run(Input::document("a", MAIL)).await.status(), Status::Answered);
    let long = job.run(Input::document("b", "word ".repeat(1_000))).await;
    assert_eq!((long.outcome.unwrap_err().code, long.spend.model_calls), (Code::LimitExceeded, 0));
}

#[tokio::test]
async fn a_program_can_require_signatures_and_say_what_counts_as_closed() {
    let schema: Schema = r#"{"type": "string", "pattern": "^[0-9]{5}$"}"#.parse().unwrap();
    let task =
        Task::new(Agent::from_bytes("tiny", wat("answer", "")).unwrap()).output_schema(schema);
    let usual = || Config::default().home(shared_home());
    let bits = |config| Runtime::new(config).unwrap().inspect(&task).unwrap().closed_bits;
    assert!(bits(usual()) > 16.0 && bits(usual().closed_up_to(16, 256)) < 1.0);

    let strict = Runtime::new(usual().require_signatures()).unwrap();
    let report = strict.prepare(task).await.unwrap().run(Input::documents("", [])).await;
    assert_eq!(report.outcome.unwrap_err().code, Code::UntrustedSigner);
}
