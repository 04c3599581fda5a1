use super::{Headers, Message, Value};
use std::time::Duration;

/// The most bytes in an id, topic, exchange, key, header name, consumer name or text property.
pub const MAX_NAME: usize = 255;
/// The most bytes of headers, as [`headers_size`] counts them.
pub const MAX_HEADERS: usize = 64 * 1024;
/// How deep arrays and tables may nest in a header.
pub const MAX_HEADER_DEPTH: usize = 32;
/// The most bytes in a body.
pub const MAX_BODY: usize = 16 * 1024 * 1024;
/// The most consumers that a message may expect.
pub const MAX_EXPECTED: usize = 64;
/// The longest delay or time to live: ten years, which is as much as RabbitMQ takes.
pub const MAX_DELAY: Duration = Duration::from_secs(3650 * 24 * 3600);

/// Why a message cannot be enqueued.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text is its description")]
pub enum InvalidMessage {
    #[error("the {field} takes {size} bytes, over the limit of {limit}")]
    TooLong { field: &'static str, size: usize, limit: usize },
    #[error("the {field} is empty")]
    Empty { field: &'static str },
    #[error("the {field} contains {character:?}, which is not allowed there")]
    Character { field: &'static str, character: char },
    #[error("a header nests deeper than the limit of {MAX_HEADER_DEPTH} levels")]
    TooDeep,
    #[error("the message expects more consumers than the limit of {MAX_EXPECTED}")]
    TooManyExpected,
    #[error("the {field} is over the limit of ten years")]
    TooLate { field: &'static str },
    #[error("the body cannot be written as JSON: {0}")]
    Json(#[source] serde_json::Error),
}

impl Message {
    /// Checks the limits. Every way to enqueue calls this first.
    pub fn validate(&self) -> Result<(), InvalidMessage> {
        check_name("id", &self.id)?;
        // An exchange may route by headers or to everyone, so only a queue's name cannot be empty.
        match &self.exchange {
            Some(exchange) => check_name("exchange", exchange).and(check_text("topic", &self.topic))?,
            None => check_name("topic", &self.topic)?,
        }
        self.key.iter().try_for_each(|key| check_name("key", key))?;
        let properties = &self.properties;
        for (field, text) in [
            ("content type", &properties.content_type),
            ("content encoding", &properties.content_encoding),
            ("correlation id", &properties.correlation_id),
            ("reply-to", &properties.reply_to),
            ("type", &properties.kind),
            ("app id", &properties.app_id),
        ] {
            text.iter().try_for_each(|text| check_size(field, text.len(), MAX_NAME))?;
        }
        for (field, time) in [("delay", self.delay), ("time to live", properties.ttl_ms.map(Duration::from_millis))] {
            if time > Some(MAX_DELAY) {
                return Err(InvalidMessage::TooLate { field });
            }
        }
        if self.expect.len() > MAX_EXPECTED {
            return Err(InvalidMessage::TooManyExpected);
        }
        self.expect.iter().try_for_each(|consumer| check_consumer(consumer))?;
        check_table(&self.headers, 0)?;
        check_size("set of headers", headers_size(&self.headers), MAX_HEADERS)?;
        check_size("body", self.body.len(), MAX_BODY)
    }
}

/// Checks that `name` is not empty, is within [`MAX_NAME`], and has no NUL.
pub fn check_name(field: &'static str, name: &str) -> Result<(), InvalidMessage> {
    if name.is_empty() { Err(InvalidMessage::Empty { field }) } else { check_text(field, name) }
}

/// Checks a consumer's name. It has no comma, since the names that a sender expects travel as one list.
pub fn check_consumer(name: &str) -> Result<(), InvalidMessage> {
    check_name("consumer name", name).and(forbid("consumer name", name, ','))
}

/// The bytes that `headers` take in an AMQP table: for each, its name plus 1, and its value plus 1 for the type.
/// Text, bytes, arrays and tables take 4 more for their length; a boolean takes 1, null none, and any number 8.
pub fn headers_size(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| 1 + name.len() + value_size(value)).sum()
}

fn value_size(value: &Value) -> usize {
    1 + match value {
        Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Int(_) | Value::Float(_) | Value::Decimal { .. } | Value::Timestamp(_) => 8,
        Value::Text(text) => 4 + text.len(),
        Value::Bytes(bytes) => 4 + bytes.len(),
        Value::Array(values) => 4 + values.iter().map(value_size).sum::<usize>(),
        Value::Table(table) => 4 + headers_size(table),
    }
}

fn check_table(table: &Headers, depth: usize) -> Result<(), InvalidMessage> {
    table.iter().try_for_each(|(name, value)| {
        check_size("header name", name.len(), MAX_NAME)?;
        check_value(value, depth)
    })
}

fn check_value(value: &Value, depth: usize) -> Result<(), InvalidMessage> {
    match value {
        Value::Array(_) | Value::Table(_) if depth >= MAX_HEADER_DEPTH => Err(InvalidMessage::TooDeep),
        Value::Array(values) => values.iter().try_for_each(|value| check_value(value, depth + 1)),
        Value::Table(table) => check_table(table, depth + 1),
        _ => Ok(()),
    }
}

impl Value {
    /// Whether a store can keep this value: it nests no deeper than [`MAX_HEADER_DEPTH`].
    pub fn is_storable(&self) -> bool {
        !matches!(check_value(self, 0), Err(InvalidMessage::TooDeep))
    }
}

fn check_text(field: &'static str, text: &str) -> Result<(), InvalidMessage> {
    check_size(field, text.len(), MAX_NAME).and(forbid(field, text, '\0'))
}

fn forbid(field: &'static str, text: &str, character: char) -> Result<(), InvalidMessage> {
    if text.contains(character) { Err(InvalidMessage::Character { field, character }) } else { Ok(()) }
}

fn check_size(field: &'static str, size: usize, limit: usize) -> Result<(), InvalidMessage> {
    if size > limit { Err(InvalidMessage::TooLong { field, size, limit }) } else { Ok(()) }
}
