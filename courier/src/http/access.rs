//! Bearer tokens. They are read from no cookie and no URL, so a page of another site cannot have a browser send one.

use super::refusal::Refusal;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header::AUTHORIZATION};
use axum::{middleware::Next, response::Response};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The tokens. The routes of one that is missing refuse everyone.
pub struct Access {
    pub send: Option<SecretString>,
    pub admin: Option<SecretString>,
}

/// Admits the bearer of one token. Digests are compared, so that the time taken does not even tell its length.
#[derive(Clone, Copy)]
pub struct Gate {
    role: &'static str,
    digest: Option<[u8; 32]>,
}

impl Gate {
    pub fn new(role: &'static str, token: Option<&SecretString>) -> Self {
        Self { role, digest: token.map(|token| Sha256::digest(token.expose_secret()).into()) }
    }

    fn admits(&self, request: &Request) -> Option<bool> {
        let (scheme, token) = request.headers().get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
        let is_right = Sha256::digest(token.trim_ascii())[..].ct_eq(&self.digest?);
        Some(scheme.eq_ignore_ascii_case(b"bearer ") && is_right.into())
    }
}

pub async fn guard(State(gate): State<Gate>, request: Request, next: Next) -> Result<Response, Refusal> {
    if gate.admits(&request) == Some(true) { Ok(next.run(request).await) } else { Err(refusal(gate.role)) }
}

fn refusal(role: &str) -> Refusal {
    let variable = format!("ACKORD_{}_TOKEN", role.to_uppercase());
    Refusal::new(StatusCode::UNAUTHORIZED, format!("this needs `Authorization: Bearer` with the service's {variable}"))
}
