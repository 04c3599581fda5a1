//! The durable consumer that remembers how far a queue has been read.
//!
//! JetStream sends unacked messages again only after a time-out, and so behind newer ones. Each subscriber therefore
//! replaces the consumer with a new one that starts at the ack floor and never redelivers. Its new name also leaves the
//! previous subscriber's pulls and acks with nowhere to go.

use ackord_core::Error;
use ackord_core::message::MAX_DELAY;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::CONSUMER_NOT_FOUND;
use crate::connection::Connection;
use crate::topology::Stream;

const PREFIX: &str = "ackord~";

pub(crate) struct Consumer {
    /// `STREAM.CONSUMER`, as API subjects end.
    path: String,
    /// It delivers nothing from before this place in the stream.
    pub start: u64,
}

#[derive(Deserialize)]
struct Info {
    config: Settings,
    delivered: Position,
    ack_floor: Position,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    opt_start_seq: u64,
}

#[derive(Deserialize)]
struct Position {
    consumer_seq: u64,
    stream_seq: u64,
}

impl Consumer {
    pub async fn take_over(connection: &Connection, stream: &Stream, prefetch: u16) -> Result<Self, Error> {
        let at = |name: &str| Self { path: format!("{}.{name}", stream.name), start: 1 };
        let (ours, others): (Vec<_>, Vec<_>) =
            names(connection, stream).await?.into_iter().partition(|name| name.starts_with(PREFIX));
        let mut earlier: Vec<_> = ours.iter().map(|name| at(name)).collect();

        let inbox = connection.client.new_inbox();
        let name = format!("{PREFIX}{}", inbox.rsplit('.').next().unwrap_or_default());
        let mut settings = json!({
            "durable_name": name, "deliver_policy": "all", "ack_policy": "explicit", "max_ack_pending": prefetch,
            "ack_wait": MAX_DELAY.as_secs() * 1_000_000_000,
        });
        let mut start = 1;
        if stream.is_work_queue() {
            if let Some(other) = others.first() {
                let stream = &stream.name;
                return Err(Error::config(format!("the work-queue stream {stream} has another consumer, {other}")));
            }
            // The stream holds only what is unacked, so it is its own floor.
            delete(connection, earlier.drain(..)).await?;
        } else {
            for consumer in &earlier {
                if let Some(Info { config, ack_floor, .. }) = consumer.info(connection).await? {
                    start = start.max(config.opt_start_seq).max(ack_floor.stream_seq.saturating_add(1));
                }
            }
            settings["deliver_policy"] = "by_start_sequence".into();
            settings["opt_start_seq"] = start.into();
        }

        let consumer = Self { start, ..at(&name) };
        let request = json!({ "stream_name": stream.name, "config": settings });
        connection.call::<IgnoredAny>(&format!("CONSUMER.DURABLE.CREATE.{}", consumer.path), &request).await?;
        // Only now, so that a crash loses neither the floor nor what the stream keeps for its consumers' sake.
        delete(connection, earlier).await?;
        Ok(consumer)
    }

    pub fn pull_subject(&self) -> String {
        format!("$JS.API.CONSUMER.MSG.NEXT.{}", self.path)
    }

    /// How many messages the server has sent; `None` if the consumer is gone.
    pub async fn delivered(&self, connection: &Connection) -> Result<Option<u64>, Error> {
        Ok(self.info(connection).await?.map(|info| info.delivered.consumer_seq))
    }

    /// The subject that acks its first delivery, if that is its only one, and is the message `seq` of the stream.
    pub async fn first_ack(&self, connection: &Connection, seq: u64) -> Result<Option<String>, Error> {
        let delivered = self.info(connection).await?.map(|info| info.delivered);
        let delivered = delivered.filter(|last| (last.consumer_seq, last.stream_seq) == (1, seq));
        Ok(delivered.map(|_| format!("$JS.ACK.{}.1.{seq}.1.0.0", self.path)))
    }

    async fn info(&self, connection: &Connection) -> Result<Option<Info>, Error> {
        connection.find(&format!("CONSUMER.INFO.{}", self.path), &json!({}), CONSUMER_NOT_FOUND).await
    }
}

async fn delete(connection: &Connection, consumers: impl IntoIterator<Item = Consumer>) -> Result<(), Error> {
    for Consumer { path, .. } in consumers {
        let operation = format!("CONSUMER.DELETE.{path}");
        connection.find::<IgnoredAny>(&operation, &json!({}), CONSUMER_NOT_FOUND).await?;
    }
    Ok(())
}

async fn names(connection: &Connection, stream: &Stream) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Page {
        total: usize,
        consumers: Option<Vec<String>>,
    }
    let (operation, mut names) = (format!("CONSUMER.NAMES.{}", stream.name), Vec::new());
    loop {
        let page: Page = connection.call(&operation, &json!({ "offset": names.len() })).await?;
        let before = names.len();
        names.extend(page.consumers.into_iter().flatten());
        if names.len() >= page.total || names.len() == before {
            return Ok(names);
        }
    }
}
