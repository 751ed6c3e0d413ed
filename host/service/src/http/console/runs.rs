//! The list of runs, with its filters and its search.

use std::collections::BTreeSet;

use axum::response::Response;
use lazaret::Usd;
use lazaret::journal::{About, Summary};
use maud::{Markup, html};

use super::access::Visitor;
use super::layout::{Page, Section};
use super::text::{STATUSES, ago, message, query, sentence, status, theirs_briefly};
use crate::http::errors::Params;
use crate::refusal::Refusal;
use crate::service::{RunPage, RunQuery};

pub(super) async fn page(visitor: Visitor, query: Result<Params<RunQuery>, Refusal>) -> Response {
    visitor.show(async { list(&visitor, &query?.0).await }.await).await
}

async fn list(visitor: &Visitor, asked: &RunQuery) -> Result<Page, Refusal> {
    let (service, viewer) = (&visitor.service, &visitor.person.tenant);
    let RunPage { runs, next } = service.runs(viewer, asked).await?;
    let RunQuery { tenant, agent, status, code, search, since, until, before, limit: _ } = asked;
    let filters = [
        ("search", search),
        ("status", status),
        ("tenant", tenant),
        ("agent", agent),
        ("code", code),
        ("since", since),
        ("until", until),
    ];
    let filters = filters.map(|(key, value)| (key, value.as_deref().filter(|it| !it.is_empty())));
    let (seen, next) = (service.seen_by(viewer), next.map(|run| run.to_string()));
    let agents =
        BTreeSet::from_iter(seen.iter().flat_map(|it| it.agents.keys()).map(|it| (&**it, &**it)));
    let unseen =
        service.tenants.iter().find(|it| it.mailbox.is_some()).filter(|_| viewer.reads.is_empty());
    let body = html! {
        h1 { "Runs" }
        form.filters method="get" action="/console/runs" role="search" {
            div.field.wide {
                label for="search" { "Search" }
                input #search type="search" name="search" value=[search] placeholder="Sender, subject, error or run id" accesskey="4";
            }
            (choice("status", "Status", status, STATUSES.map(|(value, _, words)| (value, words))))
            button { "Show" }
            details open[filters.iter().skip(2).any(|(_, value)| value.is_some())] {
                summary { "More filters" }
                div.more {
                    (choice("tenant", "Mailbox or token", tenant, seen.iter().map(|it| (&*it.name, &*it.name))))
                    (choice("agent", "Agent", agent, agents))
                    div.field { label for="code" { "Error code" } input #code name="code" value=[code]; }
                    div.field { label for="since" { "From" } input #since type="date" name="since" value=[since]; }
                    div.field { label for="until" { "Before" } input #until type="date" name="until" value=[until]; }
                }
            }
        }
        @if runs.is_empty() {
            p.card.empty {
                @if filters.iter().any(|(_, value)| value.is_some()) { strong { "No run matches." } " A search finds whole words. " a href="/console/runs" { "Show all runs" } }
                @else { strong { "There are no runs yet." } }
                @if unseen.is_some() { " To see a mailbox's runs, a token needs that mailbox in its " code { "reads" } "." }
            }
        }
        ol.rows { @for run in &runs { (row(run)) } }
        p.pages {
            @if before.is_some() { a href={ "/console/runs?" (query(filters)) } { "← Newest" } }
            @if next.is_some() { a rel="next" href={ "/console/runs?" (query(filters.into_iter().chain([("before", next.as_deref())]))) } { "Older →" } }
        }
    };
    Ok(Page::new("Runs", body).under(Section::Runs))
}

fn choice<'a>(
    key: &str,
    label: &str,
    chosen: &Option<String>,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        div.field {
            label for=(key) { (label) }
            select id=(key) name=(key) {
                option value="" { "Any" }
                @for (value, words) in options { option value=(value) selected[chosen.as_deref() == Some(value)] { (words) } }
            }
        }
    }
}

fn row(run: &Summary) -> Markup {
    let About { source, sender, subject, error_message } = &run.about;
    html! {
        li.row {
            div.what {
                p {
                    a.main href={ "/console/runs/" (run.run) } { (run.agent) }
                    @if let Some(sender) = sender { " " (theirs_briefly(sender)) }
                    @if let Some(about) = subject.as_ref().or(source.as_ref()).filter(|it| !it.is_empty()) { " " (theirs_briefly(about)) }
                }
                @if let Some(error) = error_message.as_ref().filter(|_| run.status != "suspended") { p.small.clamped { (message(&sentence(error))) } }
            }
            div.when {
                span { (status(&run.status, run.code.as_deref())) }
                span.small { (run.caller.as_deref().unwrap_or_default()) " · " (ago(run.started_unix_ms)) " · " (Usd(run.spend.cost_micros)) }
            }
        }
    }
}
