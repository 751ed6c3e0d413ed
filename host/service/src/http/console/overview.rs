//! The overview: volume, spend, failures, quotas, and the health of each mailbox and model.

use std::cmp::Reverse;

use axum::response::Response;
use lazaret::front::QuotaUsage;
use lazaret::{Count, Usd};
use lazaret_core::text::counted;
use maud::{Markup, html};

use super::access::Visitor;
use super::layout::{Page, Section};
use super::text::{ago, message, name, now, query, sentence, span};
use crate::service::{Day, Overview};
use crate::tenant::{MailboxHealth, MailboxState};
use crate::wording;

pub(super) async fn page(visitor: Visitor) -> Response {
    let overview = visitor.service.overview(&visitor.person.tenant).await;
    visitor.show(overview.map(|it| Page::new("Overview", body(&it)).under(Section::Overview))).await
}

fn date(day: &Day) -> String {
    wording::time(day.start_unix_ms).chars().take(10).collect()
}

fn body(overview: &Overview) -> Markup {
    let (days, today) = (&overview.days, overview.days.last().copied().unwrap_or_default());
    let sum = |part: fn(&Day) -> u64| days.iter().map(part).fold(0, u64::saturating_add);
    let mut failures = Vec::from_iter(&overview.failures);
    failures.sort_by_key(|(_, runs)| Reverse(**runs));
    let since = days.first().map(date);
    let tile = |figure: String, words: &str, filter: String, is_alarming: bool| {
        html! {
            a.card.tile.alarm[is_alarming] href={ "/console/runs?" (filter) } { strong { (figure) } span { (words) } }
        }
    };
    html! {
        h1 { "Overview" }
        div.tiles {
            (tile(Count(today.runs).to_string(), "runs today", format!("since={}", date(&today)), false))
            (tile(Usd(today.cost_micros).to_string(), "spent today", format!("since={}", date(&today)), false))
            (tile(Count(overview.suspended).to_string(), "waiting", "status=suspended".to_owned(), false))
            (tile(Count(overview.outcome_unknown).to_string(), "with a write in doubt", "status=outcome_unknown".to_owned(), overview.outcome_unknown > 0))
        }
        div.columns {
            div {
                section.card {
                    h2 { "The last " (days.len()) " days" }
                    p.small { (counted(sum(|it| it.runs), "run")) ", of which " (Count(sum(|it| it.failed))) " failed. They cost " (Usd(sum(|it| it.cost_micros))) "." }
                    (chart(days))
                }
                section.card {
                    h2 { "Failures by code" }
                    @if failures.is_empty() { p.small { "No run has failed in those days." } }
                    table { @for (code, runs) in failures {
                        tr { td { a href={ "/console/runs?" (query([("code", Some(&**code)), ("since", since.as_deref())])) } { (name(code)) } } td.number { (Count(*runs)) } }
                    } }
                }
            }
            div {
                section.card {
                    h2 { "Health" }
                    table {
                        @for (name, health) in &overview.mailboxes { (mailbox(name, health)) }
                        @for (name, is_up) in &overview.models {
                            tr { td { "Model " code { (name) } } td.number { @if *is_up { span.badge.good { "No outage" } } @else { span.badge.bad { "Down" } } } }
                        }
                        @for name in &overview.tools_down { tr { td { "Tool " code { (name) } } td.number { span.badge.bad { "Down" } } } }
                    }
                    @if overview.mailboxes.is_empty() && overview.models.is_empty() { p.small { "Your token sees no mailbox and no model." } }
                }
                @if !overview.quotas.is_empty() {
                    section.card { h2 { "Quotas" } @for usage in &overview.quotas { (quota(usage)) } }
                }
            }
        }
    }
}

/// The figures are in a table too, for whoever cannot use the picture.
fn chart(days: &[Day]) -> Markup {
    let most = days.iter().map(|day| day.runs).max().unwrap_or(0).max(1);
    let height = |runs: u64| (runs * 100).div_ceil(most);
    html! {
        svg.chart viewBox={ "0 0 " (days.len() * 10) " 100" } preserveAspectRatio="none" role="img" aria-label="Runs on each day" {
            @for (index, day) in days.iter().enumerate() {
                g {
                    title { (date(day)) ": " (counted(day.runs, "run")) ", " (Count(day.failed)) " failed" }
                    @for (class, runs) in [("all", day.runs), ("failed", day.failed)] {
                        rect class=(class) x=(index * 10 + 1) y=(100 - height(runs)) width="8" height=(height(runs)) {}
                    }
                }
            }
        }
        p.axis.small { span { (days.first().map(date).unwrap_or_default()) } span { "today" } }
        details {
            summary { "The figures for each day" }
            table {
                tr { th { "Day" } @for heading in ["Runs", "Answered", "Failed", "Cost"] { th.number { (heading) } } }
                @for day in days.iter().rev() {
                    tr { td { (date(day)) } @for count in [day.runs, day.answered, day.failed] { td.number { (Count(count)) } } td.number { (Usd(day.cost_micros)) } }
                }
            }
        }
    }
}

fn mailbox(
    name: &str,
    MailboxHealth { state, checked_unix_ms, backlog, cause }: &MailboxHealth,
) -> Markup {
    let (tone, words) = match state {
        MailboxState::Starting => ("quiet", "Starting"),
        MailboxState::Watching => ("good", "Watching"),
        MailboxState::Standby => ("quiet", "Watched by another process"),
        MailboxState::Failing => ("bad", "Failing"),
    };
    html! {
        tr {
            td {
                "Mailbox " code { (name) }
                p.small {
                    @if let Some(checked) = checked_unix_ms { "Checked " (ago(*checked)) ". " }
                    @if *backlog > 0 { "It has " (counted(*backlog as u64, "mail")) " still to read. " }
                    @if let Some(cause) = cause { (message(&sentence(cause))) }
                }
            }
            td.number { span.badge.(tone) { (words) } }
        }
    }
}

fn quota(
    QuotaUsage { tool, per, sum, every, maximum, used, keys, resets_unix_ms, .. }: &QuotaUsage,
) -> Markup {
    html! {
        div.quota {
            p {
                strong { (tool) } ": "
                @match sum { Some(sum) => { (maximum) " in " code { (sum) } } None => (counted(*maximum as u64, "call")) }
                @if let Some(per) = per { " per " code { (per) } }
                @match every { Some(period) => { ", each " (period.as_str()) } None => ", ever" }
            }
            @if per.is_none() { meter value=(used) max=(maximum) high=(0.8 * maximum) optimum="0" aria-label="Used" {} }
            p.small {
                @if per.is_none() { (used) " of " (maximum) " is used. " }
                @else { "It has counts for " @if *keys == u64::from(Overview::MAX_KEYS) { "at least " } (counted(*keys, "different value")) ". " }
                @if let Some(resets) = resets_unix_ms { "It starts again in " (span(resets.saturating_sub(now()))) "." }
            }
        }
    }
}
