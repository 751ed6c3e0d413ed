//! The `lazaret:agent/selection` import: takes handles apart, and reveals closed values.

use std::sync::Arc;

use serde_json::Value;
use wasmtime::Result;

use super::checkpoint::{
    GuestFailure, Store, pass, pass_to_parse, return_to_guest, wait_off_fiber,
};
use super::interface::Interface;
use super::model::weight_of_schema;
use crate::policy::Import;
use crate::report::RecoverableError;
use crate::run::{ClosedSchema, Run};

/// How many compiled schemas one sandbox keeps. A loop over rows uses the same few again and again.
const KEPT_SCHEMAS: usize = 64;

type Reply = (Result<String, GuestFailure>,);

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap_async("select", |store, arguments| Box::new(select(store, arguments)))?;
    interface.func_wrap_async("items", |store, (value,)| Box::new(items(store, value)))?;
    interface.func_wrap_async("reveal", |store, arguments| Box::new(reveal(store, arguments)))
}

fn enter(store: &mut Store<'_>, bytes: usize) -> Result<Arc<Run>> {
    pass_to_parse(store, Import::Selection, bytes, "the agent selected from a value that is larger")
}

fn reply(store: &mut Store<'_>, result: Result<Value, RecoverableError>) -> Result<Reply> {
    pass(store, Import::Selection, 0)?.run.check_running()?;
    Ok((return_to_guest(store, result.map(|it| it.to_string()), String::len)?,))
}

async fn select(mut store: Store<'_>, (value, pointer): (String, String)) -> Result<Reply> {
    let part = enter(&mut store, value.len() + pointer.len())?.select(&value, &pointer).await?;
    reply(&mut store, part)
}

async fn items(mut store: Store<'_>, value: String) -> Result<Reply> {
    let items = match enter(&mut store, value.len())?.find_items(&value).await {
        // Handles take the host's memory, so they count against the quota before they are made.
        Ok(it) => {
            Ok(pass(&mut store, Import::Selection, it.size_of_handles())?.run.seal_items(it)?)
        }
        Err(error) => Err(error),
    };
    reply(&mut store, items)
}

async fn reveal(mut store: Store<'_>, (value, schema): (String, String)) -> Result<Reply> {
    let run = enter(&mut store, value.len() + schema.len())?;
    let revealed = match closed(&mut store, schema).await? {
        Ok(it) => wait_off_fiber(&mut store, async move { run.reveal(&value, it).await }).await?,
        Err(error) => Err(error),
    };
    reply(&mut store, revealed)
}

async fn closed(
    store: &mut Store<'_>,
    text: String,
) -> Result<Result<Arc<ClosedSchema>, RecoverableError>> {
    if let Some(known) = pass(store, Import::Selection, 0)?.closed_schemas.get(&text) {
        return Ok(Ok(known.clone()));
    }
    // The charge is the same if another run has compiled it, so that fuel does not depend on other runs.
    let run = pass(store, Import::Selection, weight_of_schema(&text))?.run.clone();
    let compiled = run.tree().job.environment.closed_schema(&text).await;
    if let Ok(it) = &compiled {
        let kept =
            &mut pass(store, Import::Selection, it.schema.bytes_of_patterns())?.closed_schemas;
        if kept.len() == KEPT_SCHEMAS {
            kept.clear();
        }
        kept.insert(text, it.clone());
    }
    Ok(compiled)
}
