//! The health checks. Anyone may ask, so they name kinds of parts, and no mailbox or error.

use ackord::{Ackord, Health, Part};
use axum::{Json, extract::State, http::StatusCode};
use serde_json::{Value, json};
use std::collections::BTreeSet;

type Verdict = (StatusCode, Json<Value>);

/// An outage needs no restart, so none fails this.
pub async fn live() -> Verdict {
    verdict(true, &Health::default())
}

pub async fn ready(State(ackord): State<Ackord>) -> Verdict {
    let health = ackord.health();
    verdict(health.is_ready(), &health)
}

/// Posts need only the store: taking them while the broker is down is what an outbox is for.
pub async fn accepting(State(ackord): State<Ackord>) -> Verdict {
    let health = ackord.health();
    verdict(!health.stopped && health.problems.iter().all(|problem| problem.part != Part::Store), &health)
}

fn verdict(ok: bool, health: &Health) -> Verdict {
    let outages: BTreeSet<_> = health.problems.iter().map(|problem| problem.part).collect();
    (if ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(json!({ "ok": ok, "outages": outages })))
}
