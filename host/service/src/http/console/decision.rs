//! Takes an approver's answer from the form of a call.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use lazaret::front::ApprovalVerdict;
use lazaret::journal::CallId;
use lazaret::review::readable;
use lazaret_core::json;
use lazaret_core::text::excerpt;
use serde_json::{Map, Value};

use super::access::{Fields, Form, Visitor};
use super::call::{Rejected, of_call};
use super::layout::with_status_of;
use super::text::plain;
use crate::http::errors::Segment;
use crate::refusal::{Kind, Refusal};

/// How long the next page waits for the run, so that it can show what the answer led to.
pub(super) const PATIENCE: Duration = Duration::from_millis(1_500);

/// An agent may have chosen an argument's name, so a field is named by its place.
pub(super) fn field_name(index: usize) -> String {
    format!("argument-{index}")
}

pub(super) fn field_text(value: &Value) -> String {
    readable(&plain(value))
}

pub(super) async fn decide(Segment(call): Segment, Form { visitor, fields }: Form) -> Response {
    let call = call.parse().ok();
    match answer(&visitor, call, &fields).await {
        Ok(call) => Redirect::to(&format!("/console/approvals?answered={call}")).into_response(),
        Err(Refusal { kind, message, .. }) => {
            match of_call(&visitor, call, Some(Rejected { cause: &message, fields: &fields })).await
            {
                Ok(page) => with_status_of(
                    if kind == Kind::NotFound { Kind::Conflict } else { kind },
                    visitor.show(Ok(page)).await,
                ),
                Err(refusal) => visitor.refused(refusal),
            }
        }
    }
}

async fn answer(
    Visitor { service, person, .. }: &Visitor,
    call: Option<CallId>,
    fields: &Fields,
) -> Result<CallId, Refusal> {
    let asked = service.case(&person.tenant, call, false).await?.asked;
    let verdict = match fields.get("action") {
        Some("approve") => ApprovalVerdict::Approve,
        Some("deny") => ApprovalVerdict::Deny(
            fields.get("reason").map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned),
        ),
        Some("change") => ApprovalVerdict::Change(changed(&asked.question.arguments, fields)?),
        _ => return Err(Kind::InvalidInput.because("the form has no answer in it")),
    };
    let is_a_change = matches!(verdict, ApprovalVerdict::Change(_));
    let live = service.answer(person, call, verdict).await?;
    _ = tokio::time::timeout(PATIENCE, live.end()).await;
    let now = if is_a_change {
        Some(service.case(&person.tenant, call, false).await?.asked)
    } else {
        None
    };
    match now.filter(|it| it.is_open) {
        Some(again) => Err(Kind::InvalidInput.because(
            again.question.reasons.first().map_or("the change was refused", String::as_str),
        )),
        None => Ok(asked.call),
    }
}

/// Each argument keeps its type. One whose field was not touched keeps its exact value.
fn changed(arguments: &Value, fields: &Fields) -> Result<Map<String, Value>, Refusal> {
    let mut changed = Map::new();
    for (index, (key, original)) in arguments.as_object().into_iter().flatten().enumerate() {
        let unfit = |what: &str| {
            Kind::InvalidInput
                .because(format_args!("`{}` must be {what}, so nothing was done", excerpt(key)))
        };
        let value = match (
            fields.get(&field_name(index)).filter(|typed| *typed != field_text(original)),
            original,
        ) {
            (None, _) => original.clone(),
            (Some(typed), Value::String(_)) => typed.into(),
            (Some(typed), Value::Number(_)) => json::parse(typed)
                .ok()
                .filter(Value::is_number)
                .ok_or_else(|| unfit("a number such as 1234.50, with no comma or currency"))?,
            (Some(typed), _) => json::parse(typed).map_err(|_| unfit("written as JSON"))?,
        };
        changed.insert(key.clone(), value);
    }
    match arguments.as_object() == Some(&changed) {
        true => Err(Kind::InvalidInput.because(
            "no argument was changed, so nothing was done; use Approve for the call as it is",
        )),
        false => Ok(changed),
    }
}
