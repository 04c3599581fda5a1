use super::Entry;
use crate::{Error, Mailbox, Message, Progress, State, Timestamp, async_trait};
use std::collections::BTreeMap;
use std::time::Duration;

/// Reads a store, for operators. Replay and discard are [`peek`](Self::peek), the lifecycle, and a settle.
///
/// A finished message's progress is the last entry of its history, or [`Progress::first_try`] if it has none.
/// Discarded messages show nowhere.
#[async_trait]
pub trait Admin: Send + Sync + 'static {
    /// The figures of each mailbox that holds a message or remembers an id.
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error>;

    /// Whether `mailbox` has a [waiting](State::is_waiting) message that is not blocked, be it leased or due later.
    /// It is cheap enough to poll.
    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error>;

    /// The messages that pass `filter`, by number.
    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error>;

    /// One message, whole.
    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error>;

    /// For each id, its message's entry if it is open.
    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error>;

    /// What a dashboard shows of one mailbox. Each list has at most `limit` items.
    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error>;
}

/// The figures of one mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// How many messages are in each state. A state that none is in is left out.
    pub counts: BTreeMap<State, u64>,
    /// The age of the oldest [waiting](State::is_waiting) message. A delayed message ages from the end of its delay.
    pub oldest_waiting: Option<Duration>,
    /// How many keys a dead message holds.
    pub blocked_keys: u64,
}

impl Stats {
    /// How many messages are in `state`.
    pub fn count(&self, state: State) -> u64 {
        self.counts.get(&state).copied().unwrap_or(0)
    }
}

/// Which messages to list. A message must pass every field that is set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Its state.
    pub state: Option<State>,
    /// Its topic, exactly.
    pub topic: Option<String>,
    /// Its key, exactly.
    pub key: Option<String>,
    /// Text that its last error contains, in the same case and with no wildcards.
    pub error: Option<String>,
    /// It was stored at least this long ago.
    pub older_than: Option<Duration>,
    /// It was stored less than this long ago.
    pub newer_than: Option<Duration>,
    /// It comes after the message with this number, in the order of the list.
    pub after: Option<i64>,
    /// Whether the list starts at the highest number.
    pub newest_first: bool,
    /// The most messages. A shorter list means that there are no more.
    pub limit: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            state: None,
            topic: None,
            key: None,
            error: None,
            older_than: None,
            newer_than: None,
            after: None,
            newest_first: false,
            limit: 100,
        }
    }
}

impl Filter {
    /// Whether `message` passes at the time `now`, for stores that have no query language.
    pub fn passes(&self, message: &Summary, now: Timestamp) -> bool {
        let age = crate::age(message.created, now);
        let error = message.progress.error.as_deref();
        self.state.is_none_or(|state| state == message.progress.state)
            && self.topic.as_ref().is_none_or(|topic| *topic == message.topic)
            && (self.key.is_none() || self.key == message.key)
            && self.error.as_ref().is_none_or(|text| error.is_some_and(|error| error.contains(text)))
            && self.older_than.is_none_or(|limit| age >= limit)
            && self.newer_than.is_none_or(|limit| age < limit)
            && self.after.is_none_or(|after| if self.newest_first { message.seq < after } else { message.seq > after })
    }
}

/// One line of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The message's number.
    pub seq: i64,
    /// Its id.
    pub id: String,
    /// Its topic.
    pub topic: String,
    /// Its key.
    pub key: Option<String>,
    /// When it was stored.
    pub created: Timestamp,
    /// Its progress.
    pub progress: Progress,
}

/// One message and its story.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The message.
    pub message: Message,
    /// Its progress.
    pub progress: Progress,
    /// When it was stored.
    pub created: Timestamp,
    /// When it is due, if it is open and ever will be.
    pub due: Option<Timestamp>,
    /// When it was finished.
    pub finished: Option<Timestamp>,
    /// Each recorded step, oldest first.
    pub history: Vec<Moment>,
    /// The id of the message that it is blocked by: the one of its key that goes first.
    pub blocker: Option<String>,
}

/// One entry of a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    /// When the step was applied.
    pub at: Timestamp,
    /// The progress after it.
    pub progress: Progress,
}

/// What a dashboard shows of one mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overview {
    /// How many messages were finished in each minute of the last hour, by the minute's start, with no zeros.
    pub throughput: BTreeMap<Timestamp, u64>,
    /// The last errors of dead messages and how many have each, the commonest first, then by text.
    pub dead_errors: Vec<(String, u64)>,
    /// The keys that a dead message holds, the earliest such message first.
    pub blocked_keys: Vec<BlockedKey>,
}

/// A key that a dead message holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockedKey {
    /// The key.
    pub key: String,
    /// The dead message's id.
    pub blocker: String,
    /// How many messages are blocked behind it.
    pub followers: u64,
}
