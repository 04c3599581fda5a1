//! Pulls a queue's messages in order, and acks them.

use std::time::{Duration, SystemTime};

use ackord_core::broker::{Delivery, Limit, Subscriber, Topology};
use ackord_core::{Error, async_trait};
use async_nats::{StatusCode, Subject};
use futures::{FutureExt, StreamExt};
use serde_json::json;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use crate::connection::{Connection, Request};
use crate::consumer::Consumer;
use crate::topology::Stream;
use crate::wire;

/// How long a pull waits on the server. Its end is the only sign of life from a quiet consumer.
const PULL_EXPIRES: Duration = Duration::from_secs(2);
const PULL_OVERDUE: Duration = Duration::from_secs(8);
/// With one pull at a time, this bounds what waits in memory.
const PULL_BYTES: usize = 16 << 20;
/// Room for the subjects, which count towards a pull's bytes.
const SUBJECT_BYTES: usize = 8 << 10;
const GONE: &str = "the queue's consumer is gone: it was deleted, or another process took the queue over";
const GAP: &str = "a delivery from NATS went missing";

pub(crate) struct NatsSubscriber {
    connection: Connection,
    consumer: Consumer,
    /// `INBOX.*`. Each pull has a subject of its own there, since a status may come after its pull was filled.
    inbox: String,
    pulls: u64,
    incoming: async_nats::Subscriber,
    pull: Pull,
    received: u64,
    unacked: Vec<Subject>,
    prefetch: usize,
    ttl: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Pull {
    Filled,
    Waiting {
        left: usize,
        overdue: Instant,
    },
    /// It ended before it was filled.
    Ended,
}

impl NatsSubscriber {
    pub async fn open(connection: Connection, stream: &Stream, queue: &Topology) -> Result<Self, Error> {
        let prefetch = queue.prefetch.max(1);
        let consumer = Consumer::take_over(&connection, stream, prefetch).await?;
        let inbox = format!("{}.*", connection.client.new_inbox());
        Ok(Self {
            incoming: connection.subscribe(inbox.clone()).await?,
            connection,
            consumer,
            inbox,
            pulls: 0,
            pull: Pull::Filled,
            received: 0,
            unacked: Vec::new(),
            prefetch: prefetch.into(),
            ttl: queue.ttl,
        })
    }

    fn reply_subject(&self, pull: u64) -> Subject {
        self.inbox.replace('*', &pull.to_string()).into()
    }

    /// Makes sure that a pull waits, if the prefetch has room.
    async fn ask(&mut self) -> Result<(), Error> {
        if let Pull::Ended = self.pull {
            // Nothing is redelivered, so a last message lost inside a cluster would otherwise never be missed.
            match self.consumer.delivered(&self.connection).await? {
                Some(sent) if sent > self.received => return Err(self.connection.fail(GAP)),
                Some(_) => self.pull = Pull::Filled,
                None => return Err(self.connection.fail(GONE)),
            }
        }
        let room = self.prefetch.saturating_sub(self.unacked.len());
        if matches!(self.pull, Pull::Filled) && room > 0 {
            let bytes = PULL_BYTES.max(self.connection.client.max_payload() + SUBJECT_BYTES);
            let pull = json!({ "batch": room, "max_bytes": bytes, "expires": PULL_EXPIRES.as_nanos() });
            let request = Request::new(self.consumer.pull_subject(), pull.to_string());
            self.connection.send(request, Some(self.reply_subject(self.pulls + 1))).await?;
            self.pulls += 1;
            self.pull = Pull::Waiting { left: room, overdue: Instant::now() + PULL_OVERDUE };
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<async_nats::Message, Error> {
        self.ask().await?;
        let overdue = async {
            match self.pull {
                Pull::Waiting { overdue, .. } => sleep_until(overdue).await,
                Pull::Filled | Pull::Ended => std::future::pending().await,
            }
        };
        let pull_subject = self.consumer.pull_subject();
        let subjects = [pull_subject.as_str(), self.inbox.as_str()];
        tokio::select! {
            biased;
            Some(message) = self.incoming.next() => Ok(message),
            error = self.connection.failure(&subjects) => Err(error),
            () = overdue => Err(self.connection.fail("the queue's consumer on NATS stopped answering")),
        }
    }

    /// Takes in a message, or the end of a pull.
    fn accept(&mut self, mut message: async_nats::Message) -> Result<Option<Delivery>, Error> {
        let Some(ack) = message.reply.take() else {
            if message.subject == self.reply_subject(self.pulls) && matches!(self.pull, Pull::Waiting { .. }) {
                self.pull = Pull::Ended;
            }
            let gone = message.status == Some(StatusCode::NO_RESPONDERS);
            return if gone { Err(self.connection.fail(GONE)) } else { Ok(None) };
        };
        let (_, stored_at) = position(&ack)
            .filter(|(number, _)| *number == self.received + 1)
            .ok_or_else(|| self.connection.fail(GAP))?;
        self.received += 1;
        self.unacked.push(ack);
        self.pull = match self.pull {
            Pull::Waiting { left: left @ 2.., .. } => {
                Pull::Waiting { left: left - 1, overdue: Instant::now() + PULL_OVERDUE }
            }
            _ => Pull::Filled,
        };

        let message = wire::decode(message);
        let ttl = message.properties.ttl_ms.map(Duration::from_millis).into_iter().chain(self.ttl).min();
        let expired = ttl.is_some_and(|ttl| stored_at.elapsed().is_ok_and(|age| age > ttl));
        Ok(Some(Delivery { message, dead: expired.then(|| "expired".into()) }))
    }
}

/// A delivery's number and when it was stored, from `$JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.TRIES.SEQ.NUMBER.TIME.…`.
fn position(ack: &str) -> Option<(u64, SystemTime)> {
    let skipped = if ack.split('.').count() == 9 { 6 } else { 8 };
    let mut numbers = ack.split('.').skip(skipped).map(|word| word.parse().ok());
    Some((numbers.next()??, SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(numbers.next()??))?))
}

#[async_trait]
impl Subscriber for NatsSubscriber {
    async fn next(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error> {
        let first = loop {
            let message = self.receive().await?;
            if let Some(delivery) = self.accept(message)? {
                break delivery;
            }
        };
        // No waiting from here on, so cancelling loses nothing. Tokio's budget would cut the batch at 128.
        let mut bytes = first.message.body.len();
        let mut batch = vec![first];
        while batch.len() < limit.messages && bytes < limit.bytes {
            let Some(Some(message)) = unconstrained(self.incoming.next()).now_or_never() else { break };
            if let Some(delivery) = self.accept(message)? {
                bytes += delivery.message.body.len();
                batch.push(delivery);
            }
        }
        Ok(batch)
    }

    async fn ack(&mut self) -> Result<(), Error> {
        let Some((last, others)) = self.unacked.split_last() else { return Ok(()) };
        for subject in others {
            self.connection.send(Request::new(subject.clone(), ""), None).await?;
        }
        // The server takes acks in order, so its answer to the last one covers them all.
        self.connection.request(Request::new(last.clone(), "")).await?;
        self.unacked.clear();
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}
