//! amqprs's callbacks, as state that can be read and waited on. Of a lost connection, it says nothing but to drop them.

use ackord_amqp::{Answer, Backlog, Fault};
use ackord_core::async_trait;
use amqprs::callbacks::{ChannelCallback, ConnectionCallback};
use amqprs::channel::Channel;
use amqprs::connection::Connection;
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, Close, CloseChannel, Nack, Return};
use futures::channel::mpsc::UnboundedSender;
use std::sync::{Arc, Weak};
use tokio::sync::{Mutex, SetOnce};

/// Why a connection or a channel ended. The first cause stands.
pub(crate) type End = Arc<SetOnce<Fault>>;

pub(crate) fn lost() -> Fault {
    Fault::Lost("the connection was lost".into())
}

/// Reports the connection lost when amqprs has dropped its last [`ConnectionWatch`].
struct Lifeline(End);

impl Drop for Lifeline {
    fn drop(&mut self) {
        let _ = self.0.set(lost());
    }
}

struct ConnectionWatch {
    lifeline: Arc<Lifeline>,
    backlog: Backlog,
}

/// Stops amqprs's reading.
///
/// amqprs owns its socket and its queues have no bound. The only code of ours that its reading task runs on demand is
/// the `Drop` of a connection callback that is replaced, so that is where the task is held. The writing task, which
/// sends acks and heartbeats, goes on. Afterwards the reading task looks at the socket before it looks at the clock.
#[derive(Clone)]
pub(crate) struct Brake {
    pub(crate) connection: Connection,
    lifeline: Weak<Lifeline>,
    pub(crate) backlog: Backlog,
}

impl Brake {
    /// Registers the connection's callback, which will set `end`.
    pub(crate) async fn fit(connection: Connection, end: End, backlog: Backlog) -> Result<Self, Error> {
        let lifeline = Arc::new(Lifeline(end));
        let brake = Self { connection, lifeline: Arc::downgrade(&lifeline), backlog };
        brake.apply().await?;
        Ok(brake)
    }

    /// Stops the reading until the backlog has room.
    pub(crate) async fn apply(&self) -> Result<(), Error> {
        let Some(lifeline) = self.lifeline.upgrade() else { return Ok(()) };
        self.connection.register_callback(ConnectionWatch { lifeline, backlog: self.backlog.clone() }).await
    }
}

#[async_trait]
impl ConnectionCallback for ConnectionWatch {
    async fn close(&mut self, _: &Connection, close: Close) -> Result<(), Error> {
        let _ = self.lifeline.0.set(Fault::Closed { code: close.reply_code(), text: close.reply_text().clone() });
        Ok(())
    }

    // amqprs does not ask the broker for these two notices, so they never come.
    async fn blocked(&mut self, _: &Connection, _: String) {}

    async fn unblocked(&mut self, _: &Connection) {}

    async fn secret_updated(&mut self, _: &Connection) {}
}

impl Drop for ConnectionWatch {
    /// See [`Brake`].
    fn drop(&mut self) {
        if self.backlog.is_full() {
            tokio::task::block_in_place(|| self.backlog.wait_for_room());
        }
    }
}

/// What the broker says of publishes, in wire order.
pub(crate) enum Event {
    Confirm { tag: u64, multiple: bool, answer: Answer },
    Return { id: Option<String>, reply: Return },
}

pub(crate) struct ChannelWatch {
    pub(crate) end: End,
    pub(crate) connection_end: End,
    /// Held by whoever sends frames that get no answer. See [`ChannelCallback::close`] below.
    pub(crate) sending: Arc<Mutex<()>>,
    pub(crate) events: UnboundedSender<Event>,
}

impl ChannelWatch {
    fn tell(&self, event: Event) {
        // Nobody listens once a call has been given up.
        let _ = self.events.unbounded_send(event);
    }
}

#[async_trait]
impl ChannelCallback for ChannelWatch {
    /// amqprs answers the close when this returns, and would go on sending on the channel, for which RabbitMQ closes
    /// the whole connection. So a sender finishes first, and the next one sees the end.
    async fn close(&mut self, _: &Channel, close: CloseChannel) -> Result<(), Error> {
        let _ = self.end.set(Fault::Closed { code: close.reply_code(), text: close.reply_text().clone() });
        drop(self.sending.lock().await);
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        let _ = self.end.set(Fault::cancelled());
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }

    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        self.tell(Event::Confirm { tag: ack.delivery_tag(), multiple: ack.mutiple(), answer: Answer::Ack });
    }

    async fn publish_nack(&mut self, _: &Channel, nack: Nack) {
        self.tell(Event::Confirm { tag: nack.delivery_tag(), multiple: nack.multiple(), answer: Answer::Nack });
    }

    async fn publish_return(&mut self, _: &Channel, reply: Return, properties: BasicProperties, _: Vec<u8>) {
        self.tell(Event::Return { id: properties.message_id().cloned(), reply });
    }
}

impl Drop for ChannelWatch {
    fn drop(&mut self) {
        let _ = self.end.set(self.connection_end.get().cloned().unwrap_or_else(lost));
    }
}
