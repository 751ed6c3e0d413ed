//! The `lazaret:agent/children` import: starts child agents and collects their results.

use std::sync::Arc;
use std::time::Duration;

use lazaret_core::{Code, Failure, Outcome};
use serde::{Deserialize, Serialize};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lower, Resource, ResourceType};

use super::checkpoint::{
    GuestFailure, Store, debit, pass, pass_to_parse, recalled, release, return_to_guest, wait,
    wait_off_fiber,
};
use super::interface::Interface;
use crate::children;
use crate::children::seen_by;
use crate::policy::{Child, Import, Verifier};
use crate::report::Way;
use crate::run::Run;
use crate::store::as_record;

struct ChildResource {
    child: Arc<Run>,
    /// The answer as the parent saw it. It is cached so that a second `poll` or `join` does not
    /// seal it again.
    seen: Option<String>,
}

#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
struct GuestOffer {
    name: String,
    description: String,
    #[component(name = "input-schema")]
    input_schema: String,
    background: bool,
}

#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
struct GuestDenial {
    run: String,
    tool: String,
}

type ChildHandle = Resource<ChildResource>;
type ChildReply = Result<String, GuestFailure>;

as_record!(GuestOffer, GuestDenial);

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap("offers", offers)?;
    interface.func_wrap_async("call", |store, (requests,)| Box::new(call(store, requests)))?;
    interface.func_wrap_async("check", |store, (request,)| Box::new(check(store, request)))?;
    for (function, way) in [("spawn", Way::Spawn), ("background", Way::Background)] {
        interface.func_wrap_async(function, move |store, (request,)| {
            Box::new(start(store, request, way))
        })?;
    }
    interface
        .func_wrap_async("branches", |store, arguments| Box::new(branches(store, arguments)))?;
    interface
        .func_wrap_async("speculate", |store, arguments| Box::new(speculate(store, arguments)))?;
    interface.func_wrap("denials", denials)?;

    interface.resource(
        "child",
        ResourceType::host::<ChildResource>(),
        release::<ChildResource>(Import::Children),
    )?;
    interface.func_wrap("[method]child.id", |mut store, (child,)| {
        Ok((child_run(&mut store, &child)?.id.to_string(),))
    })?;
    interface
        .func_wrap_async("[method]child.poll", |store, (child,)| Box::new(poll(store, child)))?;
    interface
        .func_wrap_async("[method]child.join", |store, (child,)| Box::new(join(store, child)))?;
    interface.func_wrap("[method]child.cancel", |mut store, (child,)| {
        child_run(&mut store, &child).map(|child| child.cancel())
    })
}

fn offers(mut store: Store<'_>, (): ()) -> Result<(Vec<GuestOffer>,)> {
    let offers = children::offers(&pass(&mut store, Import::Children, 0)?.run);
    debit(&mut store, offers.iter().map(|(offer, _)| offer.size() as u64).sum())?;
    let offers = offers.into_iter().map(|(offer, background)| GuestOffer {
        name: offer.name,
        description: offer.description,
        input_schema: offer.input_schema,
        background,
    });
    Ok((offers.collect(),))
}

fn denials(mut store: Store<'_>, (): ()) -> Result<(Vec<GuestDenial>,)> {
    let error = recalled::<(Vec<GuestDenial>,)>(&store);
    let mut state = pass(&mut store, Import::Children, 0)?.run.state();
    let count = error.map_or(usize::MAX, |(error,)| error.len()).min(state.denials.len());
    let denials = state.denials.drain(..count);
    Ok((denials.map(|it| GuestDenial { run: it.run.to_string(), tool: it.tool }).collect(),))
}

fn enter<'a>(
    store: &mut Store<'_>,
    texts: impl IntoIterator<Item = &'a String>,
) -> Result<Arc<Run>> {
    let bytes = texts.into_iter().map(|text| size_of::<String>() + text.len()).sum();
    pass_to_parse(store, Import::Children, bytes, "the agent handed its children more at once")
}

/// Parses a child request. The parser's error is discarded because it could quote guest text.
fn parse(request: &str) -> Result<Child, Failure> {
    Child::from_guest(request).ok_or_else(|| {
        Failure::new(
            Code::GuestFailed,
            "the agent's request for a child does not follow the contract",
        )
    })
}

fn parse_all(requests: &[String]) -> Result<Vec<Child>, Failure> {
    requests.iter().map(|request| parse(request)).collect()
}

