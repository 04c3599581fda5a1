//! Pulls a queue's messages in order, and acks them.

use std::time::{Duration, SystemTime};

use ackord_core::broker::{Delivery, Limit, Subscriber, Topology};
use ackord_core::{Error, async_trait};
use async_nats::{StatusCode, Subject};
use futures::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::time::{sleep_until, timeout};

use crate::address::Address;
use crate::connect::connect;
use crate::connection::{Connection, Request};
use crate::consumer::Consumer;
use crate::malformed::{First, Suspect};
use crate::pull::Pull;
use crate::topology::Stream;
use crate::wire;

/// How long acks may take over a new connection, once the subscriber's own is lost.
const LATE_ACKS: Duration = Duration::from_secs(3);
const MALFORMED: &str = "its NATS subject or headers are malformed";
const GONE: &str = "the queue's consumer is gone: it was deleted, or another process took the queue over";
const GAP: &str = "a delivery from NATS went missing";

pub(crate) struct NatsSubscriber {
    address: Address,
    queue: String,
    connection: Connection,
    consumer: Consumer,
    /// `INBOX.*`. Each pull has a subject of its own there, since a status may come after its pull was filled.
    inbox: String,
    pulls: u64,
    incoming: async_nats::Subscriber,
    pull: Pull,
    received: u64,
    unacked: Vec<Subject>,
    /// A delivery that came another way, and is ahead of all that is incoming.
    first: Option<First>,
    /// Why the head of the queue could not be checked for a malformed message.
    unchecked: Option<Error>,
    ttl: Option<Duration>,
}

impl NatsSubscriber {
    pub async fn open(
        address: &Address,
        connection: Connection,
        stream: &Stream,
        queue: &Topology,
    ) -> Result<Self, Error> {
        let consumer = Consumer::take_over(&connection, stream, queue.prefetch.max(1)).await?;
        let (first, unchecked) = match Suspect::find(&connection, stream, &consumer).await {
            Ok(Some(suspect)) => (Some(suspect.deliver(address, &connection, &consumer).await?), None),
            found => (None, found.err()),
        };
        let inbox = format!("{}.*", connection.client.new_inbox());
        Ok(Self {
            incoming: connection.subscribe(inbox.clone()).await?,
            address: address.clone(),
            queue: queue.name.clone(),
            connection,
            consumer,
            inbox,
            pulls: 0,
            pull: Pull::Filled,
            received: 0,
            unacked: Vec::new(),
            first,
            unchecked,
            ttl: queue.ttl,
        })
    }

    fn reply_subject(&self, pull: u64) -> Subject {
        self.inbox.replace('*', &pull.to_string()).into()
    }

    /// Makes sure that a pull waits.
    async fn ask(&mut self) -> Result<(), Error> {
        if let Pull::Ended = self.pull {
            // Nothing is redelivered, so a last message lost inside a cluster would otherwise never be missed.
            match self.consumer.delivered(&self.connection).await? {
                Some(sent) if sent > self.received => return Err(self.connection.fail(GAP)),
                Some(_) => self.pull = Pull::Filled,
                None => return Err(self.connection.fail(GONE)),
            }
        }
        if let Pull::Filled = self.pull {
            let (pull, request) = Pull::new(self.connection.client.max_payload());
            let request = Request::new(self.consumer.pull_subject(), request);
            self.connection.send(request, Some(self.reply_subject(self.pulls + 1))).await?;
            (self.pull, self.pulls) = (pull, self.pulls + 1);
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
        self.pull.count(message.length);

        let message = wire::decode(message);
        let ttl = message.properties.ttl_ms.map(Duration::from_millis).into_iter().chain(self.ttl).min();
        let expired = ttl.is_some_and(|ttl| stored_at.elapsed().is_ok_and(|age| age > ttl));
        Ok(Some(Delivery { message, dead: expired.then(|| "expired".into()) }))
    }

    async fn batch(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error> {
        if let Some(First { message, malformed }) = self.first.take()
            && let Some(mut delivery) = self.accept(message)?
        {
            if let Some(headers) = malformed {
                delivery.message.headers.insert(wire::RAW_HEADERS.into(), headers.to_vec().into());
                delivery.dead = Some(MALFORMED.into());
            }
            return Ok(vec![delivery]);
        }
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

    fn explain(&self, error: Error) -> Error {
        if !error.is_outage() {
            return error;
        }
        let reason = format!("stopped consuming the queue {:?}: {error}", self.queue);
        Error::unavailable(match &self.unchecked {
            Some(why) => format!("{reason}; if this repeats, a malformed message cannot be set aside, because {why}"),
            None => reason,
        })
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
        self.batch(limit).await.map_err(|error| self.explain(error))
    }

    async fn ack(&mut self) -> Result<(), Error> {
        if let Err(error) = ack(&self.connection, &self.unacked).await {
            if self.connection.closed().is_some() {
                // If a malformed message ended the connection, only these acks can bring it to the head of the queue.
                _ = timeout(LATE_ACKS, async { ack(&connect(&self.address).await?, &self.unacked).await }).await;
            }
            return Err(self.explain(error));
        }
        self.unacked.clear();
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}

async fn ack(connection: &Connection, subjects: &[Subject]) -> Result<(), Error> {
    let Some((last, others)) = subjects.split_last() else { return Ok(()) };
    for subject in others {
        connection.send(Request::new(subject.clone(), ""), None).await?;
    }
    // The server takes acks in order, so its answer to the last one covers them all.
    connection.request(Request::new(last.clone(), "")).await.map(drop)
}
