//! Messages and headers, to and from amqprs's types. Lengths have been checked, so no conversion fails.

use ackord_core::Message;
use ackord_core::message::{Headers, MAX_HEADER_DEPTH, Value};
use amqp_serde::types::{ByteArray, DecimalValue, FieldArray, FieldTable, FieldValue, ShortStr};
use amqprs::BasicProperties;
use amqprs::channel::ConsumerMessage;

/// Where incoming headers are cut off: past what can be stored, so that it is noticed, and safe on any stack.
const DEEPEST: usize = 2 * MAX_HEADER_DEPTH;

pub(crate) fn short(text: &str) -> ShortStr {
    text.try_into().unwrap_or_default()
}

pub(crate) fn properties(message: &Message) -> BasicProperties {
    let ours = &message.properties;
    BasicProperties::new(
        ours.content_type.clone(),
        ours.content_encoding.clone(),
        (!message.headers.is_empty()).then(|| table(&message.headers)),
        Some(amqprs::DELIVERY_MODE_PERSISTENT),
        ours.priority,
        ours.correlation_id.clone(),
        ours.reply_to.clone(),
        ours.ttl_ms.map(|ttl| ttl.to_string()),
        (!message.id.is_empty()).then(|| message.id.clone()),
        ours.timestamp,
        ours.kind.clone(),
        None,
        ours.app_id.clone(),
        None,
    )
}

/// The tag and the message. amqprs fills in every part of a delivery, though its type does not say so.
pub(crate) fn delivery(received: ConsumerMessage) -> Option<(u64, Message)> {
    let (deliver, wire, body) = (received.deliver?, received.basic_properties?, received.content?);
    let mut message = Message::with_id(wire.message_id().cloned().unwrap_or_default(), deliver.routing_key(), body);
    message.exchange = Some(deliver.exchange()).filter(|exchange| !exchange.is_empty()).cloned();
    message.headers = wire.headers().map(|table| headers(table, 0)).unwrap_or_default();
    let ours = &mut message.properties;
    ours.content_type = wire.content_type().cloned();
    ours.content_encoding = wire.content_encoding().cloned();
    ours.correlation_id = wire.correlation_id().cloned();
    ours.reply_to = wire.reply_to().cloned();
    ours.kind = wire.message_type().cloned();
    ours.app_id = wire.app_id().cloned();
    ours.ttl_ms = wire.expiration().and_then(|ttl| ttl.parse().ok());
    ours.priority = wire.priority();
    ours.timestamp = wire.timestamp();
    Some((deliver.delivery_tag(), message))
}

pub(crate) fn table(headers: &Headers) -> FieldTable {
    let mut table = FieldTable::new();
    for (name, value) in headers {
        table.insert(short(name), field(value));
    }
    table
}

fn field(value: &Value) -> FieldValue {
    match value {
        Value::Null => FieldValue::V,
        Value::Bool(value) => FieldValue::t(*value),
        Value::Int(value) => FieldValue::l(*value),
        Value::Float(value) => FieldValue::d(*value),
        Value::Decimal { scale, unscaled } => FieldValue::D(DecimalValue::new(*scale, unscaled.cast_signed())),
        Value::Text(text) => FieldValue::S(text.as_str().try_into().unwrap_or_default()),
        Value::Bytes(bytes) => ByteArray::try_from(bytes.clone()).map_or(FieldValue::V, FieldValue::x),
        Value::Timestamp(seconds) => FieldValue::T(*seconds),
        Value::Array(values) => {
            FieldValue::A(FieldArray::try_from(values.iter().map(field).collect::<Vec<_>>()).unwrap_or_default())
        }
        Value::Table(headers) => FieldValue::F(table(headers)),
    }
}

fn headers(table: &FieldTable, depth: usize) -> Headers {
    table.as_ref().iter().map(|(name, field)| (name.as_ref().clone(), value(field.clone(), depth))).collect()
}

fn value(field: FieldValue, depth: usize) -> Value {
    match field {
        FieldValue::A(_) | FieldValue::F(_) if depth >= DEEPEST => Value::Null,
        FieldValue::V => Value::Null,
        FieldValue::t(value) => Value::Bool(value),
        FieldValue::b(value) => Value::Int(value.into()),
        FieldValue::B(value) => Value::Int(value.into()),
        FieldValue::s(value) => Value::Int(value.into()),
        FieldValue::u(value) => Value::Int(value.into()),
        FieldValue::I(value) => Value::Int(value.into()),
        FieldValue::i(value) => Value::Int(value.into()),
        FieldValue::l(value) => Value::Int(value),
        FieldValue::f(value) => Value::Float(value.into()),
        FieldValue::d(value) => Value::Float(value),
        // Its fields are private, so they are read from its encoding.
        FieldValue::D(decimal) => match amqp_serde::to_bytes(&decimal).as_deref() {
            Ok(&[scale, a, b, c, d]) => Value::Decimal { scale, unscaled: u32::from_be_bytes([a, b, c, d]) },
            _ => Value::Null,
        },
        FieldValue::S(text) => Value::Text(text.into()),
        FieldValue::x(bytes) => Value::Bytes(bytes.into()),
        FieldValue::T(seconds) => Value::Timestamp(seconds),
        FieldValue::A(fields) => {
            Value::Array(Vec::from(fields).into_iter().map(|field| value(field, depth + 1)).collect())
        }
        FieldValue::F(table) => Value::Table(headers(&table, depth + 1)),
    }
}
