//! What the service answers.

mod access;
mod batch;
mod commit;
mod health;
mod intake;
mod refusal;
mod scrape;
mod server;

pub use access::Access;
pub use scrape::Scraper;
pub use server::serve;

use access::Gate;
use ackord::Ackord;
use axum::Router;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use intake::Intake;
use refusal::Refusal;
use std::sync::Arc;

pub fn router(ackord: &Ackord, scraper: Scraper, access: Access) -> Router {
    let senders = from_fn_with_state(Gate::new("send", access.send.as_ref()), access::guard);
    let admins = from_fn_with_state(Gate::new("admin", access.admin.as_ref()), access::guard);
    let messages = post(intake::accept).layer(senders).route_layer(from_fn(intake::measure));
    Router::new()
        .route("/v1/messages", messages.with_state(Arc::new(Intake::new(ackord.store().clone()))))
        .route("/metrics", get(scrape::scrape).layer(admins).with_state(Arc::new((scraper, ackord.clone()))))
        .route("/health/live", get(health::live))
        .route("/health/ready", get(health::ready).with_state(ackord.clone()))
        .route("/health/accepting", get(health::accepting).with_state(ackord.clone()))
        // It checks the token itself, and an empty one admits nobody.
        .merge(ackord_dashboard::router(ackord.clone(), access.admin.unwrap_or_default()))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such path; messages go to /v1/messages"))
}
