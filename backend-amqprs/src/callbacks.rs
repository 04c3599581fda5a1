//! amqprs's callbacks, as state that can be read and waited on. Of a lost connection, it says nothing but to drop them.

use ackord_amqp::{Answer, Fault};
use ackord_core::async_trait;
use amqprs::callbacks::{ChannelCallback, ConnectionCallback};
use amqprs::channel::Channel;
use amqprs::connection::Connection;
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, Close, CloseChannel, Nack, Return};
use futures::channel::mpsc::UnboundedSender;
use std::sync::Arc;
use tokio::sync::{Mutex, SetOnce};

/// Why a connection or a channel ended. The first cause stands.
pub(crate) type End = Arc<SetOnce<Fault>>;

pub(crate) fn lost() -> Fault {
    Fault::Lost("the connection was lost".into())
}

pub(crate) struct ConnectionWatch(pub(crate) End);

#[async_trait]
impl ConnectionCallback for ConnectionWatch {
    async fn close(&mut self, _: &Connection, close: Close) -> Result<(), Error> {
        let _ = self.0.set(Fault::Closed { code: close.reply_code(), text: close.reply_text().clone() });
        Ok(())
    }

    // amqprs does not ask the broker for these two notices, so they never come.
    async fn blocked(&mut self, _: &Connection, _: String) {}

    async fn unblocked(&mut self, _: &Connection) {}

    async fn secret_updated(&mut self, _: &Connection) {}
}

impl Drop for ConnectionWatch {
    fn drop(&mut self) {
        let _ = self.0.set(lost());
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
