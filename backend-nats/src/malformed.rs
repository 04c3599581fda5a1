//! Getting past a message that the client cannot parse.
//!
//! async-nats drops its connection at such a message, each time it comes. So a new subscriber first looks at the head
//! of its queue through the JSON API, which carries any bytes.

use ackord_core::{Bytes, Error};
use async_nats::{HeaderMap, HeaderName};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::address::Address;
use crate::api::MESSAGE_NOT_FOUND;
use crate::connect::connect;
use crate::connection::{Connection, Request};
use crate::consumer::Consumer;
use crate::topology::Stream;

/// A message as its stream holds it.
#[derive(Deserialize)]
pub(crate) struct Suspect {
    seq: u64,
    subject: String,
    #[serde(default, deserialize_with = "base64")]
    hdrs: Bytes,
    #[serde(default, deserialize_with = "base64")]
    data: Bytes,
}

/// A consumer's first delivery.
pub(crate) struct First {
    pub message: async_nats::Message,
    /// Its headers as they were sent, if the client could not parse it.
    pub malformed: Option<Bytes>,
}

fn base64<'de, D: Deserializer<'de>>(text: D) -> Result<Bytes, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(text)?).map(Bytes::from).map_err(serde::de::Error::custom)
}

fn header(line: &[u8]) -> Option<(HeaderName, &str)> {
    let (name, value) = str::from_utf8(line).ok()?.split_once(':')?;
    Some((name.parse().ok()?, value.trim()))
}

impl Suspect {
    /// The message that a new consumer would deliver first, if it is in any way irregular.
    pub async fn find(connection: &Connection, stream: &Stream, consumer: &Consumer) -> Result<Option<Self>, Error> {
        #[derive(Deserialize)]
        struct Found {
            message: Suspect,
        }
        let (operation, first) =
            (format!("STREAM.MSG.GET.{}", stream.name), json!({ "seq": consumer.start, "next_by_subj": ">" }));
        let found: Option<Found> = connection.find(&operation, &first, MESSAGE_NOT_FOUND).await?;
        Ok(found.map(|found| found.message).filter(|message| !message.is_regular()))
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.hdrs.split(|byte| *byte == b'\n').filter(|line| !matches!(line, [] | [b'\r']))
    }

    fn is_regular(&self) -> bool {
        // JSON replaces what is not UTF-8.
        !self.subject.contains(char::REPLACEMENT_CHARACTER)
            && (self.hdrs.is_empty() || self.hdrs.starts_with(b"NATS/1.0\r\n"))
            && self.lines().skip(1).all(|line| header(line).is_some())
    }

    /// Has it delivered to a connection that can be spared, since only a message that was delivered can be acked.
    pub async fn deliver(self, address: &Address, lasting: &Connection, consumer: &Consumer) -> Result<First, Error> {
        let spare = connect(address).await?;
        let inbox = spare.client.new_inbox();
        let mut incoming = spare.subscribe(inbox.clone()).await?;
        spare.send(Request::new(consumer.pull_subject(), "1"), Some(inbox.into())).await?;
        tokio::select! {
            biased;
            Ok(Some(message)) = spare.in_time(incoming.next()) => return Ok(First { message, malformed: None }),
            _ = spare.failure(&[]) => {}
        }
        let Some(ack) = consumer.first_ack(lasting, self.seq).await? else {
            return Err(Error::unavailable(format!("NATS did not deliver the malformed message {}", self.seq)));
        };
        let mut headers = HeaderMap::new();
        self.lines().filter_map(header).for_each(|(name, value)| headers.append(name, value));
        let message = async_nats::Message {
            subject: self.subject.into(),
            reply: Some(ack.into()),
            length: self.data.len(),
            payload: self.data,
            headers: Some(headers),
            status: None,
            description: None,
        };
        Ok(First { message, malformed: Some(self.hdrs) })
    }
}
