//! A store that keeps everything in memory.

mod admin;
mod table;

use ackord_core::age;
use ackord_core::broker::Limit;
use ackord_core::store::{Arrival, Change, Claimed, Coordinator, DedupStore, MailboxStore, Prune, Stored, Token};
use ackord_core::{Error, Mailbox, Message, Timestamp, async_trait};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use table::Table;
use tokio::sync::Notify;
use tokio::time::Instant;

/// What the clock of a new store reads: the start of 2030.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// A store for tests, which forgets everything when its last clone is dropped.
///
/// It runs on tokio's clock, so it follows paused time, and the same calls always give the same results.
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    identity: String,
    started: Instant,
    data: Mutex<Data>,
    changed: Notify,
}

#[derive(Default)]
struct Data {
    tables: BTreeMap<Mailbox, Table>,
    /// Each lease's holder and end.
    leaders: BTreeMap<String, (String, Timestamp)>,
    marks: BTreeMap<String, Timestamp>,
}

impl Data {
    fn table(&mut self, mailbox: &Mailbox) -> &mut Table {
        self.tables.entry(mailbox.clone()).or_default()
    }
}

impl MemoryStore {
    /// An empty store whose identity is `memory`.
    pub fn new() -> Self {
        Self::named("memory")
    }

    /// An empty store with this identity: up to 64 letters, digits and hyphens.
    /// Senders that share a broker need one each, since it names their receipt queue.
    pub fn named(identity: impl Into<String>) -> Self {
        let identity = identity.into();
        Self(Arc::new(Shared { identity, started: Instant::now(), data: Mutex::default(), changed: Notify::new() }))
    }

    /// Makes one atomic call, at one moment.
    fn with<T>(&self, call: impl FnOnce(&mut Data, Timestamp) -> T) -> T {
        let mut data = self.0.data.lock();
        call(&mut data, later(START, self.0.started.elapsed()))
    }

    /// Makes a call that may change when something can be claimed.
    fn change<T>(&self, call: impl FnOnce(&mut Data, Timestamp) -> T) -> T {
        let result = self.with(call);
        self.0.changed.notify_waiters();
        result
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryStore").field(&self.0.identity).finish()
    }
}

#[async_trait]
impl DedupStore for MemoryStore {
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error> {
        Ok(self.change(|data, now| {
            let table = data.table(mailbox);
            arrivals.iter().map(|arrival| table.store(arrival.clone(), now, Duration::ZERO, lease)).collect()
        }))
    }
}

#[async_trait]
impl MailboxStore for MemoryStore {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        messages.iter().try_for_each(Message::validate)?;
        self.change(|data, now| {
            let outbox = data.table(&Mailbox::Outbox);
            let mut earlier = BTreeMap::new();
            for message in messages {
                let repeats = match outbox.find(&message.id) {
                    Some(held) => message.repeats(&held.message, held.has_body),
                    None => earlier.insert(&message.id, message).is_none_or(|held| message.repeats(held, true)),
                };
                if !repeats {
                    return Err(Error::Conflict { id: message.id.clone() });
                }
            }
            for message in messages {
                outbox.store(message.clone().into(), now, message.delay.unwrap_or_default(), None);
            }
            Ok(())
        })
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        Ok(self.with(|data, now| data.table(mailbox).claim(limit, now, lease)))
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        Ok(self.change(|data, now| {
            let table = data.table(mailbox);
            tokens.iter().copied().filter(|token| !table.renew(*token, later(now, lease))).collect()
        }))
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        Ok(self.change(|data, now| {
            let apply = |change: &Change| {
                let applied = data.table(mailbox).apply(change.token, &change.step, now);
                for (mailbox, message) in change.follow_ups.iter().filter(|_| applied) {
                    data.table(mailbox).store(message.clone().into(), now, Duration::ZERO, None);
                }
                applied
            };
            changes.iter().map(apply).collect()
        }))
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        loop {
            // Made before the look, so that a change right after the look is heard.
            let changed = self.0.changed.notified();
            match self.with(|data, now| data.table(mailbox).next_claimable().map(|at| age(now, at))) {
                Some(Duration::ZERO) => return Ok(()),
                Some(left) => drop(tokio::time::timeout(left, changed).await),
                None => changed.await,
            }
        }
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        Ok(self.with(|data, now| data.table(mailbox).prune(what, now.checked_sub(age).unwrap_or(START), limit)))
    }
}

#[async_trait]
impl Coordinator for MemoryStore {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        Ok(self.with(|_, now| now))
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        Ok(self.with(|data, now| {
            let is_free = data.leaders.get(name).is_none_or(|(leader, end)| leader == holder || *end <= now);
            if is_free {
                data.leaders.insert(name.into(), (holder.into(), later(now, ttl)));
            }
            is_free
        }))
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        Ok(self.with(|data, _| {
            let mark = data.marks.entry(name.into()).or_insert(Timestamp::UNIX_EPOCH);
            *mark = to.max(*mark);
            *mark
        }))
    }
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
