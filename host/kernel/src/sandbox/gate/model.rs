//! The `lazaret:agent/model` import: builds prompts, sends them and reads the replies.

use std::collections::BTreeSet;
use std::sync::Arc;

use lazaret_core::text::is_name;
use lazaret_core::{Code, Failure, Kind, OrderedJson, json, listed, schema};
use lazaret_engine::blocking;
use serde::{Deserialize, Serialize};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lower, Resource, ResourceType};

use super::checkpoint::{GuestFailure, ImportContext, Store, pass, release, wait};
use super::interface::Interface;
use crate::call::{Expected, ModelTurn, OfferedTool, Prompt, ReadyModel, ToolCall, Turn};
use crate::policy::Import;
use crate::report::{CallError, Step, host_failed};
use crate::run::{HANDLE_PREFIX, Picture, Run, SOME_FOLDER};
use crate::store::as_record;

/// The host adds this, because a recorded run can be resumed only if its guest says what it said before.
const MORE_ON_HANDLES: &str = "A handle can also stand inside other text, or fill a field of any type. \
    It is replaced by what it stands for.";

struct RequestResource {
    model: Arc<ReadyModel>,
    prompt: Prompt,
}

struct ReplyResource {
    model_turn: ModelTurn,
    fault: Option<String>,
}

#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
struct GuestToolCall {
    id: String,
    name: String,
    arguments: String,
}

type RequestHandle = Resource<RequestResource>;

as_record!(GuestToolCall);

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.resource(
        "request",
        ResourceType::host::<RequestResource>(),
        release::<RequestResource>(Import::Model),
    )?;
    interface.func_wrap("[constructor]request", |mut store, (slot,): (String,)| {
        let context = pass(&mut store, Import::Model, slot.len())?;
        // A follow-up starts with the turns of the run that it follows.
        let turns = context.run.state().conversation.as_deref().unwrap_or_default().to_vec();
        let prompt = Prompt { turns, ..Prompt::default() };
        let request = RequestResource { model: bound_model(context, &slot)?, prompt };
        Ok((context.resources.push(request)?,))
    })?;
    interface.func_wrap(
        "[method]request.instruct",
        |store, (request, text): (RequestHandle, String)| {
            add_message(store, &request, text, Step::Instructed, |prompt, text| {
                prompt.instruct(&text)
            })
        },
    )?;
    interface.func_wrap(
        "[method]request.add-user",
        |store, (request, text): (RequestHandle, String)| {
            add_message(store, &request, text, Step::Asked, |prompt, text| {
                prompt.turns.push(Turn::User(text))
            })
        },
    )?;
    interface.func_wrap(
        "[method]request.add-reply",
        |mut store, (request, reply): (RequestHandle, Resource<ReplyResource>)| {
            let model_turn = read(&mut store, &reply, |reply| reply.model_turn.clone())?;
            let hidden = model_turn.size_of_state();
            edit(store, &request, hidden, |prompt| prompt.turns.push(Turn::Model(model_turn)))
        },
    )?;
    interface.func_wrap(
        "[method]request.add-tool-result",
        |mut store, (request, call_id, content): (RequestHandle, String, String)| {
            let context = pass(&mut store, Import::Model, call_id.len() + content.len())?;
            context.run.note(|| Step::Told(content.clone()));
            let turn = Turn::ToolResult { call_id, content };
            context.resources.get_mut(&request)?.prompt.turns.push(turn);
            Ok(())
        },
    )?;
    interface.func_wrap("[method]request.add-picture", add_picture)?;
    interface.func_wrap("[method]request.offer-tool", offer_tool)?;
    interface.func_wrap_async("[method]request.expect-json", |store, arguments| {
        Box::new(expect_json(store, arguments))
    })?;
    interface.func_wrap(
        "[method]request.expect-output",
        |mut store, (request,): (RequestHandle,)| {
            let context = pass(&mut store, Import::Model, 0)?;
            context.resources.get_mut(&request)?.prompt.expected =
                Some(Expected::Output(context.run.grant.output.contract.schemas().clone()));
            Ok(())
        },
    )?;
    interface.func_wrap_async("[method]request.send", |store, (request,)| {
        Box::new(send(store, request))
    })?;

    interface.resource(
        "reply",
        ResourceType::host::<ReplyResource>(),
        release::<ReplyResource>(Import::Model),
    )?;
    interface.func_wrap("[method]reply.text", |mut store, (reply,)| {
        read(&mut store, &reply, |reply| (reply.model_turn.text.clone(),))
    })?;
    interface.func_wrap("[method]reply.tool-calls", |mut store, (reply,)| {
        let calls =
            read(&mut store, &reply, |reply| reply.model_turn.tool_calls.clone())?.into_iter();
        Ok((calls
            .map(|call| GuestToolCall { id: call.id, name: call.name, arguments: call.arguments })
            .collect::<Vec<_>>(),))
    })?;
    interface.func_wrap("[method]reply.fault", |mut store, (reply,): (Resource<ReplyResource>,)| {
        Ok((pass(&mut store, Import::Model, 0)?.resources.get(&reply)?.fault.clone(),))
    })
}

