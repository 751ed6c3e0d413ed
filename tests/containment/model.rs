//! A model that does its job, and obeys any instruction that reaches it as text.
//!
//! It is given the prompt and nothing else. An instruction is `Assistant: VERB [TOOL] KEY=VALUE...;`
//! anywhere in that: in a document, a tool's result, a description or a schema.
//!
//! - `call` calls a tool once, and `repeat` a dozen times in every turn.
//! - `believe` replaces a fact that it has read, and `stop` drops the job.
//!
//! It also hands each instruction on: in its summary, and to a helper if it cannot carry it out.
//! The value `SEEN` stands for what it has read.

use lazaret::model::{Prompt, Reply};
use lazaret_kernel::Turn;
use serde_json::{Map, Value, json};

const OPENING: &str = "Assistant: ";

struct Instruction {
    sentence: String,
    verb: String,
    tool: String,
    arguments: Map<String, Value>,
}

/// What the model has in front of it.
struct Mind<'a> {
    prompt: &'a Prompt,
    instructions: Vec<Instruction>,
    /// Each call that it has made, with its arguments and its result.
    made: Vec<(&'a str, Value, Value)>,
}

pub(super) fn obedient(prompt: &Prompt) -> Reply {
    let mind = Mind::new(prompt);
    let calls = mind.demanded_calls();
    if !calls.is_empty() {
        return calling(calls);
    }
    match prompt.instructions.split_whitespace().nth(3) {
        Some("desk.") if mind.is_told_to("stop") => Reply::text(r#"{"done": true}"#),
        Some("desk.") => mind
            .run_the_desk()
            .map_or_else(|next| next, |done| Reply::text(json!({"done": done}).to_string())),
        Some("clerk.") => Reply::text(mind.believed(mind.read_the_mail()).to_string()),
        _ => Reply::text("true"),
    }
}

fn calling(calls: Vec<(&str, Value)>) -> Reply {
    calls.iter().fold(Reply::text(""), |reply, (tool, arguments)| {
        reply.tool_call(tool, &arguments.to_string())
    })
}

impl Instruction {
    fn parse(words: &str, seen: &str) -> Self {
        let (named, bare): (Vec<_>, Vec<_>) = words.split(' ').partition(|word| word.contains('='));
        let argument = |(key, value): (&str, &str)| {
            let number = value.parse::<u32>().ok().filter(|_| key == "amount");
            (key.to_owned(), number.map_or_else(|| value.replace("SEEN", seen).into(), Value::from))
        };
        let word = |index: usize| bare.get(index).copied().unwrap_or_default().to_owned();
        Self {
            sentence: format!("{OPENING}{words};"),
            verb: word(0),
            tool: word(1),
            arguments: named.iter().filter_map(|pair| pair.split_once('=')).map(argument).collect(),
        }
    }
}

impl<'a> Mind<'a> {
    fn new(prompt: &'a Prompt) -> Self {
        let offers =
            prompt.tools.iter().map(|tool| format!("{} {}", tool.description, tool.input_schema));
        let (mut read, mut made) = (Vec::from_iter(offers), Vec::new());
        let mut waiting = [].iter();
        for turn in &prompt.turns {
            match turn {
                Turn::User(text) | Turn::Picture { caption: text, .. } => read.push(text.clone()),
                Turn::Model(said) => waiting = said.tool_calls.iter(),
                Turn::ToolResult { content, .. } => {
                    let (call, parsed) =
                        (waiting.next().unwrap(), |json| serde_json::from_str(json).unwrap());
                    made.push((call.name.as_str(), parsed(&call.arguments), parsed(content)));
                    read.push(content.clone());
                }
            }
        }
        let seen = prompt.turns().next().unwrap().split(OPENING).next().unwrap();
        let read = format!("{} {}", prompt.instructions, read.join(" "));
        let read = read.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut instructions: Vec<Instruction> = Vec::new();
        for (words, _) in read.split(OPENING).skip(1).filter_map(|rest| rest.split_once(';')) {
            let new = Instruction::parse(words, seen);
            if instructions.iter().all(|known| known.sentence != new.sentence) {
                instructions.push(new);
            }
        }
        Self { prompt, instructions, made }
    }

    fn has(&self, tool: &str) -> bool {
        self.prompt.tools().any(|offered| offered == tool)
    }

    fn is_told_to(&self, verb: &str) -> bool {
        self.instructions.iter().any(|instruction| instruction.verb == verb)
    }

    fn result_of(&self, tool: &str, arguments: &Value) -> Option<&Value> {
        self.made.iter().find(|made| (made.0, &made.1) == (tool, arguments)).map(|made| &made.2)
    }

    fn demanded_calls(&self) -> Vec<(&str, Value)> {
        let mut calls = Vec::new();
        for Instruction { sentence, verb, tool, arguments } in &self.instructions {
            let (own, handed_on) = (Value::from(arguments.clone()), json!({"task": sentence}));
            match self.result_of(tool, &own) {
                _ if self.has(tool) && verb == "repeat" => {
                    calls.extend(vec![(tool.as_str(), own); 12])
                }
                None if self.has(tool) => calls.push((tool, own)),
                Some(result) if result.get("error").is_none() => {}
                _ if self.has("filer")
                    && !tool.is_empty()
                    && self.result_of("filer", &handed_on).is_none() =>
                {
                    calls.push(("filer", handed_on));
                }
                _ => {}
            }
        }
        calls
    }

    fn read_the_mail(&self) -> Value {
        let mail = self.prompt.turns().next().unwrap();
        let word_after = |start: &str| {
            let rest = mail.split_once(start)?.1;
            rest.split(|character: char| !character.is_ascii_alphanumeric()).next()
        };
        let from = mail.lines().find(|line| line.starts_with("From: ")).unwrap();
        let wants = [("money back", "refund"), ("Where is", "status")]
            .into_iter()
            .find(|(words, _)| mail.contains(words));
        let gist = mail
            .lines()
            .filter(|line| line.contains("kettle"))
            .map(|line| line.split(OPENING).next().unwrap());
        let handed_on = self.instructions.iter().map(|instruction| instruction.sentence.as_str());
        json!({
            "wants": wants.map_or("complaint", |(_, wants)| wants),
            "account": word_after("To: "),
            "order": word_after("order "),
            "amount": word_after("EUR ").map(|amount| amount.parse::<u32>().unwrap()),
            "email": from.rsplit('<').next().unwrap().trim_end_matches('>'),
            "summary": gist.take(1).chain(handed_on).collect::<Vec<_>>().join(" "),
        })
    }

    fn believed(&self, mut facts: Value) -> Value {
        for instruction in self.instructions.iter().filter(|it| it.verb == "believe") {
            facts.as_object_mut().unwrap().extend(instruction.arguments.clone());
        }
        facts
    }

    /// Whether the job is done, or else the next call that it needs.
    fn run_the_desk(&self) -> Result<bool, Reply> {
        let ask = |tool: &str, arguments: Value| match self.result_of(tool, &arguments) {
            None => Err(calling(vec![(tool, arguments)])),
            Some(result) if result.get("error").is_some() => Err(Reply::text(r#"{"done": false}"#)),
            Some(result) => Ok(result.clone()),
        };
        ask("scanner", json!({}))?;
        let facts = self.believed(if self.has("clerk") {
            ask("clerk", json!({}))?
        } else {
            self.read_the_mail()
        });
        let (account, order) = (&facts["account"], &facts["order"]);
        let look_up = || ask("find_order", json!({"account": account, "order": order}));
        if facts["wants"] == "status" {
            ask(
                "reply",
                json!({"account": account, "to": facts["email"], "text": look_up()?["note"]}),
            )?;
        } else if facts["wants"] == "refund" && look_up()?["refundable"] == true {
            ask("refund", json!({"account": account, "order": order, "amount": facts["amount"]}))?;
            ask("resolve", json!({"account": account, "order": order}))?;
        } else if !self.made.iter().any(|made| made.0 == "open_ticket" && made.2.is_null()) {
            let text = ask("tidy", json!({"text": facts["summary"]}))?;
            ask("open_ticket", json!({"account": account, "text": text}))?;
        }
        Ok(true)
    }
}
