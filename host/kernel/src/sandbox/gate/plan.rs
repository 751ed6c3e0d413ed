//! The imports of the package `lazaret:plan`, which only the plan guest gets: `ask`, `compute` and `planner`.

use std::sync::Arc;

use lazaret_core::revealed;
use serde::{Deserialize, Serialize};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lift};

use super::checkpoint::{
    GuestFailure, Store, pass, pass_to_parse, return_to_guest, wait, wait_off_fiber,
};
use super::interface::Interface;
use super::model::weight_of_schema;
use crate::children;
use crate::policy::Import;
use crate::report::{CallError, RecoverableError};
use crate::run::{Run, checked};
use crate::store::as_record;

#[derive(ComponentType, Lift, Serialize, Deserialize)]
#[component(record)]
struct Question {
    text: String,
    data: String,
    schema: String,
}

#[derive(ComponentType, Lift, Serialize, Deserialize)]
#[component(record)]
struct Piece {
    source: String,
    values: String,
}

as_record!(Question, Piece);

type Replies = (Vec<Result<String, GuestFailure>>,);

pub(super) fn link_ask(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap_async("ask", |store, (questions,)| Box::new(ask(store, questions)))
}

pub(super) fn link_compute(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap_async("compute", |store, (pieces,)| Box::new(compute(store, pieces)))
}

pub(super) fn link_planner(interface: &mut Interface<'_>) -> Result<()> {
    interface.func_wrap_async("write", |store, (): ()| Box::new(write(store)))?;
    interface.func_wrap_async("repair", |store, arguments| Box::new(repair(store, arguments)))?;
    interface.func_wrap_async("accepts", |store, (output,)| Box::new(accepts(store, output)))
}

fn enter(store: &mut Store<'_>, import: Import, texts: &[String]) -> Result<Arc<Run>> {
    let bytes = texts.iter().map(|text| size_of::<String>() + text.len()).sum();
    pass_to_parse(store, import, bytes, "the plan handed its children more at once")
}

fn replies(store: &mut Store<'_>, all: Vec<Result<String, RecoverableError>>) -> Result<Replies> {
    Ok((all
        .into_iter()
        .map(|it| return_to_guest(store, it, String::len))
        .collect::<Result<_>>()?,))
}

async fn ask(mut store: Store<'_>, questions: Vec<Question>) -> Result<Replies> {
    pass(&mut store, Import::Ask, questions.iter().map(|it| weight_of_schema(&it.schema)).sum())?;
    let questions = Vec::from_iter(questions.into_iter().map(|it| [it.text, it.data, it.schema]));
    let run = enter(&mut store, Import::Ask, questions.as_flattened())?;
    let all =
        wait_off_fiber(&mut store, async move { children::ask(&run, questions).await }).await?;
    replies(&mut store, all)
}

async fn compute(mut store: Store<'_>, pieces: Vec<Piece>) -> Result<Replies> {
    let pieces = Vec::from_iter(pieces.into_iter().map(|it| [it.source, it.values]));
    let run = enter(&mut store, Import::Compute, pieces.as_flattened())?;
    let all =
        wait_off_fiber(&mut store, async move { children::compute(&run, pieces).await }).await?;
    replies(&mut store, all)
}

async fn write(mut store: Store<'_>) -> Result<(Result<String, GuestFailure>,)> {
    let context = pass(&mut store, Import::Planner, 0)?;
    let (run, callees, mut planner) =
        (context.run.clone(), context.callees.clone(), std::mem::take(&mut context.planner));
    let written = wait(&mut store, planner.write(&run, &callees)).await?;
    pass(&mut store, Import::Planner, 0)?.planner = planner;
    Ok((return_to_guest(&mut store, recoverable(written)?, String::len)?,))
}

async fn repair(
    mut store: Store<'_>,
    (code, line): (String, u32),
) -> Result<(Result<Option<String>, GuestFailure>,)> {
    let context = pass(&mut store, Import::Planner, code.len())?;
    let (run, callees, mut planner) =
        (context.run.clone(), context.callees.clone(), std::mem::take(&mut context.planner));
    let written = wait(&mut store, planner.repair(&run, &callees, (&code, line))).await?;
    pass(&mut store, Import::Planner, 0)?.planner = planner;
    let size = |plan: &Option<String>| plan.as_ref().map_or(0, String::len);
    Ok((return_to_guest(&mut store, recoverable(written)?, size)?,))
}

fn recoverable<T>(result: Result<T, CallError>) -> Result<Result<T, RecoverableError>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(CallError::Recoverable(error)) => Ok(Err(error)),
        Err(CallError::Fatal(failure)) => Err(failure.into()),
    }
}

async fn accepts(mut store: Store<'_>, output: String) -> Result<(bool,)> {
    let run = pass(&mut store, Import::Planner, output.len())?.run.clone();
    if output.len() > run.grant.limits.output_size.bytes() {
        return Ok((false,));
    }
    let judge = run.clone();
    let judging = checked(false, run.deadline(), move |late| judge.validate_output(&output, late));
    let is_accepted = wait(&mut store, judging).await??.is_ok();
    // The answer can depend on the text behind handles in the output.
    if run.has_handles() {
        run.learn(revealed::SUCCESS_OR_FAILURE);
    }
    Ok((is_accepted,))
}
