//! The headers in which RabbitMQ keeps its own books on a message.

use ackord_core::Message;
use ackord_core::message::{Headers, Value};

/// Gives a dead letter back the exchange, topic and time to live that it was published with, and says why it died.
pub(crate) fn restore(message: &mut Message) -> String {
    // The latest death comes first.
    let deaths: Vec<&Headers> = match message.headers.get("x-death") {
        Some(Value::Array(deaths)) => deaths.iter().filter_map(table).collect(),
        _ => Vec::new(),
    };
    // A death that repeats moves to the front, so the last entry is not always the earliest.
    let first_queue = text(&message.headers, "x-first-death-queue");
    if let Some(first) = deaths.iter().rfind(|death| text(death, "queue") == first_queue).or(deaths.last()) {
        if let Some(exchange) = text(first, "exchange") {
            message.exchange = (!exchange.is_empty()).then(|| exchange.into());
        }
        if let Some(Value::Array(topics)) = first.get("routing-keys")
            && let Some(topic) = topics.first().and_then(Value::as_str)
        {
            message.topic = topic.into();
        }
        if let Some(ttl) = text(first, "original-expiration") {
            message.properties.ttl_ms = ttl.parse().ok();
        }
    }
    deaths.first().and_then(|latest| text(latest, "reason")).unwrap_or("unknown").into()
}

/// Removes the broker's headers, which differ between two deliveries of one message.
pub(crate) fn strip(headers: &mut Headers) {
    headers.retain(|name, _| {
        !(matches!(name.as_str(), "x-death" | "x-delivery-count" | "x-acquired-count")
            || name.starts_with("x-first-death-")
            || name.starts_with("x-last-death-"))
    });
}

fn text<'a>(table: &'a Headers, name: &str) -> Option<&'a str> {
    table.get(name)?.as_str()
}

fn table(value: &Value) -> Option<&Headers> {
    if let Value::Table(table) = value { Some(table) } else { None }
}
