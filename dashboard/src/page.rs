//! The frame around every page, and the page that says what went wrong.

use crate::text;
use axum::extract::{FromRequestParts, Query};
use axum::http::{StatusCode, request::Parts};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use serde::de::DeserializeOwned;

pub(crate) type Answer<T = Page> = Result<T, Trouble>;

#[derive(Default)]
#[must_use]
pub(crate) struct Page {
    pub title: &'static str,
    pub status: StatusCode,
    /// What the search box holds.
    pub query: String,
    /// Whether the browser reloads the page every second, to follow something that is under way.
    pub is_live: bool,
    /// Whether to leave out what only an operator who has logged in can use.
    pub is_bare: bool,
    pub content: Markup,
}

impl Page {
    pub fn new(title: &'static str, content: Markup) -> Self {
        Self { title, content, ..Self::default() }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if self.is_live { meta http-equiv="refresh" content="1"; }
                    title { (self.title) " · ackord" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="style.css";
                }
                body {
                    header { div.bar {
                        a.brand href="overview" {
                            svg viewBox="0 0 24 24" aria-hidden="true" {
                                rect width="24" height="24" rx="6" {}
                                path d="M6.5 12.5l4 4 7-8.5" {}
                            }
                            "ackord"
                        }
                        @if !self.is_bare {
                            form role="search" action="search" {
                                input type="search" name="q" value=(self.query.replace(text::is_unseen, "")) required
                                    placeholder="Id, key or topic" aria-label="Id, key or topic" spellcheck="false";
                                button { "Search" }
                            }
                            form method="post" action="logout" { button.quiet { "Log out" } }
                        }
                    } }
                    main { (self.content) }
                }
            }
        };
        (self.status, Html(document.into_string())).into_response()
    }
}

/// Why a request got no page of its own.
pub(crate) struct Trouble {
    status: StatusCode,
    title: &'static str,
    detail: Markup,
}

impl Trouble {
    pub fn new(status: StatusCode, title: &'static str, detail: &str) -> Self {
        Self { status, title, detail: html! { p { (text::inline(detail)) } } }
    }

    pub fn no_such_message() -> Self {
        let detail = "It was discarded, or cleaned up after it finished, or it was never in this mailbox.";
        Self::new(StatusCode::NOT_FOUND, "There is no such message", detail)
    }
}

impl From<ackord::Error> for Trouble {
    fn from(error: ackord::Error) -> Self {
        let (status, title, advice) = if error.is_outage() {
            let advice = "An outage loses no message, and work goes on by itself once the store is back. \
                If you have just replayed or discarded something, check then whether it took effect.";
            (StatusCode::SERVICE_UNAVAILABLE, "The store is not answering", advice)
        } else {
            (StatusCode::INTERNAL_SERVER_ERROR, "The store refused the request", "Waiting will not cure this.")
        };
        Self { status, title, detail: html! { (text::block(&error.to_string())) p { (advice) } } }
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let content = html! {
            section.card.dialog.bad {
                h1 { (self.title) }
                (self.detail)
                div.actions { a.button href="overview" { "Go to the overview" } }
            }
        };
        Page { status: self.status, ..Page::new(self.title, content) }.into_response()
    }
}

/// A page's query. A mistake in it is answered with a page, where the text that it quotes is inert.
pub(crate) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(params)) => Ok(Self(params)),
            Err(error) => Err(Trouble::new(StatusCode::BAD_REQUEST, "The address is wrong", &error.body_text())),
        }
    }
}
