//! What a player is told, and what it says.

use ackord::Message;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a player does. It is the program's only argument, as JSON. A setting of `None` is ackord's default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// The broker's URL.
    pub broker: String,
    /// The store's URL.
    pub store: String,
    /// The URL of the [business tables](crate::Books). On an SQL store, they are in its database.
    pub books: String,
    /// The queue that orders go to.
    pub queue: String,
    /// How it places orders, if it does.
    pub sending: Option<Sending>,
    /// Whether it publishes the outbox.
    pub relay: bool,
    /// Its handler, if it consumes.
    pub handler: Option<Style>,
    /// Its consumer's name.
    pub consumer: Option<String>,
    /// How many more queues it consumes, to which nothing is sent.
    pub spare_queues: usize,
    /// Whether a transactional handler also enqueues a message.
    pub follow_up: bool,
    /// What goes wrong in its handler.
    pub traps: Vec<Trap>,
    /// Whether it reports each [run](Event::Run) of its handler. Without this, only traps inside it spring.
    pub trace: bool,
    /// The attempts of its relay and its handler, and the delay between them.
    pub retry: Option<(u32, Duration)>,
    /// The length of a lease.
    pub lease: Option<Duration>,
    /// How long finished messages are kept.
    pub retention: Option<Duration>,
    /// How long its handler may take.
    pub deadline: Option<Duration>,
    /// How many handlers it runs at once.
    pub concurrency: Option<usize>,
}

/// How orders are placed. They are numbered from 1, and a sender goes on from the last that was committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sending {
    /// How many share a business transaction. It is no more than `customers`.
    pub per_transaction: i64,
    /// How many customers, and so keys, there are.
    pub customers: i64,
    /// An order whose number this divides is placed alone, and rolled back.
    pub roll_back_every: Option<i64>,
}

/// A kind of handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// It writes on a connection of its own, at least once.
    Plain,
    /// A transaction for each message.
    Transactional,
    /// The same, on an sqlx pool of three connections.
    Sqlx,
    /// Many messages to a transaction.
    Shared,
    /// Many messages to a call.
    Batch,
}

/// For this order, at this moment, this happens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trap(pub i64, pub Moment, pub Mishap);

/// A point in an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    /// The message is claimed, and no transaction is open.
    Before,
    /// The dispatch is written and, in a transaction, not committed.
    Inside,
    /// The handler has committed, and the engine has not heard.
    After,
}

/// What a [`Trap`] does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Mishap {
    /// Waits for [`Cue::Release`].
    Hold,
    /// Returns a failure that is retried.
    Fail,
    /// Panics.
    Panic,
    /// Aborts the process.
    Abort,
}

/// A line of a player's input. It exits when that ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cue {
    /// Place orders up to this number.
    PlaceUpTo(i64),
    /// Hold no more.
    Release,
}

/// A line of a player's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// It has opened its store, and hears signals.
    Opened,
    /// ackord has started.
    Started,
    /// Its health has changed: each problem's part and reason.
    Health(Vec<(String, String)>),
    /// It now has this many tokio tasks.
    Tasks(usize),
    /// An attempt at this order has begun.
    Run(i64),
    /// A trap holds this order.
    Holding(i64),
    /// The store refused the transaction that held this order.
    Fenced(i64),
    /// A business transaction failed, and will be made again.
    SendFailed(String),
    /// After SIGTERM, a shutdown with 2 s of grace took this long.
    Stopped(Duration),
}

/// The message for an order. Its id is new at each call.
pub fn order(queue: &str, number: i64) -> Message {
    Message::new(queue, number.to_string())
}
