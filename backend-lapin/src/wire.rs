//! Messages and headers, to and from lapin's types.

use ackord_core::Message;
use ackord_core::message::{Headers, Value};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, DecimalValue, FieldTable, ShortString};
use std::collections::BTreeMap;

const PERSISTENT: u8 = 2;

/// Lengths have been checked, so nothing is ever cut. This is the constructor that cannot panic.
pub(crate) fn short(text: &str) -> ShortString {
    ShortString::truncated(text)
}

pub(crate) fn properties(message: &Message) -> BasicProperties {
    fn with<T>(
        base: BasicProperties,
        value: Option<T>,
        set: fn(BasicProperties, T) -> BasicProperties,
    ) -> BasicProperties {
        match value {
            Some(value) => set(base, value),
            None => base,
        }
    }
    let text = |text: &Option<String>| text.as_deref().map(short);
    let Message { id, headers, properties: ours, .. } = message;
    let mut wire = BasicProperties::default().with_delivery_mode(PERSISTENT);
    wire = with(wire, (!id.is_empty()).then(|| short(id)), BasicProperties::with_message_id);
    wire = with(wire, (!headers.is_empty()).then(|| table(headers)), BasicProperties::with_headers);
    wire = with(wire, text(&ours.content_type), BasicProperties::with_content_type);
    wire = with(wire, text(&ours.content_encoding), BasicProperties::with_content_encoding);
    wire = with(wire, text(&ours.correlation_id), BasicProperties::with_correlation_id);
    wire = with(wire, text(&ours.reply_to), BasicProperties::with_reply_to);
    wire = with(wire, text(&ours.kind), BasicProperties::with_type);
    wire = with(wire, text(&ours.app_id), BasicProperties::with_app_id);
    wire = with(wire, ours.ttl_ms.map(|ttl| short(&ttl.to_string())), BasicProperties::with_expiration);
    wire = with(wire, ours.priority, BasicProperties::with_priority);
    with(wire, ours.timestamp, BasicProperties::with_timestamp)
}

pub(crate) fn message(delivery: Delivery) -> Message {
    let text = |text: &Option<ShortString>| text.as_ref().map(|text| text.as_str().to_owned());
    let Delivery { exchange, routing_key, properties: wire, data, .. } = delivery;
    let mut message = Message::with_id(text(wire.message_id()).unwrap_or_default(), routing_key, data);
    message.exchange = (!exchange.is_empty()).then(|| exchange.into());
    message.headers = wire.headers().as_ref().map(headers).unwrap_or_default();
    let ours = &mut message.properties;
    ours.content_type = text(wire.content_type());
    ours.content_encoding = text(wire.content_encoding());
    ours.correlation_id = text(wire.correlation_id());
    ours.reply_to = text(wire.reply_to());
    ours.kind = text(wire.kind());
    ours.app_id = text(wire.app_id());
    ours.ttl_ms = wire.expiration().as_ref().and_then(|ttl| ttl.as_str().parse().ok());
    ours.priority = *wire.priority();
    ours.timestamp = *wire.timestamp();
    message
}

pub(crate) fn table(headers: &Headers) -> FieldTable {
    headers.iter().map(|(name, value)| (short(name), field(value))).collect::<BTreeMap<_, _>>().into()
}

fn field(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(value) => AMQPValue::Boolean(*value),
        Value::Int(value) => AMQPValue::LongLongInt(*value),
        Value::Float(value) => AMQPValue::Double(*value),
        Value::Decimal { scale, unscaled } => AMQPValue::DecimalValue(DecimalValue { scale: *scale, value: *unscaled }),
        Value::Text(text) => AMQPValue::LongString(text.as_bytes().into()),
        Value::Bytes(bytes) => AMQPValue::ByteArray(bytes.as_slice().into()),
        Value::Timestamp(seconds) => AMQPValue::Timestamp(*seconds),
        Value::Array(values) => AMQPValue::FieldArray(values.iter().map(field).collect::<Vec<_>>().into()),
        Value::Table(headers) => AMQPValue::FieldTable(table(headers)),
    }
}

fn headers(table: &FieldTable) -> Headers {
    table.inner().iter().map(|(name, field)| (name.as_str().to_owned(), value(field))).collect()
}

fn value(field: &AMQPValue) -> Value {
    match field {
        AMQPValue::Void => Value::Null,
        AMQPValue::Boolean(value) => Value::Bool(*value),
        AMQPValue::ShortShortInt(value) => Value::Int((*value).into()),
        AMQPValue::ShortShortUInt(value) => Value::Int((*value).into()),
        AMQPValue::ShortInt(value) => Value::Int((*value).into()),
        AMQPValue::ShortUInt(value) => Value::Int((*value).into()),
        AMQPValue::LongInt(value) => Value::Int((*value).into()),
        AMQPValue::LongUInt(value) => Value::Int((*value).into()),
        AMQPValue::LongLongInt(value) => Value::Int(*value),
        AMQPValue::Float(value) => Value::Float((*value).into()),
        AMQPValue::Double(value) => Value::Float(*value),
        AMQPValue::DecimalValue(decimal) => Value::Decimal { scale: decimal.scale, unscaled: decimal.value },
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::LongString(text) => {
            String::from_utf8(text.as_bytes().into()).map_or_else(|error| error.into_bytes().into(), Value::Text)
        }
        AMQPValue::ByteArray(bytes) => Value::Bytes(bytes.as_slice().into()),
        AMQPValue::Timestamp(seconds) => Value::Timestamp(*seconds),
        AMQPValue::FieldArray(fields) => Value::Array(fields.as_slice().iter().map(value).collect()),
        AMQPValue::FieldTable(table) => Value::Table(headers(table)),
    }
}