fn child_run(store: &mut Store<'_>, child: &ChildHandle) -> Result<Arc<Run>> {
    Ok(pass(store, Import::Children, 0)?.resources.get(child)?.child.clone())
}

fn child_reply(store: &mut Store<'_>, child: &ChildHandle, outcome: Outcome) -> Result<ChildReply> {
    let context = pass(store, Import::Children, 0)?;
    let ChildResource { child, seen } = context.resources.get_mut(child)?;
    let result = match (outcome, &seen) {
        (Err(failure), _) => Err(children::error_for_parent(child, &failure)),
        (Ok(_), Some(seen)) => Ok(seen.clone()),
        (Ok(answer), None) => {
            Ok(seen.insert(seen_by(&context.run, child, &answer)?.to_string()).clone())
        }
    };
    return_to_guest(store, result, String::len)
}

async fn call(mut store: Store<'_>, requests: Vec<String>) -> Result<(Vec<ChildReply>,)> {
    let parent = enter(&mut store, &requests)?;
    let calling = async move {
        let results = children::call(&parent, &parse_all(&requests)?).await?.into_iter();
        let seen = results.map(|result| match result {
            Ok((child, answer)) => seen_by(&parent, &child, &answer).map(|it| Ok(it.to_string())),
            Err(error) => Ok(Err(error)),
        });
        seen.collect::<Result<Vec<_>, _>>()
    };
    let results = wait_off_fiber(&mut store, calling).await?.into_iter();
    Ok((results
        .map(|result| return_to_guest(&mut store, result, String::len))
        .collect::<Result<_>>()?,))
}

async fn check(mut store: Store<'_>, request: String) -> Result<(Result<(), GuestFailure>,)> {
    let parent = enter(&mut store, [&request])?;
    let checking = async move { children::check(&parent, &parse(&request)?).await };
    let refusal = wait_off_fiber(&mut store, checking).await?;
    Ok((return_to_guest(&mut store, refusal.map_or(Ok(()), Err), |()| 0)?,))
}

async fn start(mut store: Store<'_>, request: String, way: Way) -> Result<(ChildHandle,)> {
    let parent = enter(&mut store, [&request])?;
    let child =
        wait(&mut store, async { children::start_one(&parent, &parse(&request)?, way) }).await??;
    Ok((pass(&mut store, Import::Children, 0)?
        .resources
        .push(ChildResource { child, seen: None })?,))
}

/// After a resume, each poll reports the child as running or ended exactly as it did before.
async fn poll(mut store: Store<'_>, child: ChildHandle) -> Result<(Option<ChildReply>,)> {
    let run = child_run(&mut store, &child)?;
    let outcome = match recalled::<(Option<ChildReply>,)>(&store) {
        Some((Some(_),)) => Some(wait(&mut store, run.join()).await?),
        Some((None,)) => None,
        None => run.poll(),
    };
    Ok((outcome.map(|outcome| child_reply(&mut store, &child, outcome)).transpose()?,))
}

async fn join(mut store: Store<'_>, child: ChildHandle) -> Result<(ChildReply,)> {
    let run = child_run(&mut store, &child)?;
    let outcome = wait(&mut store, run.join()).await?;
    Ok((child_reply(&mut store, &child, outcome)?,))
}

async fn branches(
    mut store: Store<'_>,
    (requests, agree): (Vec<String>, Vec<String>),
) -> Result<(String,)> {
    let parent = enter(&mut store, requests.iter().chain(&agree))?;
    let running = async move {
        let ended = children::branches(&parent, &parse_all(&requests)?, &agree).await?;
        Ok(children::branches_as_json(&ended, Some(&parent))?.to_string())
    };
    let json = wait_off_fiber(&mut store, running).await?;
    debit(&mut store, json.len() as u64).map(|()| (json,))
}

async fn speculate(
    mut store: Store<'_>,
    (alternatives, verifier, milliseconds): (Vec<String>, String, Option<u32>),
) -> Result<(String,)> {
    let parent = enter(&mut store, alternatives.iter().chain([&verifier]))?;
    let racing = async move {
        let mut verifier = Verifier::agent(parse(&verifier)?);
        if let Some(milliseconds) = milliseconds {
            verifier = verifier.timeout(Duration::from_millis(milliseconds.into()));
        }
        let raced = children::speculate(&parent, &parse_all(&alternatives)?, &verifier).await?;
        Ok(children::race_as_json(&raced, Some(&parent))?.to_string())
    };
    let json = wait_off_fiber(&mut store, racing).await?;
    debit(&mut store, json.len() as u64).map(|()| (json,))
}
