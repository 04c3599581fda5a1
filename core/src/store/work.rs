use crate::broker::Limit;
use crate::lifecycle::{Next, Step};
use crate::{Error, Mailbox, Message, Progress, Timestamp, async_trait};
use std::time::Duration;

/// Stores messages once each.
#[async_trait]
pub trait DedupStore: Send + Sync + 'static {
    /// Stores, in order, each message whose id `mailbox` does not hold, and says for each what it found.
    /// The second of two with one id finds the first. Calls for one mailbox take effect one after another.
    ///
    /// A new message is due at once. With `lease`, the store leases those that [`MailboxStore::claim`] could take; it
    /// may leave out any that has a key. Ids, topics and keys have no NUL and are at most 255 bytes. Nothing else is
    /// checked, since a delivery that breaks the limits of enqueueing must still be kept.
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error>;
}

/// A message to store.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// The message.
    pub message: Message,
    /// The progress of a message that arrives dead. It is then never due, and this is its history's first entry.
    pub dead: Option<Progress>,
}

impl From<Message> for Arrival {
    fn from(message: Message) -> Self {
        Self { message, dead: None }
    }
}

/// What [`DedupStore::store`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    /// The id was new.
    New(Entry),
    /// The id belongs to an open message, which was left as it is.
    Open(Entry),
    /// The id belongs to a finished message.
    Finished,
    /// The id belongs to a discarded message.
    Discarded,
}

/// An open message, without its content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The token that a change to it must carry.
    pub token: Token,
    /// Its progress.
    pub progress: Progress,
    /// Whether it has a lease, live or run out, that no change has ended.
    pub leased: bool,
}

/// Names one version of an open message. Fencing compares tokens, never times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token {
    /// The message's number, which rises in the order of storing and is never used again in its mailbox.
    pub seq: i64,
    /// Rises by exactly one with each claim, and with each change but [`Next::Keep`].
    pub version: i64,
}

/// Holds messages until workers have dealt with them.
///
/// **Keys.** Of the open messages in a mailbox that share a key and [hold it](Progress::holds_key), only one can be
/// claimed: the one that was claimed before, if any, or else the earliest. The others are *blocked*, whatever state
/// that one is in. However many are blocked, finished or due later, claims must not slow down.
#[async_trait]
pub trait MailboxStore: Send + Sync + 'static {
    /// Adds messages to the outbox, in order, in a transaction of their own: all of them or none.
    ///
    /// Each is [validated](Message::validate), and is due after its delay. One that [repeats](Message::repeats) the
    /// message held under its id is skipped; one that differs is an [`Error::Conflict`].
    async fn submit(&self, messages: &[Message]) -> Result<(), Error>;

    /// Leases messages that are due, have no live lease and are not blocked: those due longest first, then by number.
    /// It does not wait for any, and returns none only if there are none, or other calls are busy with them.
    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error>;

    /// Makes each lease end `lease` from now, even if it has run out. Returns the tokens that are stale.
    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error>;

    /// Applies each change whose token is current, and says which were. No two are for the same message.
    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error>;

    /// The same for an operator's command, which nothing retries. A store whose writers take turns waits for its turn
    /// as long as in [`submit`](Self::submit).
    async fn settle_patiently(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        self.settle(mailbox, changes).await
    }

    /// Returns promptly once `claim` would find something, whichever process made it so, or if it would already.
    /// It may return for nothing, but not so often that an idle worker is busy. Cancelling it is free.
    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error>;

    /// Cleans up about `limit` of the messages that were closed more than `age` ago, and returns how many.
    /// It never touches an open message.
    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error>;
}

/// A message under lease.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimed {
    /// The token of this lease.
    pub token: Token,
    /// The message.
    pub message: Message,
    /// Its progress.
    pub progress: Progress,
    /// Whether its last lease ran out and no change ended it.
    pub abandoned: bool,
    /// When it was claimed.
    pub at: Timestamp,
    /// What [`Message::from_parts`] could not read.
    pub damage: Option<String>,
}

/// One step of the lifecycle, for a store to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The version that the step was computed from.
    pub token: Token,
    /// The step. If it closes the message or ends its hold on its key, the next message of the key is unblocked.
    pub step: Step,
    /// Messages to store if, and only if, the step is applied. They have no key, and are due at once.
    /// One whose id its mailbox holds is skipped.
    pub follow_ups: Vec<(Mailbox, Message)>,
}

impl Change {
    /// A change with no follow-ups.
    pub fn new(token: Token, step: Step) -> Self {
        Self { token, step, follow_ups: Vec::new() }
    }

    /// Whether this is the usual change, which closes a message and writes nothing else.
    pub fn is_plain_finish(&self) -> bool {
        self.step.next == Next::Finish && !self.step.record && self.follow_ups.is_empty()
    }
}

/// What clean-up removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prune {
    /// Bodies only, which then read as empty. A message whose body is gone is not counted again.
    Bodies,
    /// Messages with their histories, and so the memory of their ids.
    Messages,
}
