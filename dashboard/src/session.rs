//! Who may come in. A session is a signed expiry time, so every copy of a service accepts it and none keeps any state.

use crate::TokenCheck;
use ackord::core::{ExposeSecret, SecretString, Timestamp};
use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

const LIFETIME_SECONDS: i64 = 12 * 3600;

pub(crate) struct Gate {
    pub check: TokenCheck,
    token: SecretString,
    /// Browsers share cookies between the ports of a host, so each store's has its own name.
    cookie_name: String,
}

impl Gate {
    pub fn new(token: SecretString, store_identity: &str) -> Self {
        Self { check: TokenCheck::new(&token), token, cookie_name: format!("ackord-{store_identity}") }
    }

    fn secret(&self) -> Option<&[u8]> {
        Some(self.token.expose_secret().as_bytes()).filter(|token| !token.is_empty())
    }

    pub fn has_session(&self, headers: &HeaderMap, now: Timestamp) -> bool {
        // Bytes, since another application on the host may have set a cookie that is not ASCII.
        let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('=')).any(|(name, value)| {
            let end = value.split_once('.').and_then(|(end, _)| end.parse().ok()).filter(|end| now.as_second() < *end);
            let genuine = end.and_then(|end| self.sign(end));
            name == self.cookie_name && genuine.is_some_and(|genuine| genuine.as_bytes().ct_eq(value.as_bytes()).into())
        })
    }

    fn sign(&self, end: i64) -> Option<String> {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.secret()?).ok()?;
        mac.update(format!("{} until {end}", self.cookie_name).as_bytes());
        Some(format!("{end}.{}", BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())))
    }

    /// The `Set-Cookie` that begins a session.
    pub fn open(&self, now: Timestamp, is_https: bool) -> String {
        self.cookie(&self.sign(now.as_second() + LIFETIME_SECONDS).unwrap_or_default(), LIFETIME_SECONDS, is_https)
    }

    /// The `Set-Cookie` that makes the browser forget it.
    pub fn close(&self, is_https: bool) -> String {
        self.cookie("", 0, is_https)
    }

    /// With no `Path`, a browser limits the cookie to wherever it sees the dashboard mounted.
    fn cookie(&self, value: &str, seconds: i64, is_https: bool) -> String {
        let secure = if is_https { "; Secure" } else { "" };
        format!("{}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}", self.cookie_name)
    }
}
