//! The `lazaret:agent/files` import: lists, reads and writes files in the granted folders.

use std::collections::BTreeSet;

use lazaret_core::{Effect, Kind};
use serde::{Deserialize, Serialize};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lower};

use super::checkpoint::{GuestFailure, ImportContext, Store, pass, return_to_guest, wait};
use super::interface::Interface;
use crate::call::{ListFiles, Operation, ReadFile, WriteFile, folder};
use crate::policy::Import;
use crate::store::as_record;

#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
struct GuestFolder {
    name: String,
    readable: bool,
    writable: bool,
}

as_record!(GuestFolder);

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap("folders", |mut store, (): ()| {
        let ImportContext { run, callees, .. } = &*pass(&mut store, Import::Files, 0)?;
        let slots: BTreeSet<_> = run.grant.slots(Kind::Files).map(|(slot, _)| slot).collect();
        let folders = slots.into_iter().map(|slot| GuestFolder {
            name: slot.to_owned(),
            readable: folder::granted_folder(run, callees, slot, Effect::Read).is_ok(),
            writable: folder::granted_folder(run, callees, slot, Effect::Write).is_ok(),
        });
        Ok((folders.filter(|folder| folder.readable || folder.writable).collect::<Vec<_>>(),))
    })?;
    interface.func_wrap_async("list", |store, (folder, path)| {
        Box::new(perform_call(store, folder, path, ListFiles))
    })?;
    interface.func_wrap_async("read", |store, (folder, path)| {
        Box::new(perform_call(store, folder, path, ReadFile))
    })?;
    interface.func_wrap_async("write", |store, (folder, path, bytes)| {
        Box::new(perform_call(store, folder, path, WriteFile(bytes)))
    })
}

async fn perform_call<Op: Operation>(
    mut store: Store<'_>,
    folder: String,
    path: String,
    operation: Op,
) -> Result<(Result<Op::Output, GuestFailure>,)> {
    let bytes = folder.len() + path.len() + operation.bytes_given().len();
    let context = pass(&mut store, Import::Files, bytes)?;
    let (run, callees) = (context.run.clone(), context.callees.clone());
    let done =
        wait(&mut store, folder::perform_call(&run, &callees, (folder, path), operation)).await??;
    Ok((return_to_guest(&mut store, done, Op::bytes_taken)?,))
}
