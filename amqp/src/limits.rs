//! What AMQP can carry. Given more, a client panics or the broker closes the whole connection.
//!
//! These are not the limits at enqueue: by now a message has gained ackord's own headers.

use ackord_core::Message;
use ackord_core::message::{Headers, InvalidMessage, MAX_HEADER_DEPTH, Value, check_name, headers_size};

/// The most that a content header frame holds besides its headers and texts.
const FRAME_OVERHEAD: usize = 64;

/// Why a message cannot be sent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsendable {
    #[error(transparent)]
    Invalid(#[from] InvalidMessage),
    #[error("a header holds NaN or an infinity, which RabbitMQ cannot read")]
    NotFinite,
}

/// Checks that `message` can be sent on a connection with this frame size.
pub(crate) fn check(message: &Message, frame_max: u32) -> Result<(), Unsendable> {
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
    size += headers_size(&message.headers);
    let limit = if frame_max == 0 { u32::MAX } else { frame_max } as usize;
    if size > limit {
        return Err(InvalidMessage::TooLong { field: "frame of headers and properties", size, limit }.into());
    }
    Ok(())
}

fn check_table(table: &Headers, depth: usize) -> Result<(), Unsendable> {
    for (name, value) in table {
        short("header name", name)?;
        check_value(value, depth)?;
    }
    Ok(())
}

fn check_value(value: &Value, depth: usize) -> Result<(), Unsendable> {
    match value {
        Value::Array(_) | Value::Table(_) if depth >= MAX_HEADER_DEPTH => Err(InvalidMessage::TooDeep.into()),
        Value::Array(items) => items.iter().try_for_each(|item| check_value(item, depth + 1)),
        Value::Table(inner) => check_table(inner, depth + 1),
        Value::Float(number) if !number.is_finite() => Err(Unsendable::NotFinite),
        _ => Ok(()),
    }
}

/// Checks an AMQP short string, which may be empty.
pub(crate) fn short(field: &'static str, text: &str) -> Result<(), InvalidMessage> {
    if text.is_empty() { Ok(()) } else { check_name(field, text) }
}
