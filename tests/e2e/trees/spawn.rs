//! Required children that the embedding program starts.

use std::sync::{Arc, OnceLock};

use lazaret::tool::{Effect, Tool};
use lazaret::{Code, Runtime, Status};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::says;

#[tokio::test]
async fn a_parent_waits_for_a_child_that_it_never_joins() {
    let report = lead(with_worker(""), async |run| {
        run.spawn(worker(json!({"say": 1})))?;
        Ok(json!("done"))
    })
    .await;
    assert_eq!((output(&report), endings(&report.children)), (&json!("done"), vec!["answered"]));
}

#[tokio::test]
async fn a_parent_cannot_overlook_a_failure() {
    let report = lead(with_worker(""), async |run| {
        _ = run.spawn(worker(refuse()).name("second opinion"))?.join().await;
        Ok(json!("all is well"))
    })
    .await;
    says(ended(&report, "child_failed"), "`second opinion` gave no answer: model_failed");
}

#[tokio::test]
async fn a_childs_input_is_held_to_its_schema() {
    let table = agent("worker", "").replace("input_schema = {}", "input_schema.type = 'object'");
    let report = lead(config("agent:delegate agent:worker", &table), async |run| {
        run.spawn(worker(json!(5))).map(|_| Value::Null)
    })
    .await;
    assert_eq!((endings(&report.children), report.spend.model_calls), (vec!["invalid_input"], 0));
}

#[tokio::test]
async fn a_finished_parent_or_another_runtimes_is_a_conflict() {
    let [ours, theirs] = [(); 2].map(|()| Runtime::new(with_worker("")).unwrap());
    let mut kept = None;
    let supervised = ours.supervise("lead", nothing(), |run| async {
        assert_eq!(theirs.parent(run.id()).unwrap_err().code, Code::Conflict);
        assert_eq!(ours.parent(run.id())?.id(), run.id());
        kept = Some(run);
        Ok(Value::Null)
    });
    assert_eq!(supervised.await.unwrap().status(), Status::Answered);

    let finished = kept.unwrap();
    assert_eq!(finished.spawn(worker(json!({}))).unwrap_err().code, Code::Conflict);
    assert_eq!(ours.parent(finished.id()).unwrap_err().code, Code::Conflict);
    assert_eq!(finished.inspect().children, []);
}

#[tokio::test]
async fn a_tool_can_give_its_caller_a_child() {
    let shared = Arc::new(OnceLock::<Runtime>::new());
    let runtime = Arc::downgrade(&shared);
    let hire = Tool::function(Effect::Read, "{}".parse().unwrap(), move |call| {
        let caller = runtime.upgrade().unwrap().get().unwrap().parent(call.run).unwrap();
        async move { Ok(json!(caller.spawn(worker(refuse())).is_ok())) }
    });
    let rights = "agent:delegate agent:worker tool:hire effect:read";
    let config = config(rights, &(agent("boss", &allow(rights)) + &agent("worker", "")));
    let runtime = shared.get_or_init(|| Runtime::new(config.tool("hire", hire)).unwrap());

    let task = runtime.task("boss").unwrap().input(calling("hire", json!({})));
    let report = runtime.prepare(task).await.unwrap().run(nothing()).await;
    says(ended(&report, "child_failed"), "`worker`");
}

#[tokio::test]
async fn dropping_a_run_cancels_its_tree() {
    let runtime = Runtime::new(with_worker("")).unwrap();
    let (send, receive) = tokio::sync::oneshot::channel();
    let supervised = runtime.supervise("lead", nothing(), |run| async move {
        send.send(run.spawn(worker(hang()))?).unwrap();
        Ok(Value::Null)
    });
    let child = tokio::select! {
        report = supervised => panic!("{report:?}"),
        child = receive => child.unwrap(),
    };
    assert_eq!(child.join().await.unwrap_err().code, Code::Cancelled);
}
