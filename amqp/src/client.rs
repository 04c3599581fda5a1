//! What a backend implements over its client. Callers set the deadlines, and have checked that every name fits AMQP.

use crate::{Endpoint, Fault, Host, Ledger};
use ackord_core::broker::{Binding, Link};
use ackord_core::message::Headers;
use ackord_core::{Message, async_trait};
use futures::stream::BoxStream;

/// One connection of a client. It never reconnects. Dropping it is [`abort`](Self::abort), in a runtime or not.
#[async_trait]
pub trait Connection: Sized + Send + Sync + 'static {
    /// The client's channel.
    type Channel: Channel;

    /// Whether the backend was built with TLS. If not, it is never given an endpoint that asks for TLS.
    const TLS: bool;

    /// Connects and logs in, with `TCP_NODELAY`. Cancelling it leaves nothing behind.
    async fn open(endpoint: &Endpoint, host: &Host) -> Result<Self, Fault>;

    /// Opens a channel. Calls may overlap, and may be cancelled.
    async fn channel(&self) -> Result<Self::Channel, Fault>;

    /// What the handshake agreed on.
    fn tuning(&self) -> Tuning;

    /// The connection's condition, as far as the client knows it.
    fn link(&self) -> Link;

    /// Says goodbye to the broker, and waits for its answer.
    async fn close(&self);

    /// Closes the socket at once, and frees every task and thread, whatever the broker does.
    fn abort(&self);
}

/// One channel of a client. Dropping it closes it.
#[async_trait]
pub trait Channel: Send + Sync + 'static {
    /// Whether the channel is still open.
    fn is_open(&self) -> bool;

    /// Sends `request`, and waits for the answer if it has one.
    async fn request(&self, request: Request) -> Result<(), Fault>;

    /// Consumes `queue` with manual acks, and reads no further ahead than a [`Backlog`](crate::Backlog) allows.
    async fn consume(&self, queue: &str) -> Result<Deliveries, Fault>;

    /// Publishes `messages` without waiting between them: persistent, and mandatory unless a broadcast.
    ///
    /// Every ack, nack and return goes into `ledger` as it comes. Success means that all were answered; before
    /// failing, it enters everything that the client has received. After a failure or a cancellation the channel is
    /// not used again.
    async fn publish(&mut self, messages: &[&Message], ledger: &Ledger) -> Result<(), Fault>;
}

/// A consumer's delivery tags and messages, in order. It ends with no error if the broker cancels the consumer.
pub type Deliveries = BoxStream<'static, Result<(u64, Message), Fault>>;

/// The limits of a connection. Zero means none.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The most bytes in a frame.
    pub frame_max: u32,
    /// The most channels that are open at once.
    pub channel_max: u16,
}

/// An AMQP method that yields nothing but success or failure.
#[derive(Clone, Debug)]
pub enum Request {
    /// `queue.declare`, durable.
    Queue {
        /// The queue.
        name: String,
        /// Whether only to ask if it exists.
        passive: bool,
        /// Its `x-` arguments.
        arguments: Headers,
    },
    /// `exchange.declare`, of a durable topic exchange.
    Exchange {
        /// The exchange.
        name: String,
        /// Whether only to ask if it exists.
        passive: bool,
    },
    /// `queue.bind`, for the named queue.
    Bind(String, Binding),
    /// `basic.qos`, for each consumer.
    Prefetch(u16),
    /// `confirm.select`.
    Confirms,
    /// `basic.ack`, of this delivery tag and all before it. It fails on a closed channel.
    Ack(u64),
    /// `channel.close`, with no `basic.cancel` before it.
    Close,
}
