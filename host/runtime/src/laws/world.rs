//! A random config, with a model, tools and an embedding program that all act at random.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use lazaret_backends::{Fault, Model, Reply, Tool};
use lazaret_core::Effect;
use lazaret_kernel::{AgentBody, Child, Definition, Prompt, RunHandle, Verifier};
use serde_json::{Value, json};

use crate::{Config, Input, Report, RunId, Runtime, Task, Usd, lock};

const AGENTS: [&str; 5] = ["a", "b", "c", "d", "e"];
const ACCOUNTS: [&str; 3] = ["acme", "globex", "initech"];
const CLASSES: [&str; 2] = ["billing", "health"];
const RIGHTS: [&str; 5] =
    ["agent:delegate", "tool:look", "tool:pay", "effect:read", "effect:write"];

pub(super) struct World {
    pub(super) runtime: Runtime,
    pub(super) witnessed: Arc<Mutex<Witnessed>>,
    dice: Dice,
    is_recorded: bool,
}

#[derive(Default)]
pub(super) struct Witnessed {
    pub(super) model_calls: u64,
    /// For each call: the calling run, the capabilities that the call needs, and its account.
    pub(super) tool_calls: Vec<(RunId, [&'static str; 2], String)>,
}

#[derive(Clone)]
struct Dice(Arc<Mutex<Rng>>);

impl Dice {
    fn below(&self, bound: u64) -> u64 {
        lock(&self.0).u64(..bound)
    }

    fn one_in(&self, chances: u64) -> bool {
        self.below(chances) == 0
    }

    fn pick<T: Clone>(&self, all: &[T]) -> T {
        all[self.below(all.len() as u64) as usize].clone()
    }

    fn most_of<T: Clone>(&self, all: &[T]) -> Vec<T> {
        all.iter().filter(|_| !self.one_in(5)).cloned().collect()
    }

    fn moment(&self) -> Duration {
        Duration::from_millis(self.below(3))
    }
}

impl World {
    /// With a `journal`, its trees are recorded there.
    pub(super) fn new(seed: u64, journal: Option<&Path>) -> Self {
        let (dice, witnessed) = (Dice(Arc::new(Mutex::new(Rng::with_seed(seed)))), Arc::default());
        let (rolls, seen): (_, Arc<Mutex<Witnessed>>) = (dice.clone(), Arc::clone(&witnessed));
        let model = Model::scripted(move |prompt| {
            lock(&seen).model_calls += 1;
            reply(&rolls, prompt)
        });
        let config = (config(&dice).parse::<Config>().unwrap())
            .model("default", model.price(Usd(1_000_000), Usd(1_000_000)).max_output_tokens(200))
            .tool("look", tool(&dice, &witnessed, "tool:look", Effect::Read))
            .tool("pay", tool(&dice, &witnessed, "tool:pay", Effect::Write));
        let config = journal.map_or(config.clone(), |file| config.journal(file));
        Self {
            runtime: Runtime::new(config).unwrap(),
            witnessed,
            dice,
            is_recorded: journal.is_some(),
        }
    }

    pub(super) async fn grow_tree(&self) -> (RunHandle, Report) {
        let mut root = None;
        let mut task = Task::of(Arc::new(Definition::new("root", AgentBody::Supervisor)));
        task.spec.is_recorded = self.is_recorded;
        let job = self.runtime.prepare(task).await.unwrap();
        let input = job.loaded(Input::documents("", []), None).await;
        let supervised = job.admitted().run_with_host_root(input, |run| async {
            root = Some(run.clone());
            let runs = Mutex::new(vec![run]);
            join_all([(); 2].map(|()| self.meddle(&runs))).await;
            Ok(Value::Null)
        });
        let report = supervised.await;
        (root.unwrap(), report)
    }

    /// Starts and cancels children at random, as an embedding program might. Refusals are expected.
    async fn meddle(&self, runs: &Mutex<Vec<RunHandle>>) {
        let dice = &self.dice;
        for _ in 0..5 {
            let run = dice.pick(&lock(runs));
            let group: Vec<_> = (0..=dice.below(3)).map(|_| request(dice)).collect();
            let harmless = |child: &Child| child.clone().allow(&["model:default"]).unwrap();
            match dice.below(12) {
                0 => lock(runs).extend(run.spawn(request(dice))),
                1..=4 => lock(runs).extend(run.background(request(dice))),
                5 => _ = run.call(&group).await,
                6..=8 => _ = run.branches(&group, &[""]).await,
                9 => {
                    let field: Vec<_> = group.iter().map(harmless).collect();
                    _ = run.speculate(&field, Verifier::agent(harmless(&request(dice)))).await;
                }
                _ if run.inspect().depth > 0 || dice.one_in(5) => run.cancel(),
                _ => {}
            }
            tokio::time::sleep(dice.moment()).await;
        }
    }
}

fn config(dice: &Dice) -> String {
    let rights_over = |agents: &[&str]| -> Vec<String> {
        agents.iter().map(|name| format!("agent:{name}")).chain(RIGHTS.map(str::to_owned)).collect()
    };
    let mut text = format!(
        "[scope]\nallow = {:?}\naccounts = {ACCOUNTS:?}\nclassifications = {CLASSES:?}\nbackground = 'parent'\n\
         [limits]\nfuel = {}\ncost_usd = {}\nmodel_calls = {}\ntool_calls = {}\n\
         depth = {}\ndescendants = {}\nconcurrent = {}\n",
        [rights_over(&AGENTS), vec!["model:default".to_owned()]].concat(),
        dice.pick(&[3_000_000, 1_000_000_000, 1_000_000_000]),
        dice.pick(&[0.005, 0.1]),
        dice.pick(&[12, 200]),
        dice.pick(&[4, 200]),
        dice.pick(&[2, 4, 4]),
        dice.pick(&[12, 60]),
        dice.pick(&[5, 30]),
    );
    for (index, name) in AGENTS.iter().enumerate() {
        text += &format!(
            "[agents.{name}]\ninstructions = ''\ninput_schema = {{}}\noutput_schema.type = 'boolean'\n\
             allow = {:?}\naccounts = {:?}\nclassifications = {:?}\noptional = {}\nin_background = {}\n",
            dice.most_of(&rights_over(&AGENTS[index + 1..])),
            dice.most_of(&ACCOUNTS),
            dice.most_of(&CLASSES),
            !dice.one_in(3),
            dice.one_in(5),
        );
    }
    text
}

fn request(dice: &Dice) -> Child {
    let stated = dice.pick(&[
        json!({}),
        json!({}),
        json!({}),
        json!({"fuel": 30_000}),
        json!({"timeout": "2ms"}),
        json!({"model_calls": 2, "cost_usd": 0.002}),
        json!({"depth": 1, "descendants": 2}),
    ]);
    Child::new(dice.pick(&AGENTS))
        .accounts(&dice.most_of(&ACCOUNTS))
        .limits(serde_json::from_value(stated).unwrap())
        .weight((dice.below(3) as u32 + 1).try_into().unwrap())
}

fn reply(dice: &Dice, prompt: &Prompt) -> Reply {
    let tools: Vec<_> = prompt.tools().chain(["unknown"]).collect();
    let call = |reply: Reply, _| {
        reply.tool_call(dice.pick(&tools), &json!({"account": dice.pick(&ACCOUNTS)}).to_string())
    };
    let reply = match dice.below(12) {
        0 => Reply::refusal(),
        1 => Reply::text("not JSON"),
        2..=9 if prompt.turns().count() < 4 => (0..=dice.below(3)).fold(Reply::text(""), call),
        _ => Reply::text(dice.one_in(2).to_string()),
    };
    reply.after(dice.moment())
}

fn tool(
    dice: &Dice,
    witnessed: &Arc<Mutex<Witnessed>>,
    name: &'static str,
    effect: Effect,
) -> Tool {
    let (dice, witnessed) = (dice.clone(), witnessed.clone());
    let schema = r#"{"properties": {"account": {"type": "string"}}}"#.parse().unwrap();
    let tool = Tool::function(effect, schema, move |call| {
        let account = call.arguments["account"].as_str().unwrap().to_owned();
        lock(&witnessed).tool_calls.push((call.run, [name, effect.capability()], account));
        let (wait, is_lost) = (dice.moment(), dice.one_in(4));
        async move {
            tokio::time::sleep(wait).await;
            if is_lost { Err(Fault::Unconfirmed("it was lost")) } else { Ok(Value::Null) }
        }
    });
    tool.account_argument("account")
}
