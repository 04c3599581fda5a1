//! Delivers a queue's messages to an HTTP endpoint.

mod outcome;
mod signature;

pub use signature::Signer;

use ackord::alerts::Endpoint;
use ackord::core::message::{KEY_HEADER, TRACE_HEADERS};
use ackord::{Attempt, Failure, Handler, IntoHandler, Message, Value};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::{sync::Arc, time::SystemTime};

/// HTTP trims spaces and forbids controls. Escaping the escape too keeps distinct texts distinct.
const TEXT: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
/// A full stop ends the id in what is signed, so one inside it would let a signature fit another split.
const SIGNED_ID: &AsciiSet = &TEXT.add(b'.');

pub struct Destination {
    pub endpoint: Endpoint,
    pub signer: Option<Signer>,
    /// The message's headers to pass on, each with its name in HTTP.
    pub headers: Vec<(String, HeaderName)>,
}

impl Destination {
    pub fn handler(self) -> Arc<dyn Handler> {
        let destination = Arc::new(self);
        let handler = |(message, attempt): (Message, Attempt)| async move { destination.post(message, attempt).await };
        handler.into_handler()
    }

    async fn post(&self, message: Message, attempt: Attempt) -> Result<(), Failure> {
        let headers = self.headers(&message, attempt).map_err(Failure::permanent)?;
        let answer = self.endpoint.send(|client, url| client.post(url).headers(headers).body(message.body)).await?;
        outcome::judge(&answer, SystemTime::now())
    }

    fn headers(&self, message: &Message, Attempt(attempt): Attempt) -> Result<HeaderMap, axum::http::Error> {
        let escaped = |text: &str| HeaderValue::try_from(utf8_percent_encode(text, TEXT).to_string());
        let as_it_is = |text: Option<&str>| HeaderValue::from_str(text.filter(|text| text.is_ascii())?).ok();
        let properties = &message.properties;
        let mut headers = HeaderMap::with_capacity(16);

        let content_type = as_it_is(properties.content_type.as_deref().filter(|text| !text.is_empty()));
        headers.insert(CONTENT_TYPE, content_type.unwrap_or(HeaderValue::from_static("application/octet-stream")));
        headers.extend(as_it_is(properties.content_encoding.as_deref()).map(|value| (CONTENT_ENCODING, value)));
        for name in TRACE_HEADERS {
            let value = as_it_is(message.headers.get(name).and_then(Value::as_str));
            headers.extend(value.map(|value| (HeaderName::from_static(name), value)));
        }
        headers.insert("ackord-attempt", attempt.into());
        for (name, text) in [
            ("idempotency-key", Some(&message.id)),
            ("ackord-topic", Some(&message.topic)),
            (KEY_HEADER, message.key.as_ref()),
            ("ackord-correlation-id", properties.correlation_id.as_ref()),
        ] {
            if let Some(text) = text {
                headers.insert(name, escaped(text)?);
            }
        }
        for (name, forwarded) in &self.headers {
            let text = match message.headers.get(name) {
                Some(Value::Text(text)) => text.clone(),
                Some(other) => serde_json::to_string(other).unwrap_or_default(),
                None => continue,
            };
            headers.try_insert(forwarded, escaped(&text)?)?;
        }

        let id = utf8_percent_encode(&message.id, SIGNED_ID).to_string();
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if let Some(signer) = &self.signer {
            headers.insert("webhook-signature", signer.sign(&id, timestamp, &message.body).try_into()?);
        }
        headers.insert("webhook-id", id.try_into()?);
        headers.insert("webhook-timestamp", timestamp.into());
        Ok(headers)
    }
}
