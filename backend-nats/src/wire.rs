//! A message as NATS headers and a payload.
//!
//! NATS headers are trimmed lines of text, and the server obeys some of them. What is safe as such a line goes as it
//! is, and anything else as JSON.

use std::str::FromStr;

use ackord_core::Message;
use ackord_core::message::{Headers, Value};
use async_nats::{HeaderMap, HeaderName};
use serde::Serialize;

use crate::connection::Request;

const ID: &str = "Message-Id";
const EXCHANGE: &str = "Ackord-Exchange";
const TOPIC: &str = "Ackord-Topic";
const CONTENT_TYPE: &str = "Content-Type";
const CONTENT_ENCODING: &str = "Content-Encoding";
const CORRELATION_ID: &str = "Correlation-Id";
const REPLY_TO: &str = "Ackord-Reply-To";
const TYPE: &str = "Ackord-Type";
const APP_ID: &str = "Ackord-App-Id";
const PRIORITY: &str = "Ackord-Priority";
const TTL: &str = "Ackord-Ttl-Ms";
const TIMESTAMP: &str = "Ackord-Timestamp";
/// A JSON object of the application's headers that cannot go as lines of their own.
const HEADERS: &str = "Ackord-Headers";
/// On a malformed message, all its headers as bytes.
pub(crate) const RAW_HEADERS: &str = "Ackord-Raw-Headers";

/// Starts the names of the server's own headers. Version 2.9 finds them anywhere, even inside a value.
const SERVER_PREFIX: &str = "Nats-";

pub(crate) fn encode(message: &Message, subject: String) -> Request {
    let mut lines = HeaderMap::new();
    let properties = &message.properties;
    for (name, text) in [
        (ID, Some(&message.id).filter(|id| !id.is_empty())),
        (EXCHANGE, message.exchange.as_ref()),
        (TOPIC, Some(&message.topic).filter(|topic| **topic != subject)),
        (CONTENT_TYPE, properties.content_type.as_ref()),
        (CONTENT_ENCODING, properties.content_encoding.as_ref()),
        (CORRELATION_ID, properties.correlation_id.as_ref()),
        (REPLY_TO, properties.reply_to.as_ref()),
        (TYPE, properties.kind.as_ref()),
        (APP_ID, properties.app_id.as_ref()),
    ] {
        if let Some(text) = text {
            let line = if is_line(text) && !text.starts_with('"') { text.clone() } else { json(text) };
            lines.insert(HeaderName::from_static(name), line);
        }
    }
    for (name, number) in
        [(PRIORITY, properties.priority.map(u64::from)), (TTL, properties.ttl_ms), (TIMESTAMP, properties.timestamp)]
    {
        if let Some(number) = number {
            lines.insert(HeaderName::from_static(name), number.to_string());
        }
    }

    let mut others = std::collections::BTreeMap::new();
    for (name, value) in &message.headers {
        match (free_name(name), value.as_str().filter(|text| is_line(text))) {
            (Some(name), Some(text)) => lines.insert(name, text),
            _ => _ = others.insert(name, value),
        }
    }
    if !others.is_empty() {
        lines.insert(HeaderName::from_static(HEADERS), json(&others));
    }
    Request { subject: subject.into(), headers: Some(lines), payload: message.body.clone() }
}

fn is_line(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && !text.contains(char::is_control) && !text.contains(SERVER_PREFIX)
}

fn free_name(name: &str) -> Option<HeaderName> {
    let reserved = name.starts_with("Ackord-") || [ID, CONTENT_TYPE, CONTENT_ENCODING, CORRELATION_ID].contains(&name);
    name.parse().ok().filter(|_| is_line(name) && !reserved)
}

fn json(value: &impl Serialize) -> String {
    // Text and maps with text for keys always serialise.
    serde_json::to_string(value).unwrap_or_default().replace(SERVER_PREFIX, r"Nats\u002d")
}

/// Reads any message. A header that does not fit the field of its name stays a header.
pub(crate) fn decode(delivery: async_nats::Message) -> Message {
    let lines = delivery.headers.iter().flat_map(HeaderMap::iter).map(|(name, values)| {
        let value = match values.as_slice() {
            [only] => only.as_str().into(),
            several => Value::Array(several.iter().map(|value| value.as_str().into()).collect()),
        };
        (name.to_string(), value)
    });
    let mut headers: Headers = lines.collect();

    let mut text = |name| take(&mut headers, name, |line| Some(unquote(line)));
    let topic = text(TOPIC).unwrap_or_else(|| delivery.subject.to_string());
    let mut message = Message::with_id(text(ID).unwrap_or_default(), topic, delivery.payload);
    message.exchange = text(EXCHANGE);
    let properties = &mut message.properties;
    properties.content_type = text(CONTENT_TYPE);
    properties.content_encoding = text(CONTENT_ENCODING);
    properties.correlation_id = text(CORRELATION_ID);
    properties.reply_to = text(REPLY_TO);
    properties.kind = text(TYPE);
    properties.app_id = text(APP_ID);
    properties.priority = take(&mut headers, PRIORITY, number);
    properties.ttl_ms = take(&mut headers, TTL, number);
    properties.timestamp = take(&mut headers, TIMESTAMP, number);

    let others: Option<Headers> = take(&mut headers, HEADERS, |line| serde_json::from_str(line).ok());
    headers.extend(others.into_iter().flatten());
    message.headers = headers;
    message
}

fn take<T>(headers: &mut Headers, name: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let value = read(headers.get(name)?.as_str()?)?;
    headers.remove(name);
    Some(value)
}

fn unquote(line: &str) -> String {
    line.starts_with('"').then(|| serde_json::from_str(line).ok()).flatten().unwrap_or_else(|| line.into())
}

fn number<T: FromStr>(line: &str) -> Option<T> {
    line.parse().ok()
}
