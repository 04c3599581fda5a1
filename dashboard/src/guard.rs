//! The checks that a request passes before it reaches a page.

use crate::page::Trouble;
use crate::{Shared, pages::login};
use ackord::core::Timestamp;
use axum::extract::{OriginalUri, Request, State};
use axum::http::header::{self, HOST, HeaderName, ORIGIN};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use std::time::Duration;

/// Room for the longest error, id and mailbox name, with every byte percent-encoded.
const MAX_QUERY: usize = 16 * 1024;
const DEADLINE: Duration = Duration::from_secs(15);
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 7] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    // Under `no-referrer`, browsers would send our own forms with `Origin: null`.
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

/// Applies to every route: limits, the refusal of other sites, and the headers that confine a page.
pub(crate) async fn screen(OriginalUri(original): OriginalUri, request: Request, next: Next) -> Response {
    let mut response = if request.uri().query().is_some_and(|query| query.len() > MAX_QUERY) {
        Trouble::new(StatusCode::URI_TOO_LONG, "The address is too long", "The limit is 16 KiB.").into_response()
    } else if !request.method().is_safe() && is_from_this_site(&request) == Some(false) {
        foreign().into_response()
    } else if request.uri().path() == "/"
        && let Some((_, mount)) = original.path().rsplit_once('/').filter(|(_, mount)| !mount.is_empty())
    {
        // Links are relative, and from `/ops` they would lead out of `/ops/`.
        Redirect::to(&format!("./{mount}/overview")).into_response()
    } else {
        let late = || ackord::Error::unavailable(format!("there was no answer within {} s", DEADLINE.as_secs()));
        let answer = tokio::time::timeout(DEADLINE, next.run(request)).await;
        answer.unwrap_or_else(|_| Trouble::from(late()).into_response())
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Applies to all but the login form and its stylesheet.
pub(crate) async fn admit(State(dashboard): Shared, request: Request, next: Next) -> Response {
    if !dashboard.gate.check.admits_bearer(request.headers()) {
        if !dashboard.gate.has_session(request.headers(), Timestamp::now()) {
            return login::demand(request.uri());
        }
        // A browser adds the cookie by itself, so it counts only with proof of where the request began.
        if !request.method().is_safe() && is_from_this_site(&request) != Some(true) {
            return foreign().into_response();
        }
    }
    next.run(request).await
}

/// What the browser says of where a request began, or `None` if the client is no browser.
///
/// `SameSite` is not enough, as it counts every port and subdomain as one site. Browsers send `Sec-Fetch-Site` only
/// over HTTPS and to loopback.
fn is_from_this_site(request: &Request) -> Option<bool> {
    if let Some(site) = request.headers().get("sec-fetch-site") {
        return Some(site == "same-origin");
    }
    let origin = request.headers().get(ORIGIN)?.to_str().ok().and_then(|origin| origin.split_once("://"));
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    Some(origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host)))
}

fn foreign() -> Trouble {
    let cure =
        "Nothing was changed. Use the dashboard's own buttons; a proxy in front of it must pass on the Host header.";
    Trouble::new(StatusCode::FORBIDDEN, "This request did not come from the dashboard", cure)
}