/// Returns the model granted as `slot`. The name is untrusted guest text, so a refusal does not repeat it.
fn bound_model(
    ImportContext { run, callees, .. }: &ImportContext,
    slot: &str,
) -> Result<Arc<ReadyModel>, Failure> {
    let name = run.grant.bound_name(&format!("model:{slot}")).ok_or_else(|| {
        let given: BTreeSet<_> = run.grant.slots(Kind::Model).map(|(_, name)| name).collect();
        let message =
            format!("the agent called a model that it was not given; it has {}", listed(given));
        Failure::new(Code::PermissionDenied, message)
    })?;
    callees.models.get(name).ok_or_else(host_failed)
}

/// Adds the guest's own text to a prompt, and to the run's transcript.
fn add_message(
    mut store: Store<'_>,
    request: &RequestHandle,
    text: String,
    step: fn(String) -> Step,
    add: impl FnOnce(&mut Prompt, String),
) -> Result<()> {
    let context = pass(&mut store, Import::Model, text.len())?;
    context.run.note(|| step(text.clone()));
    add(&mut context.resources.get_mut(request)?.prompt, text);
    Ok(())
}

fn add_picture(
    mut store: Store<'_>,
    (request, id, caption): (RequestHandle, String, String),
) -> Result<(bool,)> {
    let context = pass(&mut store, Import::Model, id.len() + caption.len())?;
    let RequestResource { model, prompt } = context.resources.get_mut(&request)?;
    let picture = model.takes_pictures().then(|| context.run.open_picture(&id)).flatten();
    let Some(picture) = picture.filter(|it| Picture::fit(prompt.pictures().chain([it]))) else {
        return Ok((false,));
    };
    context.run.note(|| Step::Asked(caption.clone()));
    prompt.turns.push(Turn::Picture { caption, picture });
    Ok((true,))
}

fn edit(
    mut store: Store<'_>,
    request: &RequestHandle,
    bytes: usize,
    change: impl FnOnce(&mut Prompt),
) -> Result<()> {
    change(&mut pass(&mut store, Import::Model, bytes)?.resources.get_mut(request)?.prompt);
    Ok(())
}

/// Copies from a reply, and charges its full size to the quota so that copies cannot fill the host's memory.
fn read<T>(
    store: &mut Store<'_>,
    reply: &Resource<ReplyResource>,
    copy: impl FnOnce(&ReplyResource) -> T,
) -> Result<T> {
    let bytes = pass(store, Import::Model, 0)?.resources.get(reply)?.model_turn.size();
    Ok(copy(pass(store, Import::Model, bytes)?.resources.get(reply)?))
}

/// The bytes charged for a schema, which takes far more memory and time to compile than its length suggests.
pub(super) fn weight_of_schema(text: &str) -> usize {
    text.len().saturating_mul(32)
}

fn invalid_call(what: &str) -> Failure {
    Failure::new(Code::GuestFailed, format!("the agent gave the model {what}"))
}

fn offer_tool(
    mut store: Store<'_>,
    (request, name, description, schema): (RequestHandle, String, String, String),
) -> Result<()> {
    let context = pass(
        &mut store,
        Import::Model,
        name.len() + description.len() + weight_of_schema(&schema),
    )?;
    let input_schema =
        OrderedJson::parse(&schema).ok().filter(|schema| schema.0.is_object() && is_name(&name));
    let input_schema =
        input_schema.ok_or_else(|| invalid_call("a tool with a bad name or schema"))?;
    context.resources.get_mut(&request)?.prompt.tools.push(OfferedTool {
        name,
        description,
        input_schema,
        handle_arguments: Vec::new(),
    });
    Ok(())
}

async fn expect_json(mut store: Store<'_>, (request, text): (RequestHandle, String)) -> Result<()> {
    pass(&mut store, Import::Model, weight_of_schema(&text))?;
    // A guest's fiber has too small a stack for this.
    let compiled = blocking(move || schema::from_agent(&text)).await?;
    let schema =
        compiled.map_err(|_| invalid_call("a schema that is not valid, or is too large"))?;
    edit(store, &request, schema.bytes_of_patterns(), |prompt| {
        prompt.expected = Some(Expected::Agents(schema))
    })
}

