//! Bearer tokens. They are read from no cookie and no URL, so a page of another site cannot have a browser send one.

use super::refusal::Refusal;
use ackord_dashboard::TokenCheck;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{middleware::Next, response::Response};
use secrecy::SecretString;

/// The tokens. The routes of one that is missing refuse everyone.
pub struct Access {
    pub send: Option<SecretString>,
    pub admin: Option<SecretString>,
}

/// Admits the bearer of one token.
#[derive(Clone, Copy)]
pub struct Gate {
    role: &'static str,
    check: TokenCheck,
}

impl Gate {
    pub fn new(role: &'static str, token: Option<&SecretString>) -> Self {
        Self { role, check: token.map(TokenCheck::new).unwrap_or_default() }
    }
}

pub async fn guard(State(gate): State<Gate>, request: Request, next: Next) -> Result<Response, Refusal> {
    if gate.check.admits_bearer(request.headers()) { Ok(next.run(request).await) } else { Err(refusal(gate.role)) }
}

fn refusal(role: &str) -> Refusal {
    let variable = format!("ACKORD_{}_TOKEN", role.to_uppercase());
    Refusal::new(StatusCode::UNAUTHORIZED, format!("this needs `Authorization: Bearer` with the service's {variable}"))
}
