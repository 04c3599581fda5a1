//! The message, its limits, and the form in which stores keep it.

mod envelope;
mod limits;
mod value;

pub use envelope::Parts;
pub use limits::*;
pub use value::{Headers, Value};

use crate::receipt::ReceiptRequest;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The header that carries a message's key on the wire.
pub const KEY_HEADER: &str = "ackord-key";
/// The header that carries the priority of a message that must keep its place in a queue.
pub const PRIORITY_HEADER: &str = "ackord-priority";
/// The W3C trace context headers. They describe a call, so they do not make one message differ from another.
pub const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// A message. Every field survives storage and replay.
///
/// ```
/// # use ackord_core::Message;
/// let message = Message::json("order.placed", &[1, 2, 3])?.exchange("orders").key("order-17").header("tenant", "acme");
/// assert_eq!(message.body, "[1,2,3]");
/// # Ok::<(), ackord_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// What makes two copies one message. A UUIDv7 unless given.
    pub id: String,
    /// The routing key. With no exchange, it names a queue.
    pub topic: String,
    /// The body, which goes on the wire as it is.
    pub body: Bytes,
    /// The exchange to publish to.
    pub exchange: Option<String>,
    /// Messages with the same key are handled in order.
    pub key: Option<String>,
    /// The application's headers.
    pub headers: Headers,
    /// The broker's native properties.
    pub properties: Properties,
    /// How long the outbox holds the message before it is sent. Later messages of its key wait too.
    pub delay: Option<Duration>,
    /// The consumers whose receipts the sender expects.
    pub expect: Vec<String>,
    /// Whether the message counts as confirmed even if no queue takes it.
    pub broadcast: bool,
    /// On a received message: where its sender wants receipts.
    pub receipt_request: Option<ReceiptRequest>,
}

/// The native properties of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Properties {
    /// The body's media type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The body's encoding, such as `gzip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_encoding: Option<String>,
    /// The conversation that the message belongs to. On the wire it is the id if none is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// Where to reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// AMQP's `type`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The priority, for queues that have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// How many milliseconds the message may wait in a queue before the broker dead-letters it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// AMQP's `timestamp`, in seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    /// The application that made the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<String>,
}

/// Defines builder methods that each set one optional text field.
macro_rules! text_setters {
    ($($(#[$doc:meta])* $name:ident => $($field:ident).+;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: impl ToString) -> Self {
            self.$($field).+ = Some($name.to_string());
            self
        }
    )*};
}

impl Message {
    /// A message with a new id.
    pub fn new(topic: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self::with_id(uuid::Uuid::now_v7().to_string(), topic, body)
    }

    /// A message with the given id.
    pub fn with_id(id: impl Into<String>, topic: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { id: id.into(), topic: topic.into(), body: body.into(), ..Self::default() }
    }

    /// A message with a new id, whose body is `value` as JSON.
    pub fn json<T: Serialize + ?Sized>(topic: impl Into<String>, value: &T) -> Result<Self, crate::Error> {
        let body = serde_json::to_vec(value).map_err(InvalidMessage::Json)?;
        Ok(Self::new(topic, body).content_type("application/json"))
    }

    /// Sets the id. Enqueueing the same message under the same id again does nothing.
    #[must_use]
    pub fn id(mut self, id: impl ToString) -> Self {
        self.id = id.to_string();
        self
    }

    text_setters! {
        /// Publishes to this exchange, with the topic as the routing key.
        exchange => exchange;
        /// Orders the message after earlier ones with the same key.
        key => key;
        /// Sets the body's media type.
        content_type => properties.content_type;
        /// Sets the body's encoding.
        content_encoding => properties.content_encoding;
        /// Sets the correlation id.
        correlation_id => properties.correlation_id;
        /// Sets where to reply.
        reply_to => properties.reply_to;
        /// Sets AMQP's `type`.
        kind => properties.kind;
    }

    /// Sets a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Carries a W3C `traceparent` to the handler, whose span records it.
    #[must_use]
    pub fn traceparent(self, traceparent: impl Into<String>) -> Self {
        self.header(TRACE_HEADERS[0], traceparent.into())
    }

    /// Continues the trace of the message that is being handled.
    #[must_use]
    pub fn caused_by(mut self, cause: &Self) -> Self {
        let context = TRACE_HEADERS.iter().filter_map(|name| cause.headers.get_key_value(*name));
        self.headers.extend(context.map(|(name, value)| (name.clone(), value.clone())));
        self
    }

    /// Sets the priority. With a key or expected receipts it is only carried, and changes no order.
    #[must_use]
    pub fn priority(mut self, priority: u8) -> Self {
        self.properties.priority = Some(priority);
        self
    }

    /// Sets how long the message may wait in a queue before the broker dead-letters it.
    #[must_use]
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.properties.ttl_ms = Some(millis(ttl));
        self
    }

    /// Holds the message in the outbox for this long, rounded up to a millisecond.
    #[must_use]
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(Duration::from_millis(millis(delay)));
        self
    }

    /// Asks this consumer for receipts, and has the message sent again if it never arrives there.
    #[must_use]
    pub fn expect(mut self, consumer: impl Into<String>) -> Self {
        self.expect.push(consumer.into());
        self
    }

    /// Marks the message as needing no listener.
    #[must_use]
    pub fn broadcast(mut self) -> Self {
        self.broadcast = true;
        self
    }

    /// Whether enqueueing `self` repeats `held`, which has the same id.
    ///
    /// Pass `compare_body = false` when clean-up has dropped the held body.
    pub fn repeats(&self, held: &Self, compare_body: bool) -> bool {
        let essence = |message: &Self| {
            let mut message = message.clone();
            message.headers.retain(|name, _| !TRACE_HEADERS.contains(&name.as_str()));
            (message.envelope(), message.topic, message.key, compare_body.then_some(message.body))
        };
        essence(self) == essence(held)
    }

    /// Roughly how many bytes the message takes in memory.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.id.len() + self.topic.len() + self.body.len() + headers_size(&self.headers)
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}