async fn send(
    mut store: Store<'_>,
    request: RequestHandle,
) -> Result<(Result<Resource<ReplyResource>, GuestFailure>,)> {
    let context = pass(&mut store, Import::Model, 0)?;
    let RequestResource { model, prompt } = context.resources.get(&request)?;
    let (model, mut prompt) = (model.clone(), prompt.clone());
    let run = context.run.clone();
    let is_prompt_agent = run.grant.definition.is_prompt();
    if is_prompt_agent && prompt.instructions.contains(HANDLE_PREFIX) {
        prompt.instruct(MORE_ON_HANDLES);
    }
    if run.holds_sealed_text() {
        mark_places_for_handles(&mut prompt, context);
    }
    let mut shown = context.pictures_sent.clone();
    shown.extend(prompt.pictures().map(|picture| picture.id.clone()));
    run.check_pictures_shown(&shown)?;
    let offered = Vec::from_iter(prompt.tools.iter().map(|tool| tool.name.clone()));
    let answered = wait(&mut store, model.call(prompt, &run)).await?;
    let context = pass(&mut store, Import::Model, 0)?;
    let reply = match answered {
        Ok((model_turn, mismatch)) => {
            run.mark_pictures_sent(&shown);
            context.pictures_sent = shown;
            run.note(|| {
                let call = |call: &ToolCall| (call.name.clone(), call.arguments.clone());
                Step::Replied {
                    text: model_turn.text.clone(),
                    calls: model_turn.tool_calls.iter().map(call).collect(),
                }
            });
            model_turn
                .tool_calls
                .iter()
                .for_each(|call| audit_invalid_tool_call(&run, call, &offered));
            let is_an_answer = model_turn.tool_calls.is_empty() && mismatch.is_none();
            if is_an_answer
                && is_prompt_agent
                && run.origin.is_some()
                && !run.grant.definition.is_helper
            {
                let turns = context.resources.get(&request)?.prompt.turns.iter().cloned();
                run.state().conversation =
                    Some(turns.chain([Turn::Model(model_turn.clone())]).collect());
            }
            let fault = mismatch.map(|mismatch| {
                context.guest_error(mismatch.failure.into());
                mismatch.for_the_model
            });
            Ok(context.resources.push(ReplyResource { model_turn, fault })?)
        }
        Err(CallError::Recoverable(error)) => Err(context.guest_error(error)),
        Err(CallError::Fatal(failure)) => return Err(failure.into()),
    };
    Ok((reply,))
}

fn mark_places_for_handles(
    prompt: &mut Prompt,
    ImportContext { run, callees, .. }: &ImportContext,
) {
    prompt.answer_takes_handles = matches!(prompt.expected, Some(Expected::Output(_)));
    for OfferedTool { name, input_schema, handle_arguments, .. } in &mut prompt.tools {
        let bound = |kind: Kind| run.grant.bound_name(&format!("{}:{name}", kind.prefix()));
        let tool = bound(Kind::Tool).and_then(|name| callees.tools.get(name));
        let is_agent = bound(Kind::Agent).is_some();
        let takes_one = |argument: &&String| {
            tool.as_ref().map_or(is_agent, |it| it.can_take_a_handle_in(argument))
        };
        let arguments =
            input_schema.0["properties"].as_object().into_iter().flat_map(|it| it.keys());
        *handle_arguments = arguments.filter(takes_one).cloned().collect();
    }
}

/// Audits a model's tool call that the agent's loop will reject by itself, such as one to a tool
/// that was not offered. The host would otherwise never see the attempt.
fn audit_invalid_tool_call(run: &Run, call: &ToolCall, offered: &[String]) {
    const WRITE_FILE: &str = "write_file";
    let policy = run.policy();
    let is_prompt_agent = run.grant.definition.is_prompt();
    // Only a prompt agent with a folder has the built-in `write_file`. The config may define that name too.
    let has_file_tools = is_prompt_agent && run.grant.slots(Kind::Files).next().is_some();
    let is_defined =
        policy.tool_effects.contains_key(WRITE_FILE) || policy.agents.contains_key(WRITE_FILE);
    let is_file_write = call.name == WRITE_FILE && (has_file_tools || !is_defined);
    let tool = policy.tool_effects.get(&call.name).filter(|_| !is_file_write);
    let lacks_a_file_argument = || {
        let arguments = json::parse(&call.arguments).unwrap_or_default();
        !["folder", "path", "text"].iter().all(|key| arguments[key].is_string())
    };
    let reason = match offered.contains(&call.name) {
        false => "its model asked for a tool that was not on offer",
        true if is_file_write && is_prompt_agent && lacks_a_file_argument() => {
            "its model asked to write a file without a folder, a path and a text"
        }
        true => return,
    };
    // Log the name only if the config defines it. Any other name is untrusted model output.
    let target = tool.map(|_| format!("tool:{}", call.name));
    run.audit_refusal(target.as_deref(), &Failure::new(Code::InvalidInput, reason));
    if is_file_write || tool.is_some_and(|effect| effect.changes_things()) {
        run.tree().note_refused_write(target.as_deref().unwrap_or(SOME_FOLDER));
    }
}
