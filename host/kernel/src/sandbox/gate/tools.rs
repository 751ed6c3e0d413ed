//! The `lazaret:agent/tools` import: lists tools, starts calls and waits for their results.

use lazaret_core::{json, revealed};
use wasmtime::Result;
use wasmtime::component::{Resource, ResourceType};

use super::checkpoint::{GuestFailure, Store, debit, pass, release, return_to_guest, wait};
use super::interface::Interface;
use crate::call::{Offer, PendingCall, ToolResult, tool};
use crate::policy::Import;
use crate::report::RecoverableError;

enum CallResource {
    /// With the bits that the run learns if the call fails.
    Underway(PendingCall<ToolResult>, f64),
    Ended(Result<String, RecoverableError>),
}

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap("offers", |mut store, (): ()| {
        let context = pass(&mut store, Import::Tools, 0)?;
        let offers = tool::offers(&context.run, &context.callees);
        debit(&mut store, offers.iter().map(Offer::size).sum::<usize>() as u64)?;
        Ok((offers,))
    })?;
    interface.resource(
        "call",
        ResourceType::host::<CallResource>(),
        release::<CallResource>(Import::Tools),
    )?;
    interface.func_wrap(
        "[constructor]call",
        |mut store, (name, arguments): (String, String)| {
            let context = pass(&mut store, Import::Tools, name.len() + arguments.len())?;
            // Written out again, since an escape could hide a handle.
            let plain = || Some(json::parse(&arguments).ok()?.to_string());
            let price =
                if context.run.may_be_probing_with(plain) { revealed::REFUSAL } else { 0.0 };
            let call = tool::begin(&context.run, &context.callees, &name, arguments)?;
            let call = CallResource::Underway(call, price);
            Ok((context.resources.push(call)?,))
        },
    )?;
    interface.func_wrap_async("[method]call.wait", |store, (call,)| Box::new(result(store, call)))
}

async fn result(
    mut store: Store<'_>,
    call: Resource<CallResource>,
) -> Result<(Result<String, GuestFailure>,)> {
    let placeholder = CallResource::Ended(Ok(String::new()));
    let context = pass(&mut store, Import::Tools, 0)?;
    let (run, held) = (context.run.clone(), context.resources.get_mut(&call)?);
    let ended = match std::mem::replace(held, placeholder) {
        CallResource::Ended(ended) => ended,
        CallResource::Underway(underway, price) => match wait(&mut store, underway.end()).await?? {
            Ok(fetched) => Ok(fetched.seen_by(&pass(&mut store, Import::Tools, 0)?.run)?),
            Err(error) => {
                run.learn(price);
                Err(error)
            }
        },
    };
    *pass(&mut store, Import::Tools, 0)?.resources.get_mut(&call)? =
        CallResource::Ended(ended.clone());
    Ok((return_to_guest(&mut store, ended, String::len)?,))
}
