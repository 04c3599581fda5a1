use super::{Headers, Message, Properties, millis};
use crate::progress::{is_default, json_unless_default};
use crate::receipt::ReceiptRequest;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::time::Duration;

/// A message as a store keeps it: the four fields that it may search or measure, and the rest as JSON text.
#[derive(Clone, Debug)]
pub struct Parts<'a> {
    /// The id.
    pub id: String,
    /// The topic.
    pub topic: String,
    /// The key.
    pub key: Option<String>,
    /// What [`Message::envelope`] gave.
    pub envelope: Option<&'a str>,
    /// The body.
    pub body: Bytes,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "is_default")]
    headers: Cow<'a, Headers>,
    #[serde(skip_serializing_if = "is_default")]
    properties: Cow<'a, Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    expect: Cow<'a, [String]>,
    #[serde(skip_serializing_if = "is_default")]
    broadcast: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt_request: Option<Cow<'a, ReceiptRequest>>,
}

impl Message {
    /// Everything but the id, topic, key and body, as JSON text with no NUL in it; `None` if there is nothing.
    pub fn envelope(&self) -> Option<String> {
        let envelope = Envelope {
            exchange: self.exchange.as_deref().map(Cow::Borrowed),
            headers: Cow::Borrowed(&self.headers),
            properties: Cow::Borrowed(&self.properties),
            delay_ms: self.delay.map(millis),
            expect: Cow::Borrowed(&self.expect),
            broadcast: self.broadcast,
            receipt_request: self.receipt_request.as_ref().map(Cow::Borrowed),
        };
        json_unless_default(&envelope)
    }

    /// Puts a stored message together again.
    ///
    /// If the envelope cannot be read, the error comes with the rest of the message, so that one damaged row can die
    /// by itself and not stop its mailbox.
    pub fn from_parts(parts: Parts<'_>) -> (Self, Option<String>) {
        let (envelope, damage) = match parts.envelope.map(serde_json::from_str::<Envelope<'_>>).transpose() {
            Ok(envelope) => (envelope.unwrap_or_default(), None),
            Err(error) => (Envelope::default(), Some(format!("the stored envelope cannot be read: {error}"))),
        };
        let message = Self {
            id: parts.id,
            topic: parts.topic,
            body: parts.body,
            key: parts.key,
            exchange: envelope.exchange.map(Cow::into_owned),
            headers: envelope.headers.into_owned(),
            properties: envelope.properties.into_owned(),
            delay: envelope.delay_ms.map(Duration::from_millis),
            expect: envelope.expect.into_owned(),
            broadcast: envelope.broadcast,
            receipt_request: envelope.receipt_request.map(Cow::into_owned),
        };
        (message, damage)
    }
}
