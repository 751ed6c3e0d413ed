//! The page of one run: its result, its tree and its cost, with the buttons to cancel, settle and retry it.

use axum::response::{IntoResponse, Redirect, Response};
use lazaret::journal::{Asked, Finding};
use lazaret::review::readable;
use lazaret::{Count, RunId, Spend, Usd};
use lazaret_core::json;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::{Fields, Form, Visitor};
use super::decision::PATIENCE;
use super::layout::{Page, Section};
use super::text::{ago, members, message, name, plain, sentence, status, theirs};
use crate::http::errors::Segment;
use crate::refusal::{Kind, Refusal};
use crate::service::State;
use crate::wording::{audited, ending, items, text};

/// The most children of one run that are drawn.
const MAX_CHILDREN: usize = 100;

/// All that the page shows.
struct Details {
    id: RunId,
    /// As `lazaret show --json` has it.
    root: Value,
    questions: Vec<Asked>,
    obstacle_to_retry: Option<&'static str>,
    is_live: bool,
}

pub(super) async fn page(visitor: Visitor, run: Segment) -> Response {
    let page = async {
        let details = details(&visitor, run.run_id()?).await?;
        let refresh = details.is_live.then(|| (3, format!("/console/runs/{}", details.id)));
        Ok(Page::new("A run", body(&visitor, &details)).under(Section::Runs).refreshing(refresh))
    };
    visitor.show(page.await).await
}

async fn details(Visitor { service, person, .. }: &Visitor, id: RunId) -> Result<Details, Refusal> {
    let (owner, is_live) = (service.owner_for(&person.tenant, id).await?, service.is_live(id));
    service.in_journal(&owner, id).await?;
    let looking = service.journal(move |journal| {
        Ok((journal.history(id)?, journal.questions(id)?, journal.obstacle_to_retry(id)?))
    });
    let (mut root, questions, obstacle_to_retry) = looking.await?;
    // NATS has the tree and the result of a worker's run, for as long as its `retention`.
    if root["on_worker"] == true
        && let Ok(State::Ended(report)) = service.state(&owner, id).await
    {
        root = service.tree(&owner, id).await.unwrap_or(root);
        (root["source"], root["result"]) = (json!(report.source), json!(*report));
    }
    Ok(Details { id, root, questions, obstacle_to_retry, is_live })
}

fn body(visitor: &Visitor, details: &Details) -> Markup {
    let (root, result) = (&details.root, &details.root["result"]);
    let spend = Spend::deserialize(&root["spend"]).ok();
    let error =
        result["error"]["message"].as_str().or(root["error_message"].as_str()).filter(|_| {
            root["status"] != "suspended" || details.questions.iter().all(|it| !it.is_open)
        });
    html! {
        p.back { a href="/console/runs" { "← All runs" } }
        h1 { "A run of " code { (text(&root["agent"])) } " " (status(text(&root["status"]), root["code"].as_str())) }
        p.small { "Started " (ago(details.id.unix_ms())) " for " (text(&root["caller"])) ". Its id is " code { (details.id) } "." }
        (actions(visitor, details))
        div.columns {
            div {
                section.card {
                    h2 { "Result" }
                    dl.headers {
                        @for (label, key) in [("From", "sender"), ("Subject", "subject"), ("Source", "source")] {
                            @if let Some(words) = root[key].as_str().filter(|it| !it.is_empty()) { dt { (label) } dd { (theirs(words)) } }
                        }
                        @if let Some(spend) = spend {
                            dt { "Cost" } dd { (Usd(spend.cost_micros)) }
                            dt { "Calls" } dd { (Count(spend.model_calls)) " to models, " (Count(spend.tool_calls)) " to tools" }
                        }
                    }
                    @if let Some(error) = error { p.notice.bad { (message(&sentence(error))) } }
                    @if let Some(output) = result.get("output") { div.theirs.letter tabindex="0" { (readable(&plain(output))) } }
                    @if result.is_null() && spend.is_some() { p.small { "The journal does not have this run's output or caveats. It keeps those only for recorded runs." } }
                }
                @if !items(&result["caveats"]).is_empty() {
                    section.card {
                        h2 { "Caveats" }
                        ul.reasons { @for caveat in items(&result["caveats"]) { li { (name(text(&caveat["code"]))) " " (message(&sentence(text(&caveat["message"])))) } } }
                    }
                }
            }
            section.card { h2 { "What it did" } (tree(root)) }
        }
    }
}

