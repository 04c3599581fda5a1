//! What a broker backend implements. A backend translates: retries, reconnection and blame are the engine's.

use crate::{Error, Message, async_trait};
use std::sync::Arc;
use std::time::Duration;

/// A broker's address and credentials. Making one connects to nothing.
///
/// Each call that connects returns within a deadline of its own. It fails with [`Error::Config`] when the broker
/// refuses (a password, a vhost, a permission, a certificate), and with [`Error::Unavailable`] when it is out of reach.
#[async_trait]
pub trait Broker: Send + Sync + 'static {
    /// Opens a connection for publishing. It declares nothing.
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error>;

    /// Opens a connection of its own, makes what is missing of `queue`, and subscribes to it.
    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error>;

    /// Opens a connection of its own, and makes what is missing of `queue` and its bindings. It disturbs no consumer.
    /// A queue that is [not to be declared](Topology::declare) is only looked for, and it is an error if it is missing.
    async fn declare(&self, _queue: &Topology) -> Result<(), Error> {
        Ok(())
    }

    /// Opens a connection of its own, and subscribes to `queue`'s dead letters; `None` if it has no place for any.
    async fn dead_letters(&self, queue: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error>;

    /// Hears of each queue that the process will consume, before anything is published.
    /// Only a broker that keeps no topology across restarts needs to.
    fn register(&self, _queue: &Topology) {}

    /// Opens a connection of its own, and looks whether `place` exists; `None` if the broker will not say.
    /// It changes nothing, and disturbs no consumer.
    async fn exists(&self, _place: &Place) -> Result<Option<bool>, Error> {
        Ok(None)
    }
}

/// Somewhere that messages are published to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The queue of this name.
    Queue(String),
    /// The exchange of this name.
    Exchange(String),
}

/// A broker, or one that is already shared.
pub trait IntoBroker {
    /// Shares it.
    fn into_broker(self) -> Arc<dyn Broker>;
}

impl<B: Broker> IntoBroker for B {
    fn into_broker(self) -> Arc<dyn Broker> {
        Arc::new(self)
    }
}

impl IntoBroker for Arc<dyn Broker> {
    fn into_broker(self) -> Arc<dyn Broker> {
        self
    }
}

/// One connection that publishes. It never reconnects, and dropping it closes it.
#[async_trait]
pub trait Publisher: Send + Sync {
    /// Publishes `messages` persistently, and returns one outcome for each, in order, within a deadline.
    ///
    /// What goes on the wire is the id, exchange, topic, headers, properties and body, as they are. Ids are distinct
    /// within a call. Calls may overlap, and what is wrong with one call's messages never shows in another's outcomes.
    /// If the call is cancelled, its messages may or may not have been published.
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome>;

    /// Whether publishing can work now.
    fn link(&self) -> Link;
}

/// What became of one publish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The broker accepted it, and routed it to a queue unless it is a [broadcast](Message::broadcast).
    Confirmed,
    /// The broker refused this very message, for instance because no queue takes it.
    Refused(String),
    /// The broker refused some message of this call without saying which. This one may have been published.
    Suspect(String),
    /// An outage, a full queue or a missed deadline. It may have been published.
    Unknown(String),
}

/// The condition of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// It works, as far as is known.
    Open,
    /// The broker takes no publishes for now, for this reason.
    Blocked(String),
    /// It will never work again, for this reason.
    Closed(String),
}

/// One connection that consumes one queue. It never reconnects. After any error it is closed and replaced.
///
/// Dropping it closes the connection without cancelling the consumer first, so that what is unacked goes back to the
/// front of the queue, in order.
#[async_trait]
pub trait Subscriber: Send {
    /// Waits for a delivery, then returns those that are ready, in the queue's order: at least one, and no more once
    /// `limit` is reached. Cancelling it loses nothing. A consumer that the broker cancels is an error.
    async fn next(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error>;

    /// Acks every delivery that `next` has returned. Success does not prove that the broker heard it.
    async fn ack(&mut self) -> Result<(), Error>;

    /// Closes the connection after the acks made so far, within a deadline.
    async fn close(self: Box<Self>);
}

/// The size of a batch. It ends with the message that reaches either bound, so it always has room for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The most messages.
    pub messages: usize,
    /// The bytes of bodies after which no message is added.
    pub bytes: usize,
}

/// A message as it came from a queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// The message, unchecked and with no key. Its id is the native message id, or empty if there was none.
    /// A dead letter has the exchange and topic that it was first published with.
    pub message: Message,
    /// For a dead letter, the broker's reason, such as `rejected`, `expired`, `maxlen` or `delivery_limit`.
    /// A broker with no place for dead letters gives them through the ordinary subscriber.
    pub dead: Option<String>,
}

/// A queue, as the broker needs to know it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The queue's name.
    pub name: String,
    /// Whether to declare the queue and its exchanges if they are missing, and bind them. What exists is used as it is.
    pub declare: bool,
    /// What the queue takes, besides messages whose topic is its name.
    pub bindings: Vec<Binding>,
    /// In a new queue: how long a message may wait before it is dead-lettered.
    pub ttl: Option<Duration>,
    /// In a new queue: the most messages that may wait, and what happens to one more.
    pub max_length: Option<(u64, Overflow)>,
    /// The queue that holds this one's dead letters, if it exists. By default `<name>.dead`.
    pub dead_letter_queue: String,
    /// The most deliveries that are unacked at once.
    pub prefetch: u16,
}

impl Topology {
    /// A queue that is declared if it is missing, with no bindings or limits.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        let dead_letter_queue = format!("{name}.dead");
        Self {
            name,
            declare: true,
            bindings: Vec::new(),
            ttl: None,
            max_length: None,
            dead_letter_queue,
            prefetch: 2000,
        }
    }
}

/// Routes an exchange's messages to a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The exchange. A missing one is declared as a durable topic exchange.
    pub exchange: String,
    /// The topics, as words between dots: `*` stands for one word and `#` for any number.
    pub pattern: String,
}

impl Binding {
    /// Whether the pattern takes `topic`.
    pub fn matches(&self, topic: &str) -> bool {
        let words: Vec<_> = topic.split('.').filter(|_| !topic.is_empty()).collect();
        // reached[n] says whether the pattern so far can take exactly the first n words.
        let mut reached: Vec<bool> = (0..=words.len()).map(|n| n == 0).collect();
        for part in self.pattern.split('.').filter(|_| !self.pattern.is_empty()) {
            reached = if part == "#" {
                let first = reached.iter().position(|reached| *reached);
                (0..=words.len()).map(|n| first.is_some_and(|first| n >= first)).collect()
            } else {
                let longer =
                    reached.iter().zip(&words).map(|(reached, word)| *reached && (part == "*" || part == *word));
                std::iter::once(false).chain(longer).collect()
            };
        }
        reached.last() == Some(&true)
    }
}

/// What a full queue does with one more message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Refuses it. The sender waits and tries again, so nothing is lost.
    Reject,
    /// Dead-letters its oldest message. RabbitMQ does that at most once, so a broker crash can lose the message.
    DropOldest,
}
