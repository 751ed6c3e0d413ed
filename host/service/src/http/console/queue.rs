//! The queue of calls that wait for the visitor, oldest first.

use std::collections::HashMap;

use axum::response::{IntoResponse, Redirect, Response};
use lazaret::journal::{About, Asked};
use lazaret::{Count, RunId};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visitor;
use super::call::{sequel, tone, why_it_waits};
use super::layout::{Page, Section};
use super::text::{members, message, now, sentence, span, theirs_briefly};
use crate::http::errors::Params;
use crate::refusal::Refusal;
use crate::service::answer_to;

const RUNS_ON_A_PAGE: usize = 20;
const REFRESH_SECONDS: u32 = 15;

#[derive(Default, Deserialize)]
pub(super) struct Query {
    after: Option<RunId>,
    /// The call that the visitor has just answered.
    answered: Option<String>,
    /// Whether the page loads itself again.
    live: Option<String>,
}

pub(super) async fn home(visitor: Visitor) -> Response {
    match visitor.person.tenant.approves.is_empty() {
        true => Redirect::to("/console/runs").into_response(),
        false => visitor.show(queue(&visitor, Query::default()).await).await,
    }
}

pub(super) async fn page(visitor: Visitor, query: Result<Params<Query>, Refusal>) -> Response {
    visitor.show(async { queue(&visitor, query?.0).await }.await).await
}

async fn queue(visitor: &Visitor, Query { after, answered, live }: Query) -> Result<Page, Refusal> {
    let (service, tenant) = (&visitor.service, &visitor.person.tenant);
    let (calls, has_more) = service.approvals(tenant, after, RUNS_ON_A_PAGE).await?;
    let readable = calls.iter().filter(|(_, owner)| tenant.reads.contains(owner));
    let runs = Vec::from_iter(readable.map(|(asked, _)| asked.run));
    let abouts = service.journal(move |journal| {
        runs.into_iter()
            .map(|run| Ok((run, journal.about(run)?)))
            .collect::<Result<HashMap<_, _>, _>>()
    });
    let abouts = abouts.await?;
    // The notice is read from the journal, so a link cannot make the page claim what did not happen.
    let mut notice = None;
    if let Some(call) = answered.and_then(|call| call.parse().ok()) {
        notice = service
            .case(tenant, Some(call), false)
            .await
            .ok()
            .and_then(|case| Some((answer_to(&case.asked)?, case)));
    }
    let body = html! {
        @if let Some((outcome, case)) = &notice {
            p.notice.(tone(&case.asked)) role="status" {
                "The call to " code { (case.asked.question.tool) } " is answered: " (outcome) ". " (sequel(&case.asked)) " "
                a href={ "/console/approvals/" (case.asked.call) } { "See it" }
            }
        }
        div.heading {
            h1 { "Approvals" }
            @if live.is_some() { a href="/console/approvals" { "Stop refreshing" } }
            @else { a href="/console/approvals?live" { "Refresh every " (Count(REFRESH_SECONDS.into())) " seconds" } }
        }
        @if calls.is_empty() {
            p.card.empty { strong { "Nothing waits for you." } " A call appears here when a rule asks for a person." }
        }
        ol.rows {
            @for (index, (asked, owner)) in calls.iter().enumerate() {
                (row(asked, owner, abouts.get(&asked.run), index == 0 && notice.is_some()))
            }
        }
        p.pages {
            @if after.is_some() { a href="/console/approvals" { "← Oldest" } }
            @if let Some((last, _)) = calls.last().filter(|_| has_more) { a rel="next" href={ "/console/approvals?after=" (last.run) } { "Newer →" } }
        }
    };
    let refresh = live.map(|_| (REFRESH_SECONDS, "/console/approvals?live".to_owned()));
    Ok(Page::new("Approvals", body).under(Section::Approvals).refreshing(refresh))
}

/// After an answer the next call has the focus, so that Enter opens it.
fn row(
    Asked { call, run, question, .. }: &Asked,
    tenant: &str,
    about: Option<&About>,
    has_focus: bool,
) -> Markup {
    let waited = now().saturating_sub(question.asked_unix_ms.unwrap_or(run.unix_ms()));
    html! {
        li.row {
            div.what {
                p { a.main href={ "/console/approvals/" (call) } autofocus[has_focus] { (question.tool) } " " (members(&question.arguments)) }
                @if let Some(About { sender: Some(sender), subject, .. }) = about {
                    p.small { "From " (theirs_briefly(sender)) @if let Some(subject) = subject { " about " (theirs_briefly(subject)) } }
                }
                @for reason in why_it_waits(question).iter().take(2) { p.small { (message(&sentence(reason))) } }
            }
            div.when {
                @if question.has_expired() { span.badge.bad { "Expired" } }
                @else { span.badge.(if waited > 3_600_000 { "waits" } else { "quiet" }) { "Waiting " (span(waited)) } }
                span.small { (tenant) }
            }
        }
    }
}
