//! `lazaret:agent/model`.

use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::text::is_name;
use lazaret_core::{json, schema};
use wasmtime::component::{ComponentType, LinkerInstance, Lower, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut};

use super::checkpoint::pass;
use super::{Gate, Import, Run};
use crate::model::{Connection, Expected, Prompt, Said, Tool, Turn};

struct Request {
    model: Arc<Connection>,
    prompt: Prompt,
}

struct Reply {
    said: Said,
    fault: Option<String>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct GuestToolCall {
    id: String,
    name: String,
    arguments: String,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct GuestFailure {
    code: String,
    message: String,
}

type Store<'a> = StoreContextMut<'a, Gate>;
type Handle = Resource<Request>;

pub(super) fn link(interface: &mut LinkerInstance<'_, Gate>) -> Result<()> {
    interface.resource("request", ResourceType::host::<Request>(), release::<Request>)?;
    interface.func_wrap("[constructor]request", |mut store, (slot,): (String,)| {
        let run = pass(&mut store, Import::Model, slot.len())?;
        let request = Request { model: bound_model(run, &slot)?, prompt: Prompt::default() };
        Ok((run.resources.push(request)?,))
    })?;
    interface.func_wrap(
        "[method]request.instruct",
        |store, (request, text): (Handle, String)| {
            edit(store, &request, text.len(), |prompt| prompt.instruct(&text))
        },
    )?;
    interface.func_wrap(
        "[method]request.add-user",
        |store, (request, text): (Handle, String)| {
            edit(store, &request, text.len(), |prompt| prompt.turns.push(Turn::User(text)))
        },
    )?;
    interface.func_wrap(
        "[method]request.add-reply",
        |mut store, (request, reply): (Handle, Resource<Reply>)| {
            let said = read(&mut store, &reply, |reply| reply.said.clone())?;
            edit(store, &request, 0, |prompt| prompt.turns.push(Turn::Model(said)))
        },
    )?;
    interface.func_wrap(
        "[method]request.add-tool-result",
        |store, (request, call_id, content): (Handle, String, String)| {
            let bytes = call_id.len() + content.len();
            edit(store, &request, bytes, |prompt| {
                prompt.turns.push(Turn::ToolResult { call_id, content })
            })
        },
    )?;
    interface.func_wrap("[method]request.offer-tool", offer_tool)?;
    interface.func_wrap_async("[method]request.expect-json", |store, arguments| {
        Box::new(expect_json(store, arguments))
    })?;
    interface.func_wrap("[method]request.expect-output", |mut store, (request,): (Handle,)| {
        let run = pass(&mut store, Import::Model, 0)?;
        run.resources.get_mut(&request)?.prompt.expected =
            Some(Expected::Output(run.output_schemas.clone()));
        Ok(())
    })?;
    interface.func_wrap_async("[method]request.send", |store, (request,)| {
        Box::new(send(store, request))
    })?;

    interface.resource("reply", ResourceType::host::<Reply>(), release::<Reply>)?;
    interface.func_wrap("[method]reply.text", |mut store, (reply,)| {
        read(&mut store, &reply, |reply| (reply.said.text.clone(),))
    })?;
    interface.func_wrap("[method]reply.tool-calls", |mut store, (reply,)| {
        let calls = read(&mut store, &reply, |reply| reply.said.tool_calls.clone())?.into_iter();
        Ok((calls
            .map(|call| GuestToolCall { id: call.id, name: call.name, arguments: call.arguments })
            .collect::<Vec<_>>(),))
    })?;
    interface.func_wrap("[method]reply.fault", |mut store, (reply,): (Resource<Reply>,)| {
        Ok((pass(&mut store, Import::Model, 0)?.resources.get(&reply)?.fault.clone(),))
    })
}

/// The name is the guest's text, so a refusal does not repeat it.
fn bound_model(run: &Run, slot: &str) -> Result<Arc<Connection>, Failure> {
    let admitted = &run.admitted;
    let model = admitted
        .models
        .get(slot)
        .filter(|model| admitted.scope.allows(&format!("model:{}", model.name)));
    model.cloned().ok_or_else(|| {
        let given = admitted
            .models
            .values()
            .map(|model| format!("`{}`", model.name))
            .collect::<Vec<_>>()
            .join(", ");
        Failure::new(
            Code::PermissionDenied,
            format!("the agent called a model that it was not given; it has {given}"),
        )
    })
}

fn release<T: 'static>(mut store: Store<'_>, index: u32) -> Result<()> {
    pass(&mut store, Import::Model, 0)?.resources.delete(Resource::<T>::new_own(index))?;
    Ok(())
}

fn edit(
    mut store: Store<'_>,
    request: &Handle,
    bytes: usize,
    change: impl FnOnce(&mut Prompt),
) -> Result<()> {
    change(&mut pass(&mut store, Import::Model, bytes)?.resources.get_mut(request)?.prompt);
    Ok(())
}

/// Each copy of a reply counts in full, or a guest could fill the host's memory with copies.
fn read<T>(
    store: &mut Store<'_>,
    reply: &Resource<Reply>,
    copy: impl FnOnce(&Reply) -> T,
) -> Result<T> {
    let bytes = pass(store, Import::Model, 0)?.resources.get(reply)?.said.size();
    Ok(copy(pass(store, Import::Model, bytes)?.resources.get(reply)?))
}

/// A parsed or compiled schema takes far more memory and time than its text does.
fn weight_of_schema(text: &str) -> usize {
    text.len().saturating_mul(32)
}

fn misuse(what: &str) -> Failure {
    Failure::new(Code::GuestFailed, format!("the agent gave the model {what}"))
}

fn offer_tool(
    mut store: Store<'_>,
    (request, name, description, schema): (Handle, String, String, String),
) -> Result<()> {
    let run = pass(
        &mut store,
        Import::Model,
        name.len() + description.len() + weight_of_schema(&schema),
    )?;
    let input_schema =
        json::parse(&schema).ok().filter(|schema| schema.is_object() && is_name(&name));
    let input_schema = input_schema.ok_or_else(|| misuse("a tool with a bad name or schema"))?;
    run.resources.get_mut(&request)?.prompt.tools.push(Tool { name, description, input_schema });
    Ok(())
}

async fn expect_json(mut store: Store<'_>, (request, text): (Handle, String)) -> Result<()> {
    pass(&mut store, Import::Model, weight_of_schema(&text))?;
    // A guest's fiber has too small a stack for this.
    let compiled = tokio::task::spawn_blocking(move || schema::from_agent(&text)).await?;
    let schema = compiled.map_err(|_| misuse("a schema that is not valid, or is too large"))?;
    edit(store, &request, schema.bytes_of_patterns(), |prompt| {
        prompt.expected = Some(Expected::Agents(schema))
    })
}

async fn send(
    mut store: Store<'_>,
    request: Handle,
) -> Result<(Result<Resource<Reply>, GuestFailure>,)> {
    let run = pass(&mut store, Import::Model, 0)?;
    let Request { model, prompt } = run.resources.get(&request)?;
    let (model, prompt) = (model.clone(), prompt.clone());
    let answered = model.call(prompt, &run.account, run.deadline).await;
    let reply = match answered {
        Ok((said, misfit)) => {
            let (fault, failure) =
                misfit.map(|misfit| (misfit.for_the_model, misfit.failure)).unzip();
            run.last_failure = failure;
            Ok(run.resources.push(Reply { said, fault })?)
        }
        Err(failure) if failure.code == Code::ModelFailed => {
            let told =
                GuestFailure { code: failure.code.to_string(), message: failure.message.clone() };
            run.last_failure = Some(failure);
            Err(told)
        }
        Err(limit) => return Err(limit.into()),
    };
    Ok((reply,))
}
