//! Turns any delivery into something that every store can hold.

use super::{Engine, sha256_hex};
use crate::{Queue, Value};
use ackord_core::Cause;
use ackord_core::broker::Delivery;
use ackord_core::lifecycle::arrive_dead;
use ackord_core::message::{InvalidMessage, KEY_HEADER, MAX_NAME, PRIORITY_HEADER, check_name};
use ackord_core::receipt::ReceiptRequest;
use ackord_core::store::Arrival;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(super) fn admit(engine: &Engine, queue: &Queue, delivery: Delivery) -> Arrival {
    let Delivery { mut message, dead } = delivery;
    let mut dead = dead.map(|reason| arrive_dead(Cause::Broker, &format!("the broker dead-lettered it: {reason}")));
    let mut kill = |reason: String| dead = Some(arrive_dead(Cause::Failed, &reason));

    let found = catch_unwind(AssertUnwindSafe(|| (queue.ids.read(&message), queue.keys.read(&message))));
    let (id, key) = found.unwrap_or_else(|panic| {
        kill(format!("the function that finds its id or key {}", crate::Failure::panicked(&*panic)));
        (None, None)
    });
    if key.as_deref() == message.headers.get(KEY_HEADER).and_then(Value::as_str) && key.is_some() {
        message.headers.remove(KEY_HEADER);
    }
    let carried = message.headers.get(PRIORITY_HEADER).and_then(|value| value.as_str()?.parse().ok());
    if carried.is_some() && message.properties.priority.is_none() {
        message.properties.priority = carried;
        message.headers.remove(PRIORITY_HEADER);
    }
    let request = ReceiptRequest::take(&mut message.headers, &message.id, &queue.consumer);
    message.receipt_request = request.filter(|request| check_name("id", &request.id).is_ok());
    message.id = id.map_or_else(|| engine.new_id(), storable);
    message.key = key.map(storable);
    if message.topic.len() > MAX_NAME || message.topic.contains('\0') {
        message.topic = message.topic.replace('\0', "\u{FFFD}");
        message.topic.truncate(message.topic.floor_char_boundary(MAX_NAME));
    }
    for value in message.headers.values_mut().filter(|value| !value.is_storable()) {
        kill(format!("{}; it is kept as JSON text", InvalidMessage::TooDeep));
        *value = serde_json::to_string(value).unwrap_or_default().into();
    }
    Arrival { message, dead }
}

/// An id or key that is too long, or has a NUL, is replaced by its digest: equal ones stay equal, and others apart.
fn storable(name: String) -> String {
    if check_name("name", &name).is_ok() { name } else { format!("sha256:{}", sha256_hex(&name)) }
}
