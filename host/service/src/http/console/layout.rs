//! What every page has around its own content: the head, the navigation and the key to the colours.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use lazaret::Count;
use maud::{DOCTYPE, Markup, html};

use super::access::Visitor;
use super::text::{message, sentence};
use crate::refusal::{Kind, Refusal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Approvals,
    Runs,
    Overview,
}

pub(super) struct Page {
    title: String,
    body: Markup,
    section: Option<Section>,
    /// Where to go after how many seconds.
    refresh: Option<(u32, String)>,
    /// How many runs wait for the visitor.
    waiting: u64,
}

impl Page {
    /// `title` must have no stranger's text in it, since a tab cannot mark that.
    pub(super) fn new(title: &str, body: Markup) -> Self {
        Self { title: title.to_owned(), body, section: None, refresh: None, waiting: 0 }
    }

    pub(super) fn under(self, section: Section) -> Self {
        Self { section: Some(section), ..self }
    }

    pub(super) fn refreshing(self, refresh: Option<(u32, String)>) -> Self {
        Self { refresh, ..self }
    }

    pub(super) fn render(&self, visitor: Option<&Visitor>) -> Html<String> {
        let count =
            if self.waiting > 0 { format!("({}) ", Count(self.waiting)) } else { String::new() };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if let Some((seconds, path)) = &self.refresh { meta http-equiv="refresh" content={ (seconds) "; url=" (path) }; }
                    title { (count) (self.title) " · Lazaret" }
                    link rel="stylesheet" href="/console/style.css";
                    link rel="icon" href="/console/icon.svg";
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header.top {
                        a.brand href="/console" { img src="/console/icon.svg" alt="" width="22" height="22"; "Lazaret" }
                        @if let Some(visitor) = visitor { (self.navigation(visitor)) }
                    }
                    main #main { (self.body) }
                    @if visitor.is_some() {
                        footer { span.theirs { "Text like this" } " comes from outside: a customer, a tool, or an agent that read them. Times are in UTC." }
                    }
                }
            }
        };
        Html(page.into_string())
    }

    fn navigation(&self, visitor: &Visitor) -> Markup {
        let current = |section| (self.section == Some(section)).then_some("page");
        html! {
            nav aria-label="Sections" {
                @if !visitor.person.tenant.approves.is_empty() {
                    a href="/console/approvals" accesskey="1" aria-current=[current(Section::Approvals)] {
                        "Approvals"
                        @if self.waiting > 0 { " " span.count { (Count(self.waiting)) } }
                    }
                }
                a href="/console/runs" accesskey="2" aria-current=[current(Section::Runs)] { "Runs" }
                a href="/console/overview" accesskey="3" aria-current=[current(Section::Overview)] { "Overview" }
            }
            form.who method="post" action="/console/sign-out" {
                span { (visitor.person.name) }
                @if visitor.cookie.is_some() { (visitor.guard_field()) button.plain { "Sign out" } }
            }
        }
    }
}

impl Visitor {
    pub(super) fn guard_field(&self) -> Markup {
        html! { input type="hidden" name="guard" value=(self.guard); }
    }

    pub(super) async fn show(&self, page: Result<Page, Refusal>) -> Response {
        match page {
            Ok(page) => {
                let waiting = self.service.count_waiting(&self.person.tenant).await.unwrap_or(0);
                Page { waiting, ..page }.render(Some(self)).into_response()
            }
            Err(refusal) => self.refused(refusal),
        }
    }

    pub(super) fn refused(&self, refusal: Refusal) -> Response {
        refusal_page(Some(self), refusal)
    }
}

pub(super) fn with_status_of(kind: Kind, mut response: Response) -> Response {
    *response.status_mut() =
        StatusCode::from_u16(kind.http_status()).unwrap_or(StatusCode::BAD_REQUEST);
    response.extensions_mut().insert(kind);
    response
}

pub(super) fn refusal_page(visitor: Option<&Visitor>, refusal: Refusal) -> Response {
    let title = match refusal.kind {
        Kind::NotFound => "Not found",
        Kind::Forbidden => "Not allowed",
        Kind::Unavailable | Kind::Busy => "Try again shortly",
        _ => "That did not work",
    };
    let body = html! {
        h1 { (title) }
        p.notice.bad role="alert" { (message(&sentence(&refusal.message))) }
        p { a href="/console" { "Back to the start" } }
    };
    with_status_of(refusal.kind, Page::new(title, body).render(visitor).into_response())
}
