//! The operator's web page for ackord, as an axum router.

use ackord::{Ackord, core::SecretString};
use axum::{Router, http::StatusCode};

/// The dashboard's routes. So far they admit nobody.
pub fn router(_ackord: Ackord, _admin_token: SecretString) -> Router {
    Router::new().route("/", axum::routing::get(StatusCode::UNAUTHORIZED))
}
