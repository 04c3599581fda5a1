//! Receipts: what a sender asks for, what a consumer answers, and when silence counts as loss.

use crate::message::{Headers, Value, check_name};
use crate::{Progress, Timestamp};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const TO: &str = "ackord-receipt-to";
const EXCHANGE: &str = "ackord-receipt-exchange";
const SEND: &str = "ackord-send";
const EXPECT: &str = "ackord-expect";

/// What a sender knows of one consumer. It only rises, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReceiptStatus {
    /// The consumer has reported nothing.
    Awaited,
    /// The message is in the consumer's inbox.
    Stored,
    /// It died there.
    Dead,
    /// The consumer handled it.
    Handled,
}

impl ReceiptStatus {
    /// The name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Awaited => "awaited",
            Self::Stored => "stored",
            Self::Dead => "dead",
            Self::Handled => "handled",
        }
    }
}

/// Where receipts go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    /// The exchange, if the topic does not name a queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<String>,
    /// The routing key.
    pub topic: String,
}

/// A sender's request for receipts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiptRequest {
    /// Where to send them.
    pub route: Route,
    /// The id that the sender knows the message by.
    pub id: String,
    /// The stamp of this send, which the answer repeats: microseconds on the sender's store's clock.
    pub send: String,
}

impl ReceiptRequest {
    /// Writes a request into a message's headers. They are all text, as some clients accept nothing else.
    pub fn write(headers: &mut Headers, route: &Route, send: Timestamp, expect: &[String]) {
        headers.insert(TO.into(), route.topic.as_str().into());
        match &route.exchange {
            Some(exchange) => headers.insert(EXCHANGE.into(), exchange.as_str().into()),
            None => headers.remove(EXCHANGE),
        };
        headers.insert(SEND.into(), send.as_microsecond().to_string().into());
        headers.insert(EXPECT.into(), expect.join(",").into());
    }

    /// Removes a request from a delivery's headers, and returns it if it is well formed and names `consumer`.
    pub fn take(headers: &mut Headers, id: &str, consumer: &str) -> Option<Self> {
        let [topic, exchange, send, expect] = [TO, EXCHANGE, SEND, EXPECT].map(|name| match headers.remove(name) {
            Some(Value::Text(text)) if name == EXPECT || check_name(name, &text).is_ok() => Some(text),
            _ => None,
        });
        expect?.split(',').any(|name| name == consumer).then_some(())?;
        Some(Self { route: Route { exchange, topic: topic? }, id: id.into(), send: send? })
    }

    /// The answer to this request.
    pub fn answer(&self, consumer: &str, status: ReceiptStatus) -> Receipt {
        Receipt { id: self.id.clone(), consumer: consumer.into(), status, send: self.send.clone() }
    }
}

/// One consumer's report on one message. On the wire, a body is a JSON array of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The message's id.
    pub id: String,
    /// The consumer's name.
    pub consumer: String,
    /// How far the message has got.
    pub status: ReceiptStatus,
    /// The send that this answers.
    pub send: String,
}

impl Receipt {
    /// The stamp of the send that this answers.
    pub fn stamp(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.send.parse().ok()?).ok()
    }
}

/// What a sender has heard from a consumer, over all messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heard {
    /// The stamp of the latest send that it has answered.
    pub answered: Timestamp,
    /// When it last answered anything, or when the sender last began to listen, whichever is later.
    pub at: Timestamp,
}

/// What to do about a confirmed message when its time for receipts is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Review<'a> {
    /// Nothing shows that it was lost.
    Wait,
    /// A consumer that has not reported it has answered a later send.
    Resend,
    /// These consumers answer nothing. It is resent only if it is the probe of one of them.
    Probe(Vec<&'a str>),
}

/// Judges a confirmed message whose time for receipts is up. Silence alone is not loss.
pub fn review<'a>(
    progress: &'a Progress,
    now: Timestamp,
    timeout: Duration,
    heard: impl Fn(&str) -> Heard,
) -> Review<'a> {
    let detail = &progress.detail;
    if detail.awaited().any(|consumer| Some(heard(consumer).answered) > detail.sent) {
        return Review::Resend;
    }
    let is_silent = |consumer: &&str| crate::age(heard(consumer).at, now) >= timeout;
    let silent: Vec<_> = detail.awaited().filter(is_silent).collect();
    if silent.is_empty() { Review::Wait } else { Review::Probe(silent) }
}
