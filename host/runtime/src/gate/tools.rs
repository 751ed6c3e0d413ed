//! `lazaret:agent/tools`.

use wasmtime::Result;
use wasmtime::component::{Resource, ResourceType};

use super::checkpoint::{GuestFailure, Store, debit, hand_back, pass, release, wait};
use super::{Import, Interface};
use crate::effect::Underway;
use crate::told::{Offer, Told};
use crate::tool;

enum Call {
    Underway(Underway<tool::Fetched>),
    Ended(Result<String, Told>),
}

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap("offers", |mut store, (): ()| {
        let offers = tool::offers(&pass(&mut store, Import::Tools, 0)?.node);
        debit(&mut store, offers.iter().map(Offer::size).sum::<usize>() as u64)?;
        Ok((offers,))
    })?;
    interface.resource("call", ResourceType::host::<Call>(), release::<Call>(Import::Tools))?;
    interface.func_wrap(
        "[constructor]call",
        |mut store, (name, arguments): (String, String)| {
            let run = pass(&mut store, Import::Tools, name.len() + arguments.len())?;
            let call = Call::Underway(tool::begin(&run.node, &name, arguments)?);
            Ok((run.resources.push(call)?,))
        },
    )?;
    interface.func_wrap_async("[method]call.wait", |store, (call,)| Box::new(result(store, call)))
}

async fn result(
    mut store: Store<'_>,
    call: Resource<Call>,
) -> Result<(Result<String, GuestFailure>,)> {
    let placeholder = Call::Ended(Ok(String::new()));
    let held = pass(&mut store, Import::Tools, 0)?.resources.get_mut(&call)?;
    let ended = match std::mem::replace(held, placeholder) {
        Call::Ended(ended) => ended,
        Call::Underway(underway) => match wait(&mut store, underway.end()).await?? {
            Ok(fetched) => Ok(fetched.seen_by(&pass(&mut store, Import::Tools, 0)?.node)?),
            Err(told) => Err(told),
        },
    };
    *pass(&mut store, Import::Tools, 0)?.resources.get_mut(&call)? = Call::Ended(ended.clone());
    Ok((hand_back(&mut store, ended, String::len)?,))
}
