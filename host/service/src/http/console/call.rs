//! The page of one call: what it would do, why it waits, and the forms that answer it.

use axum::response::Response;
use lazaret::front::{Evidence, QuestionRow};
use lazaret::journal::{Asked, CallId, CallOutcome};
use lazaret_core::Taint;
use lazaret_core::text::is_name;
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::access::{Fields, Visitor};
use super::decision::{field_name, field_text};
use super::evidence::{self, document_label};
use super::layout::{Page, Section};
use super::text::{ago, members, message, name, now, plain, sentence, span, theirs};
use crate::http::errors::Segment;
use crate::refusal::Refusal;
use crate::service::{Case, Origin, Origins, answer_to};

/// A form that was sent and not accepted. The page shows it again with what was typed.
pub(super) struct Rejected<'a> {
    pub(super) cause: &'a str,
    pub(super) fields: &'a Fields,
}

pub(super) async fn page(visitor: Visitor, Segment(call): Segment) -> Response {
    visitor.show(of_call(&visitor, call.parse().ok(), None).await).await
}

/// The reasons, less those that only say where text came from. The page shows that beside each argument.
pub(super) fn why_it_waits(question: &QuestionRow) -> Vec<String> {
    let is_a_source =
        |reason: &&String| reason.starts_with('`') && reason.contains("` has text from ");
    // If a rule has a message from the operator, drop the standard words that lead up to it.
    let opening = format!("the call to `{}` does not meet its ", question.tool);
    let shortened = |reason: &String| {
        reason
            .strip_prefix(&opening)
            .filter(|rest| rest.contains(": "))
            .unwrap_or(reason)
            .to_owned()
    };
    let mut reasons =
        Vec::from_iter(question.reasons.iter().filter(|it| !is_a_source(it)).map(shortened));
    let taint = question.tainted_by.as_ref();
    reasons.extend(taint.map(|it| {
        format!("the agent has read {it}, whose author may have chosen these arguments")
    }));
    if reasons.iter().all(|reason| reason.starts_with("the reply is to ")) {
        reasons.insert(0, format!("every call to `{}` needs approval", question.tool));
    }
    reasons
}

pub(super) async fn of_call(
    visitor: &Visitor,
    call: Option<CallId>,
    rejected: Option<Rejected<'_>>,
) -> Result<Page, Refusal> {
    let case = visitor.service.case(&visitor.person.tenant, call, true).await?;
    let (question, tenant) = (&case.asked.question, &visitor.person.tenant);
    let origins = case.origins();
    let known = case.evidence.as_ref().zip(origins.as_ref());
    let body = html! {
        p.back { a href="/console/approvals" { "← All approvals" } }
        @if let Some(rejected) = &rejected { p.notice.bad role="alert" { (message(&sentence(rejected.cause))) } }
        h1 { @if case.asked.is_open { "Approve " code { (question.tool) } "?" } @else { "A call to " code { (question.tool) } } }
        p.small {
            "Asked " (ago(question.asked_unix_ms.unwrap_or(case.asked.run.unix_ms()))) " by " code { (case.tree.agent) }
            @if question.agent != case.tree.agent { ", through its child " (theirs(&question.agent)) }
            ", for " (case.tenant()) ". "
            @if tenant.sees(case.tenant()) { a href={ "/console/runs/" (case.asked.run) } { "See its run" } }
        }
        div.case {
            section.card.call aria-labelledby="call" {
                h2 #call { "The call" }
                (arguments(&question.arguments, known))
                @if let Some(recipient) = case.evidence.as_ref().and_then(|it| it.recipient.as_ref()) { p { "It goes to " (theirs(recipient)) "." } }
                h2 { "Why it " @if case.asked.is_open { "waits" } @else { "waited" } }
                ul.reasons { @for reason in why_it_waits(question) { li { (message(&sentence(&reason))) } } }
                @for rule in &question.rules { pre.rule { (rule) } }
                @if !case.others.is_empty() {
                    h2 { "This run's other questions" }
                    ul.reasons { @for other in &case.others { li { (other_question(other)) } } }
                }
            }
            section.card.answer aria-labelledby="answer" {
                h2 #answer { @if case.asked.is_open { "Your answer" } @else { "The answer" } }
                @match answer_to(&case.asked) {
                    Some(answer) => (answered(&case.asked, &answer)),
                    None => (forms(visitor, &case, rejected.as_ref().map(|it| it.fields))),
                }
            }
            div.evidence {
                @match known {
                    Some((evidence, origins)) => (evidence::show(evidence, origins)),
                    None if tenant.reads.contains(case.tenant()) => p.card.empty { "The journal has no mail or lookups for this question." },
                    None => p.card.empty {
                        strong { "The mail is hidden." } " Your token may answer this call, and may not see the mail or the lookups. For that it needs "
                        code { "reads = [\"" (case.tenant()) "\"]" } "."
                    },
                }
            }
        }
    };
    let title = if is_name(&question.tool) {
        format!("A call to {}", question.tool)
    } else {
        "A call".to_owned()
    };
    Ok(Page::new(&title, body).under(Section::Approvals))
}

fn arguments(arguments: &Value, known: Option<(&Evidence, &Origins)>) -> Markup {
    let Some(arguments) = arguments.as_object() else { return theirs(&plain(arguments)) };
    html! {
        @if arguments.is_empty() { p { "It has no arguments." } }
        dl.arguments {
            @for (key, value) in arguments {
                dt { (name(key)) }
                dd {
                    div.value { (theirs(&plain(value))) }
                    @if let Some((evidence, origins)) = known {
                        @let own = origins.arguments.iter().find(|(name, _)| name == key).map_or(&[][..], |(_, it)| it);
                        ul.origins {
                            @for it in own { li { (origin(it, evidence)) } }
                            @if own.is_empty() { li.unknown { "Chosen by the agent. It is in no document or lookup." } }
                        }
                    }
                }
            }
        }
    }
}

