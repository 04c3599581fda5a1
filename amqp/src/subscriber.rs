//! Consuming one queue, on a connection of its own.

use crate::connect::{part, part_in_background, within};
use crate::{Channel, Connection, Deliveries, Fault, Request, death};
use ackord_core::broker::{Delivery, Limit, Subscriber, Topology};
use ackord_core::{Error, Message, async_trait};
use futures::{FutureExt, StreamExt};
use std::time::Duration;

/// How long an ack may take to reach the socket.
const ACK_DEADLINE: Duration = Duration::from_secs(10);

/// Which of a topology's two queues is consumed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Queue,
    DeadLetters,
}

pub(crate) struct AmqpSubscriber<C: Connection> {
    /// Taken only to close it.
    consumer: Option<Consumer<C>>,
    queue: String,
    source: Source,
    /// The tag of the last delivery that was handed out, if it is unacked.
    unacked: Option<u64>,
    ended: Option<Fault>,
}

/// A client cancels a consumer that is dropped, and RabbitMQ then serves a standby before it has taken back this one's
/// unacked messages. So the connection must stay the first field: it is gone before a cancel could be sent.
struct Consumer<C: Connection> {
    connection: C,
    channel: C::Channel,
    deliveries: Deliveries,
}

impl<C: Connection> Consumer<C> {
    async fn close(mut self) {
        let Self { connection, channel, deliveries } = &mut self;
        let goodbye = async {
            // The broker answers this only after the acks before it.
            let _ = channel.request(Request::Close).await;
            connection.close().await;
        };
        // Its answers come behind whatever it has delivered, which is read only as fast as it is taken.
        let discard = async {
            while let Some(Ok(_)) = deliveries.next().await {
                tokio::task::consume_budget().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = goodbye => {}
            () = discard => {}
        }
    }
}

impl<C: Connection> AmqpSubscriber<C> {
    pub(crate) async fn open(connection: C, source: Source, topology: &Topology) -> Result<Self, Fault> {
        let queue = if source == Source::Queue { &topology.name } else { &topology.dead_letter_queue };
        let channel = connection.channel().await?;
        // To AMQP, zero means no limit.
        channel.request(Request::Prefetch(topology.prefetch.max(1))).await?;
        match channel.consume(queue).await {
            Ok(deliveries) => {
                let consumer = Some(Consumer { connection, channel, deliveries });
                Ok(Self { consumer, queue: queue.clone(), source, unacked: None, ended: None })
            }
            Err(fault) => {
                part(connection.close()).await;
                Err(fault)
            }
        }
    }

    /// Cancelling it loses nothing. Once it has failed, it always does.
    async fn receive(&mut self) -> Result<Delivery, Fault> {
        let next = match (&self.ended, &mut self.consumer) {
            (None, Some(consumer)) => consumer.deliveries.next().await,
            _ => None,
        };
        match next.unwrap_or_else(|| Err(Fault::cancelled())) {
            Ok((tag, message)) => {
                self.unacked = Some(tag);
                Ok(self.delivery(message))
            }
            Err(fault) => Err(self.ended.get_or_insert(fault).clone()),
        }
    }

    fn delivery(&self, mut message: Message) -> Delivery {
        let dead = (self.source == Source::DeadLetters).then(|| death::restore(&mut message));
        death::strip(&mut message.headers);
        Delivery { message, dead }
    }

    fn outage(&self, fault: Fault) -> Error {
        Error::unavailable(format!("stopped consuming the queue {:?}", self.queue)).because(fault)
    }
}

#[async_trait]
impl<C: Connection> Subscriber for AmqpSubscriber<C> {
    async fn next(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error> {
        let first = self.receive().await.map_err(|fault| self.outage(fault))?;
        let mut bytes = first.message.body.len();
        let mut batch = vec![first];
        while batch.len() < limit.messages
            && bytes < limit.bytes
            && let Some(Ok(delivery)) = self.receive().now_or_never()
        {
            bytes += delivery.message.body.len();
            batch.push(delivery);
        }
        Ok(batch)
    }

    async fn ack(&mut self) -> Result<(), Error> {
        // Taken before it is sent: a lost ack is covered by the next, but a repeated one closes the channel.
        let (Some(tag), Some(consumer)) = (self.unacked.take(), &self.consumer) else { return Ok(()) };
        let ack = consumer.channel.request(Request::Ack(tag));
        let Err(fault) = within(ACK_DEADLINE, ack).await else { return Ok(()) };
        // The stream knows why the channel closed, and the ack only that it did.
        while let Some(Ok(_)) = self.receive().now_or_never() {}
        self.unacked = None;
        let cause = self.ended.get_or_insert(fault).clone();
        Err(self.outage(cause))
    }

    async fn close(mut self: Box<Self>) {
        if let Some(consumer) = self.consumer.take() {
            part(consumer.close()).await;
        }
    }
}

impl<C: Connection> Drop for AmqpSubscriber<C> {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            part_in_background(consumer.close());
        }
    }
}