fn tree(run: &Value) -> Markup {
    let children = items(&run["children"]);
    html! {
        details.node open[run["parent"].is_null()] {
            summary {
                code { (text(&run["agent"])) }
                @if let Some(own) = run["name"].as_str().filter(|it| run["agent"] != *it) { " " (theirs(own)) }
                " " span.small { (readable(&ending(run))) }
            }
            dl.headers.small {
                @for (label, words) in audited(run) {
                    @if !["run", "component", "plan file"].contains(&label) { dt { (label) } dd { (message(&words)) } }
                }
            }
            @for child in children.iter().take(MAX_CHILDREN) { (tree(child)) }
            @if children.len() > MAX_CHILDREN { p.small { "It has " (children.len() - MAX_CHILDREN) " more children, which " code { "lazaret show" } " lists." } }
        }
    }
}

fn actions(
    visitor: &Visitor,
    Details { id, root, questions, obstacle_to_retry, is_live }: &Details,
) -> Markup {
    let (viewer, owner) = (&visitor.person.tenant, text(&root["caller"]));
    let form = |content: Markup| html! { form.actions method="post" action={ "/console/runs/" (id) } { (visitor.guard_field()) (content) } };
    let retried = items(&root["events"]).iter().find_map(|event| event["new_run"].as_str());
    let can_go_on = root["content"] == "recorded"
        && ["suspended", "unfinished"].contains(&text(&root["status"]));
    html! {
        @for Asked { call, question, .. } in questions.iter().filter(|it| it.is_open) {
            p.notice.waits {
                "A call to " code { (question.tool) } " waits for approval. "
                @if viewer.approves.contains(owner) { (members(&question.arguments)) a href={ "/console/approvals/" (call) } { "Answer it" } }
            }
        }
        @for write in items(&root["unconfirmed_writes"]).iter().filter(|_| !is_live) {
            section.notice.bad {
                p { "A write to " code { (text(&write["target"])) } " began, and nobody knows whether it took effect. Look in the system that it went to. Its id there is " code { (text(&write["call"])) } "." }
                @if visitor.service.runtime().is_a_reply(text(&write["target"])) {
                    p { "The reply's Message-ID begins with that id. Look in Drafts, or in the mail server's log. A reply can have gone out and be missing from Sent." }
                }
                @if viewer.settles(owner) {
                    (form(html! {
                        input type="hidden" name="call" value=(text(&write["call"]));
                        button name="action" value="done" { "It took effect" }
                        button name="action" value="not-done" { "It did not: make it again" }
                        details { summary { "Give the agent its result" } label { "The result, as JSON" textarea name="result" rows="2" {} } }
                    }))
                }
            }
        }
        @if let Some(new_run) = retried { p.notice { "It was run again. " a href={ "/console/runs/" (new_run) } { "See the new run" } } }
        @if viewer.manages(owner) {
            @if *is_live || can_go_on {
                (form(html! { button.danger name="action" value="cancel" { "Cancel the run" } span.hint { "Writes that it has made stay made." } }))
            } @else if obstacle_to_retry.is_none() && retried.is_none() {
                (form(html! { button.primary name="action" value="retry" { "Retry" } span.hint { "It began no write, so nothing can happen twice." } }))
            } @else if let Some(obstacle) = obstacle_to_retry.filter(|_| !["answered", "outcome_unknown"].contains(&text(&root["status"]))) {
                p.hint { "It cannot be retried, since " (obstacle) "." }
            }
        }
    }
}

pub(super) async fn act(run: Segment, Form { visitor, fields }: Form) -> Response {
    match async { do_it(&visitor, run.run_id()?, &fields).await }.await {
        Ok(run) => Redirect::to(&format!("/console/runs/{run}")).into_response(),
        Err(refusal) => visitor.refused(refusal),
    }
}

/// Returns the run to show next.
async fn do_it(
    Visitor { service, person, .. }: &Visitor,
    run: RunId,
    fields: &Fields,
) -> Result<RunId, Refusal> {
    let finding = match fields.get("action") {
        Some("retry") => return service.retry(person, run).await,
        Some("cancel") => {
            return service
                .cancel(&service.managed_owner(&person.tenant, run).await?, run)
                .await
                .map(|_| run);
        }
        Some("done") => {
            let result = fields
                .get("result")
                .filter(|it| !it.trim().is_empty())
                .map(json::parse)
                .transpose();
            Finding::Done(result.map_err(|_| {
                Kind::InvalidInput.because("the result is not JSON, so nothing was settled")
            })?)
        }
        Some("not-done") => Finding::NotDone,
        _ => return Err(Kind::InvalidInput.because("the form has no action in it")),
    };
    let call = fields
        .get("call")
        .unwrap_or_default()
        .parse()
        .map_err(|error| Kind::NotFound.because(error))?;
    if let Some(live) = service.settle(person, run, call, finding).await? {
        _ = tokio::time::timeout(PATIENCE, live.end()).await;
    }
    Ok(run)
}
