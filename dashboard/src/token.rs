use ackord::core::{ExposeSecret, SecretString};
use axum::http::{HeaderMap, header::AUTHORIZATION};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The dashboard's check of a token, for other routes to share. The default, like an empty token, admits nobody.
///
/// Digests are compared, so that the time taken does not even tell the token's length.
#[derive(Clone, Copy, Default)]
pub struct TokenCheck(Option<[u8; 32]>);

impl TokenCheck {
    /// Admits those who offer `token`.
    pub fn new(token: &SecretString) -> Self {
        let token = token.expose_secret();
        Self((!token.is_empty()).then(|| Sha256::digest(token).into()))
    }

    pub(crate) fn admits(&self, offered: &[u8]) -> bool {
        self.0.is_some_and(|digest| Sha256::digest(offered)[..].ct_eq(&digest).into())
    }

    /// Whether the headers have `Authorization: Bearer` with the token.
    pub fn admits_bearer(&self, headers: &HeaderMap) -> bool {
        let parts = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
        parts.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case(b"Bearer ") && self.admits(token.trim_ascii()))
    }
}
