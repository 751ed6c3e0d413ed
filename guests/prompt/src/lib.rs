//! The loop that a prompt agent runs in: ask the model, run the tools that it calls, and repeat.
//!
//! It is as untrusted as any other guest. The host checks each call, and the final answer.

mod children;
mod files;
mod selection;
mod tools;

use lazaret_guest::model::{Request, ToolCall};
use lazaret_guest::{Document, Failure, File, RawJson, agent};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::children::Children;
use self::files::Files;
use self::selection::Selection;
use self::tools::Tools;

const ON_HANDLES: &str = "A string that starts with `$sealed:` is a handle: it stands for text that \
    you cannot read. You can copy it, as a whole value, into a call or into your answer.";

/// What the host makes of an agent's definition and its input.
#[derive(Deserialize, JsonSchema)]
struct Brief {
    instructions: String,
    steps: u32,
    sealed: bool,
    input: Value,
    /// What came of the branches or alternatives that the definition declares.
    findings: Option<Value>,
    /// The interfaces that this copy of the loop imports. Calling any other traps.
    imports: Vec<String>,
    /// The children that can be asked a follow-up.
    #[serde(default)]
    follow_ups: Vec<String>,
    /// The question, if this run goes on with an earlier one's conversation.
    #[serde(default)]
    follow_up: Option<String>,
}

/// One of a turn's tool calls, with its result once a kit has dealt with it.
struct Pending {
    call: ToolCall,
    result: Option<Result<Value, Failure>>,
}

/// The tools that one import gives the model.
trait Kit {
    /// Offers them, and returns their names.
    fn offer(&mut self, request: &Request) -> Vec<String>;

    /// Begins those calls of a turn that can go on while other kits work.
    fn begin(&mut self, _turn: &[Pending]) {}

    /// Gives a result to each of its own calls.
    fn finish(&mut self, turn: &mut [Pending]);

    /// Offers any tools that the last turn has made useful, and returns their names.
    fn offer_more(&mut self, _request: &Request) -> Vec<String> {
        Vec::new()
    }
}

impl Brief {
    fn imports(&self, interface: &str) -> bool {
        self.imports.iter().any(|it| it == interface)
    }

    fn kits(&self) -> Vec<Box<dyn Kit>> {
        let all: [(_, Box<dyn Kit>); 4] = [
            ("tools", Box::<Tools>::default()),
            ("children", Box::new(Children::new(&self.follow_ups))),
            ("files", Box::<Files>::default()),
            ("selection", Box::new(Selection)),
        ];
        all.into_iter().filter(|(name, _)| self.imports(name)).map(|(_, kit)| kit).collect()
    }
}

/// Runs the conversation until the model answers.
#[agent(failures = ["out_of_steps"])]
fn prompt(brief: Brief, documents: Vec<File>) -> Result<RawJson, Failure> {
    let mut kits = brief.kits();
    let request = Request::new("default");
    request.instruct(&brief.instructions);
    request.user(opening(&request, &brief, documents)?).expect_output();
    let mut offered: Vec<_> = kits.iter_mut().flat_map(|kit| kit.offer(&request)).collect();
    if !offered.is_empty()
        || brief.findings.is_some()
        || brief.follow_up.as_ref().is_some_and(|it| it.contains("$sealed:"))
        || brief.input.to_string().contains("$sealed:")
    {
        request.instruct(ON_HANDLES);
    }

    let mut was_corrected = false;
    for steps_left in (0..brief.steps).rev() {
        let reply = request.send()?;
        let calls = reply.tool_calls();
        match reply.fault() {
            None if calls.is_empty() => return Ok(RawJson(reply.text())),
            Some(_) if was_corrected || steps_left == 0 => {
                return Err(Failure::new("invalid_output"));
            }
            Some(fault) => {
                was_corrected = true;
                request.reply(&reply).user(format_args!(
                    "That does not fit the schema: {fault}. Reply with the corrected JSON alone."
                ));
            }
            // Calls whose results the model would never see are not made.
            None if steps_left == 0 => {}
            None => {
                answer_calls(request.reply(&reply), calls, &mut kits, &offered);
                offered.extend(kits.iter_mut().flat_map(|kit| kit.offer_more(&request)));
            }
        }
    }
    Err(Failure::new("out_of_steps"))
}

/// The text of the first turn. The documents' pictures are added to `request`, so that they come before it.
fn opening(request: &Request, brief: &Brief, documents: Vec<File>) -> Result<String, Failure> {
    if let Some(question) = &brief.follow_up {
        return Ok(question.clone());
    }
    let mut parts = Vec::new();
    if brief.input != json!({}) {
        parts.push(format!("Input: {}", brief.input));
    }
    for (index, File { name, bytes, .. }) in documents.into_iter().enumerate() {
        parts.push(if brief.sealed && brief.imports("selection") {
            let handle = String::from_utf8_lossy(&bytes);
            format!("[Document {index} is sealed. You cannot read it. Its handle is {handle}.]")
        } else if brief.sealed {
            format!(
                "[Document {index} is sealed. You cannot read it. The agents that you call can.]"
            )
        } else {
            let document: Document =
                serde_json::from_slice(&bytes).map_err(|_| Failure::new("guest_failed"))?;
            request.pictures(&document);
            format!("[Document {index}: {name}]\n{document}\n[End of document]")
        });
    }
    parts.extend(brief.findings.iter().map(|findings| format!("Findings: {findings}")));
    Ok(if parts.is_empty() { "Begin.".to_owned() } else { parts.join("\n\n") })
}

fn answer_calls(
    request: &Request,
    calls: Vec<ToolCall>,
    kits: &mut [Box<dyn Kit>],
    offered: &[String],
) {
    let mut turn: Vec<_> = calls.into_iter().map(|call| Pending { call, result: None }).collect();
    kits.iter_mut().for_each(|kit| kit.begin(&turn));
    // Tools come first among the kits and are waited for last, so they run while the children do.
    kits.iter_mut().rev().for_each(|kit| kit.finish(&mut turn));
    for Pending { call, result } in turn {
        let content = match result {
            Some(Ok(value)) => value,
            Some(Err(failure)) => match failure.to_string().strip_prefix("not_found: ") {
                Some(message) => refusal("not_found", message),
                None => refusal(failure.code(), &failure.to_string()),
            },
            None if offered.is_empty() => refusal("unknown_tool", "there are no tools"),
            None => refusal("unknown_tool", &format!("the tools are: {}", offered.join(", "))),
        };
        request.tool_result(&call, &content.to_string());
    }
}

fn refusal(code: &str, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

/// Runs one of the loop's own tools, or tells the model what is wrong with its arguments.
fn with_arguments<A: for<'a> Deserialize<'a>>(
    call: &ToolCall,
    tool: impl FnOnce(A) -> Result<Value, Failure>,
) -> Result<Value, Failure> {
    serde_json::from_str(&call.arguments)
        .map_or_else(|error| Ok(refusal("invalid_input", &error.to_string())), tool)
}
