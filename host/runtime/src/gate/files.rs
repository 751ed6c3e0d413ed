//! `lazaret:agent/files`.

use std::collections::BTreeSet;

use lazaret_core::capability::Kind;
use serde::{Deserialize, Serialize};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lower};

use super::checkpoint::{GuestFailure, Store, hand_back, pass, wait};
use super::{Import, Interface};
use crate::folder::{self, List, Operation, Read, Write};

#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
struct GuestFolder {
    name: String,
    readable: bool,
    writable: bool,
}

crate::tape::as_record!(GuestFolder);

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap("folders", |mut store, (): ()| {
        let run = &pass(&mut store, Import::Files, 0)?.run;
        let slots: BTreeSet<_> = run.grant.slots(Kind::Files).map(|(slot, _)| slot).collect();
        let folders = slots.into_iter().map(|slot| GuestFolder {
            name: slot.to_owned(),
            readable: folder::reach::<Read>(run, slot).is_ok(),
            writable: folder::reach::<Write>(run, slot).is_ok(),
        });
        Ok((folders.filter(|folder| folder.readable || folder.writable).collect::<Vec<_>>(),))
    })?;
    interface.func_wrap_async("list", |store, (folder, path)| {
        Box::new(carry_out(store, folder, path, List))
    })?;
    interface.func_wrap_async("read", |store, (folder, path)| {
        Box::new(carry_out(store, folder, path, Read))
    })?;
    interface.func_wrap_async("write", |store, (folder, path, bytes)| {
        Box::new(carry_out(store, folder, path, Write(bytes)))
    })
}

async fn carry_out<Op: Operation>(
    mut store: Store<'_>,
    folder: String,
    path: String,
    operation: Op,
) -> Result<(Result<Op::Output, GuestFailure>,)> {
    let bytes = folder.len() + path.len() + operation.bytes_given().len();
    let run = pass(&mut store, Import::Files, bytes)?.run.clone();
    let done = wait(&mut store, folder::carry_out(&run, &folder, path, operation)).await??;
    Ok((hand_back(&mut store, done, Op::bytes_taken)?,))
}