fn origin(origin: &Origin, evidence: &Evidence) -> Markup {
    let document = |index: usize| html! { a href={ "#document-" (index) } { (document_label(evidence, index).to_lowercase()) } };
    html! {
        @match origin {
            Origin::Handle { source: Taint::Document(index, _) } => { "Has text that was copied from " (document(*index)) }
            Origin::Handle { source } => { "Has text that was copied from " (message(&source.to_string())) }
            Origin::Document { document: index } => { "Appears in " (document(*index)) }
            Origin::Result { call, tool, pointer } => {
                "Matches " @if !pointer.is_empty() { (name(pointer.trim_start_matches('/'))) " in " }
                a href={ "#call-" (call) } { "the result of " (tool) }
            }
        }
    }
}

/// What followed an approval. A quota or the tool itself can still refuse the call.
pub(super) fn sequel(Asked { question, outcome, .. }: &Asked) -> Markup {
    html! {
        @match outcome {
            _ if question.is_approved != Some(true) => {},
            CallOutcome::Made => "The call was made.",
            CallOutcome::NotMade => "The call has not been made yet.",
            CallOutcome::Unconfirmed => "The call has begun, and is not confirmed yet.",
            CallOutcome::Failed(cause) => { strong { "The call failed. " } (message(&sentence(cause))) }
        }
    }
}

/// The class of the notice that has a question's [`sequel`].
pub(super) fn tone(Asked { question, outcome, .. }: &Asked) -> &'static str {
    match outcome {
        _ if question.is_approved != Some(true) => "good",
        CallOutcome::Made => "good",
        CallOutcome::NotMade | CallOutcome::Unconfirmed => "waits",
        CallOutcome::Failed(_) => "bad",
    }
}

fn other_question(asked: &Asked) -> Markup {
    let question = &asked.question;
    let arguments =
        question.changed_arguments.clone().map_or_else(|| question.arguments.clone(), Value::from);
    html! {
        a href={ "/console/approvals/" (asked.call) } { (question.tool) } " " (members(&arguments))
        p.small { (answer_to(asked).map_or_else(|| "It waits too.".to_owned(), |it| format!("Answered: {it}."))) " " (sequel(asked)) }
    }
}

fn answered(asked: &Asked, answer: &str) -> Markup {
    let question = &asked.question;
    html! {
        p.notice.(tone(asked)) { "It no longer waits: " (answer) ". " (sequel(asked)) }
        @if let Some(reason) = &question.denied_because { p { "The reason: " q { (reason) } } }
        @if let Some(changed) = &question.changed_arguments {
            p { "These arguments took the place of the agent's:" }
            (arguments(&changed.clone().into(), None))
        }
    }
}

fn forms(visitor: &Visitor, case: &Case, typed: Option<&Fields>) -> Markup {
    let question = &case.asked.question;
    let form = |action: &str, content: Markup| {
        html! {
            form method="post" action={ "/console/approvals/" (case.asked.call) } {
                (visitor.guard_field())
                input type="hidden" name="action" value=(action);
                (content)
            }
        }
    };
    let was_sent = |action| typed.is_some_and(|fields| fields.get("action") == Some(action));
    let changeable =
        question.arguments.as_object().filter(|it| !it.is_empty() && question.is_about_a_tool());
    html! {
        @if question.has_expired() {
            p.notice.bad { "This question has expired, so it can only be denied." }
        } @else {
            (form("approve", html! { button.primary { "Approve" } }))
            p.hint { "The call is then made at once, unless a quota is used up. The question expires in " (span(question.expires_unix_ms.saturating_sub(now()))) "." }
            @if let Some(arguments) = changeable {
                details open[was_sent("change")] {
                    summary { "Change an argument" }
                    (form("change", change_fields(arguments, typed.filter(|_| was_sent("change")))))
                }
            }
        }
        details open[question.has_expired() || was_sent("deny")] {
            summary { "Deny" }
            (form("deny", html! {
                label for="reason" { "Why?" }
                textarea #reason name="reason" rows="2" maxlength="1000" { (typed.and_then(|it| it.get("reason")).unwrap_or_default()) }
                p.hint { "Your colleagues can read this. The agent is told only that the call was refused." }
                button.danger { "Deny the call" }
            }))
        }
    }
}

fn change_fields(arguments: &Map<String, Value>, typed: Option<&Fields>) -> Markup {
    html! {
        @for (index, (key, value)) in arguments.iter().enumerate() {
            @let (id, original) = (field_name(index), field_text(value));
            @let text = typed.and_then(|fields| fields.get(&id)).unwrap_or(&original);
            label for=(id) { (name(key)) }
            // A browser drops a line break at the start of a text area, so one is added.
            @if text.contains('\n') || text.len() > 60 { textarea.theirs id=(id) name=(id) rows="8" { "\n" (text) } }
            @else { input.theirs id=(id) name=(id) value=(text) autocomplete="off"; }
        }
        p.hint { "The changed call takes the place of this one, and is checked again. If a rule refuses it, this call goes on waiting. If a quota does, neither is made." }
        button.primary { "Approve the changed call" }
    }
}
