//! What stands beside a call: the mail with its quotations marked, its sender, and the calls made so far.

use lazaret::Quote;
use lazaret::front::{CallSummary, Evidence, ShownDocument, ShownText};
use lazaret::review::readable;
use lazaret_core::text::counted;
use maud::{Markup, html};

use super::text::{members, message, plain, sentence, theirs};
use crate::service::Origins;

pub(super) fn document_label(evidence: &Evidence, index: usize) -> &'static str {
    match evidence.documents.get(index) {
        // The watcher names these, so a sender cannot choose the name.
        Some(it) if it.is_earlier && it.body.name.starts_with("our-reply") => "Our earlier reply",
        Some(it) if it.is_earlier => "An earlier mail",
        Some(it) if it.from.is_some() => "The mail",
        _ => "The document",
    }
}

pub(super) fn show(evidence: &Evidence, origins: &Origins) -> Markup {
    html! {
        @for (index, document) in evidence.documents.iter().enumerate() {
            @let marks = Vec::from_iter(origins.marks.iter().filter(|mark| mark.document == index));
            @if document.is_earlier {
                details.card id={ "document-" (index) } open[!marks.is_empty()] {
                    summary { (document_label(evidence, index)) }
                    (content(document, &marks, None))
                }
            } @else {
                section.card id={ "document-" (index) } {
                    h2 { (document_label(evidence, index)) }
                    (content(document, &marks, Some(evidence)))
                }
            }
        }
        section.card {
            h2 { "Lookups and writes so far" }
            @if evidence.calls.is_empty() { p.small { "The agent had called no tool before this one." } }
            @if evidence.calls_left_out > 0 { p.small { "This leaves out " (counted(evidence.calls_left_out, "earlier call")) "." } }
            ol.calls { @for (index, call) in evidence.calls.iter().enumerate() { li id={ "call-" (index) } { (earlier_call(call)) } } }
        }
    }
}

fn content(document: &ShownDocument, marks: &[&Quote], sender_of: Option<&Evidence>) -> Markup {
    let line = |text: &str, part: &str| html! { bdi.theirs { (marked(text, marks, part)) } };
    html! {
        dl.headers {
            @match &document.from {
                Some(from) => { dt { "From" } dd { (line(from, "/from/address")) @if let Some(evidence) = sender_of { " " (verification(evidence)) } } }
                None => { dt { "Name" } dd { (theirs(&document.body.name)) } }
            }
            @if let Some(subject) = &document.subject { dt { "Subject" } dd { (line(subject, "/subject")) } }
            @if let Some(date) = &document.date { dt { "Dated" } dd { (theirs(&date.replace('T', " ").replace('Z', ""))) } }
        }
        (block(&document.body, marks, "/text"))
        @for (index, attachment) in document.attachments.iter().enumerate() {
            @let part = format!("/attachments/{index}/text");
            details open[marks.iter().any(|mark| mark.part == part)] {
                summary { "Attachment " (theirs(&attachment.name)) }
                (block(attachment, marks, &part))
            }
        }
    }
}

fn verification(evidence: &Evidence) -> Markup {
    html! {
        @match &evidence.unverified_because {
            None => span.badge.good { "Verified sender" },
            Some(cause) => { span.badge.bad { "Not verified" } p.small { (message(&sentence(cause))) " Anyone can write this address." } }
        }
    }
}

fn block(ShownText { text, is_cut, .. }: &ShownText, marks: &[&Quote], part: &str) -> Markup {
    html! {
        @if text.is_empty() { p.small { "It has no text that was read." } }
        @else { div.theirs.letter dir="auto" tabindex="0" { (marked(text, marks, part)) } }
        @if *is_cut { p.small { "The rest is not shown here. The agent was given all of it." } }
    }
}

/// Highlights the marks of this `part`, and dims the lines that quote an earlier mail.
fn marked(text: &str, marks: &[&Quote], part: &str) -> Markup {
    let own = Vec::from_iter(marks.iter().filter(|mark| mark.part == part));
    let lines = text
        .split_inclusive('\n')
        .flat_map(|line| line.chars().map(move |it| (it, line.starts_with('>'))));
    let styled = Vec::from_iter(lines.enumerate().map(|(at, (character, is_quoted))| {
        (character, is_quoted, own.iter().position(|mark| (mark.start..mark.end).contains(&at)))
    }));
    html! {
        @for run in styled.chunk_by(|one, next| (one.1, one.2) == (next.1, next.2)) {
            @let words = readable(&String::from_iter(run.iter().map(|it| it.0)));
            @match run.first().map(|(_, is_quoted, mark)| (*is_quoted, mark.and_then(|it| own.get(it)))) {
                Some((_, Some(mark))) => mark title={ "Used as " (readable(mark.field.trim_start_matches('/'))) } { (words) },
                Some((true, None)) => span.quoted { (words) },
                _ => (words),
            }
        }
    }
}

fn earlier_call(CallSummary { tool, is_write, arguments, result, error }: &CallSummary) -> Markup {
    html! {
        p { strong { (tool) } " " @if *is_write { span.badge.waits { "Write" } " " } (members(arguments)) }
        @if let Some(error) = error { p.small { (message(&sentence(error))) } }
        @if let Some(result) = result { div.theirs.letter tabindex="0" { (readable(&plain(result))) } }
    }
}
