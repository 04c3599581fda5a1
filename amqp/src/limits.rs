//! What AMQP can carry. Given more, a client panics or the broker closes the whole connection.
//!
//! These are not the limits at enqueue: by now a message has gained ackord's own headers.

use ackord_core::Message;
use ackord_core::message::{Headers, InvalidMessage, MAX_HEADER_DEPTH, Value, check_name, headers_size};

/// The most that a content header frame holds besides its headers and texts.
const FRAME_OVERHEAD: usize = 64;

/// Checks that `message` can be sent on a connection with this frame size.
pub(crate) fn check(message: &Message, frame_max: u32) -> Result<(), InvalidMessage> {
    short("topic", &message.topic)?;
    short("exchange", message.exchange.as_deref().unwrap_or_default())?;
    let properties = &message.properties;
    let mut size = FRAME_OVERHEAD;
    for (field, text) in [
        ("id", Some(&message.id)),
        ("content type", properties.content_type.as_ref()),
        ("content encoding", properties.content_encoding.as_ref()),
        ("correlation id", properties.correlation_id.as_ref()),
        ("reply-to", properties.reply_to.as_ref()),
        ("type", properties.kind.as_ref()),
        ("app id", properties.app_id.as_ref()),
    ] {
        let text = text.map_or("", String::as_str);
        short(field, text)?;
        size += text.len();
    }
    check_table(&message.headers, 0)?;
    let limit = if frame_max == 0 { u32::MAX } else { frame_max };
    fits("frame of headers and properties", size + headers_size(&message.headers), limit as usize)
}

fn check_table(table: &Headers, depth: usize) -> Result<(), InvalidMessage> {
    table.iter().try_for_each(|(name, value)| short("header name", name).and(check_value(value, depth)))
}

fn check_value(value: &Value, depth: usize) -> Result<(), InvalidMessage> {
    match value {
        Value::Array(_) | Value::Table(_) if depth >= MAX_HEADER_DEPTH => Err(InvalidMessage::TooDeep),
        Value::Array(items) => items.iter().try_for_each(|item| check_value(item, depth + 1)),
        Value::Table(inner) => check_table(inner, depth + 1),
        _ => Ok(()),
    }
}

/// Checks an AMQP short string, which may be empty.
pub(crate) fn short(field: &'static str, text: &str) -> Result<(), InvalidMessage> {
    if text.is_empty() { Ok(()) } else { check_name(field, text) }
}

fn fits(field: &'static str, size: usize, limit: usize) -> Result<(), InvalidMessage> {
    if size <= limit { Ok(()) } else { Err(InvalidMessage::TooLong { field, size, limit }) }
}
