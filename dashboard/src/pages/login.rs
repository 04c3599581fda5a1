//! Trades the admin token for a session.

use crate::Shared;
use crate::link::Link;
use crate::page::{Page, Params};
use ackord::Mailbox;
use ackord::core::Timestamp;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::{ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use maud::html;
use serde::Deserialize;

/// Where the operator was going. It is no address, so it cannot lead to another site.
#[derive(Default, Deserialize)]
pub(crate) struct Destination {
    mailbox: Option<Mailbox>,
    id: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Credentials {
    token: String,
}

/// The answer to a request for `uri` that has no right to it.
pub(crate) fn demand(uri: &Uri) -> Response {
    refuse(&Query::try_from_uri(uri).map(|Query(destination)| destination).unwrap_or_default(), false)
}

pub(crate) async fn show(Params(destination): Params<Destination>) -> Page {
    form(&destination, false)
}

pub(crate) async fn log_in(
    State(dashboard): Shared,
    Params(destination): Params<Destination>,
    headers: HeaderMap,
    Form(credentials): Form<Credentials>,
) -> Response {
    if !dashboard.gate.check.admits(credentials.token.as_bytes()) {
        tracing::warn!("a login to the dashboard had the wrong token");
        return refuse(&destination, true);
    }
    let next = match &destination {
        Destination { mailbox: Some(mailbox), id: Some(id) } => Link::message(mailbox, id),
        Destination { mailbox: Some(mailbox), id: None } => Link::mailbox(mailbox),
        Destination { mailbox: None, .. } => Link::to("overview"),
    };
    ([(SET_COOKIE, dashboard.gate.open(Timestamp::now(), is_https(&headers)))], next.redirect()).into_response()
}

pub(crate) async fn log_out(State(dashboard): Shared, headers: HeaderMap) -> impl IntoResponse {
    ([(SET_COOKIE, dashboard.gate.close(is_https(&headers)))], Link::to("login").redirect())
}

/// TLS may end at a proxy, so only the browser knows.
fn is_https(headers: &HeaderMap) -> bool {
    headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"))
}

fn refuse(destination: &Destination, was_wrong: bool) -> Response {
    let page = Page { status: StatusCode::UNAUTHORIZED, ..form(destination, was_wrong) };
    ([(WWW_AUTHENTICATE, "Bearer")], page).into_response()
}

fn form(Destination { mailbox, id }: &Destination, was_wrong: bool) -> Page {
    let action = Link::to("login").with_any("mailbox", mailbox.as_ref()).with_any("id", id.as_ref());
    let content = html! {
        form.card.dialog.login method="post" action=(action) {
            h1 { "Log in" }
            @if was_wrong { p.notice.bad role="alert" { "That is not the admin token." } }
            label for="token" { "Admin token" }
            input id="token" name="token" type="password" autocomplete="current-password" required autofocus;
            button.primary { "Log in" }
        }
    };
    Page { is_bare: true, ..Page::new("Log in", content) }
}
