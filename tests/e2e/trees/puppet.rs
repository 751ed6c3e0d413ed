//! Prompt agents whose model does what their input says.
//!
//! An input has `turns`, each a list of `[tool, arguments]` to call, and then `say`, `hang` or
//! `refuse`. With none of those the answer is all that the model saw. In arguments and in `say`, a
//! string such as `@/0/note` stands for that place in the results so far, and so does `{@/0/note}` in other text.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lazaret::children::{Child, Record, RunHandle};
use lazaret::model::{Model, Prompt, Reply};
use lazaret::tool::{Effect, Tool};
use lazaret::{Config, Failure, Input, Report, Runtime, StatedLimits};
use serde_json::{Value, json};

use crate::support::shared_home;

const CALLING: &str = "(calling)";
pub const FOR_EVER: Duration = Duration::from_secs(86_400);

pub fn model() -> Model {
    Model::scripted(play).max_output_tokens(100_000)
}

pub fn play(prompt: &Prompt) -> Reply {
    let opening = prompt.turns().next().unwrap();
    let script = opening.lines().next().unwrap().strip_prefix("Input: ").unwrap_or("{}");
    let script: Value = serde_json::from_str(script).unwrap();
    // A verifier is steered by the output that it judges.
    let script = script.pointer("/output/judge").unwrap_or(&script);
    let played = prompt.turns().filter(|turn| *turn == CALLING).count();
    let results = prompt.turns().skip(1).filter_map(|turn| serde_json::from_str(turn).ok());
    let results: Value = results.collect::<Vec<Value>>().into();
    if let Some(calls) = script["turns"][played].as_array() {
        return calls.iter().fold(Reply::text(CALLING), |reply, call| {
            let arguments = call[1]
                .as_str()
                .map_or_else(|| filled(&call[1], &results).to_string(), str::to_owned);
            reply.tool_call(call[0].as_str().unwrap(), &arguments)
        });
    }
    if script["hang"] == true {
        return Reply::refusal().after(FOR_EVER);
    }
    if script["refuse"] == true {
        return Reply::refusal();
    }
    let seen = json!({
        "instructions": prompt.instructions(),
        "opening": opening,
        "tools": Vec::from_iter(prompt.tools()),
        "results": results,
    });
    Reply::text(script.get("say").map_or(seen, |say| filled(say, &results)).to_string())
}

pub fn filled(value: &Value, results: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with('@') => {
            results.pointer(&text[1..]).unwrap_or(value).clone()
        }
        Value::String(text) if let Some((before, rest)) = text.split_once("{@/") => {
            let (place, after) = rest.split_once('}').unwrap();
            let (piece, after) =
                (results.pointer(&format!("/{place}")), filled(&after.into(), results));
            format!("{before}{}{}", piece.unwrap().as_str().unwrap(), after.as_str().unwrap())
                .into()
        }
        Value::Array(items) => items.iter().map(|item| filled(item, results)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.clone(), filled(it, results))).collect()
        }
        _ => value.clone(),
    }
}

/// The table of a puppet that takes and gives any JSON, with `more` in it.
pub fn agent(name: &str, more: &str) -> String {
    format!(
        "[agents.{name}]\ninstructions = 'Be {name}.'\ninput_schema = {{}}\noutput_schema = {{}}\n{more}\n"
    )
}

/// An `allow` key with the model, and with the capabilities that `more` has between spaces.
pub fn allow(more: &str) -> String {
    let all: Vec<_> = more.split_whitespace().chain(["model:default"]).collect();
    format!("allow = {all:?}\n")
}

/// `tables` goes on from the middle of `[scope]`.
pub fn config(allowed: &str, tables: &str) -> Config {
    let text = format!("[scope]\n{}{tables}", allow(allowed));
    text.parse::<Config>().unwrap().home(shared_home()).model("default", model())
}

/// A config in which the root may start the puppet `worker`.
pub fn with_worker(tables: &str) -> Config {
    config("agent:delegate agent:worker", &format!("{tables}\n{}", agent("worker", "")))
}

pub fn worker(script: Value) -> Child {
    Child::new("worker").input(script)
}

pub fn hang() -> Value {
    json!({"hang": true})
}

pub fn refuse() -> Value {
    json!({"refuse": true})
}

/// A script with one turn, of one call.
pub fn calling(name: &str, arguments: Value) -> Value {
    json!({"turns": [[[name, arguments]]]})
}

pub fn limits(stated: Value) -> StatedLimits {
    serde_json::from_value(stated).unwrap()
}

pub fn nothing() -> Input {
    Input::documents("", [])
}

/// Runs a named agent with no document.
pub async fn run(config: Config, name: &str, script: Value) -> Report {
    run_on(config, name, script, nothing()).await
}

pub async fn run_on(config: Config, name: &str, script: Value, input: Input) -> Report {
    let runtime = Runtime::new(config).unwrap();
    let task = runtime.task(name).unwrap().input(script);
    runtime.prepare(task).await.unwrap().run(input).await
}

/// Runs `code` as the root, which is named `lead`.
pub async fn lead(
    config: Config,
    code: impl AsyncFnOnce(RunHandle) -> Result<Value, Failure>,
) -> Report {
    Runtime::new(config).unwrap().supervise("lead", nothing(), |run| code(run)).await.unwrap()
}

pub type Calls = Arc<Mutex<Vec<Value>>>;

/// A tool that takes an `account` and a `note`, returns them, and keeps a list of its calls.
pub fn echo(effect: Effect) -> (Tool, Calls) {
    let schema =
        json!({"type": "object", "properties": {"account": {}, "note": {"type": "string"}}});
    let calls = Calls::default();
    let list = calls.clone();
    let tool = Tool::function(effect, schema.to_string().parse().unwrap(), move |call| {
        list.lock().unwrap().push(call.arguments.clone());
        async { Ok(call.arguments) }
    });
    (tool, calls)
}

/// A tool with no arguments that returns once `work` is done.
pub fn waiting<Work: Future + Send + 'static>(
    effect: Effect,
    work: impl Fn() -> Work + Send + Sync + 'static,
) -> Tool {
    Tool::function(effect, "{}".parse().unwrap(), move |_| {
        let work = work();
        async {
            work.await;
            Ok(Value::Null)
        }
    })
}

/// A tool that returns once `count` calls are under way, and so only if they run at once.
pub fn meeting(count: usize) -> Tool {
    let barrier = Arc::new(tokio::sync::Barrier::new(count));
    waiting(Effect::Read, move || {
        let barrier = barrier.clone();
        async move { barrier.wait().await }
    })
}

#[track_caller]
pub fn output(report: &Report) -> &Value {
    report.outcome.as_ref().unwrap().output()
}

/// The message of a run that ended with `code`.
#[track_caller]
pub fn ended<'a>(report: &'a Report, code: &str) -> &'a str {
    let failure = report.outcome.as_ref().unwrap_err();
    assert_eq!(failure.code.as_str(), code, "{failure}");
    &failure.message
}

/// Each one's error code, or else its status.
pub fn endings(records: &[Record]) -> Vec<&str> {
    let status = |record: &Record| record.status.map_or("running", |status| status.as_str());
    records.iter().map(|it| it.error.as_ref().map_or(status(it), |it| it.code.as_str())).collect()
}

pub fn caveats(report: &Report) -> Vec<String> {
    report.caveats.iter().map(|caveat| format!("{}: {}", caveat.code, caveat.message)).collect()
}

/// The error code that a model was shown for each of its calls, or `-`.
pub fn refusals(seen: &Value) -> Vec<String> {
    crate::support::column(seen["results"].as_array().unwrap(), "/error/code")
}
