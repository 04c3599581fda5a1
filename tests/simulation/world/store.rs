//! A [`MemoryStore`] at the far end of a bad network.

use super::{Event, Host, Spells, World, ms};
use ackord::core::store::*;
use ackord::core::{Timestamp, broker::Limit, handler::Handled, handler::Job};
use ackord::{Error, Mailbox, Message, async_trait, testing::MemoryStore};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const CALL_DEADLINE: Duration = ms(1200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StoreTrouble {
    /// Every call fails, at once or after a wait.
    Down,
    /// Every call waits, as for a lock, and fails if that takes too long.
    Stalled,
    /// Some calls fail.
    Flaky,
    /// Some calls are applied, and fail all the same.
    LosesReplies,
}

pub struct SimStore {
    pub memory: MemoryStore,
    world: Arc<World>,
    spells: Spells<StoreTrouble>,
    /// Changes name messages by number, and the journal by id.
    ids: Mutex<BTreeMap<(Mailbox, i64), String>>,
    calls: AtomicUsize,
}

impl SimStore {
    pub fn new(world: &Arc<World>, name: &str) -> Arc<Self> {
        let (memory, world) = (MemoryStore::named(name), world.clone());
        Arc::new(Self { memory, world, spells: Spells::new(), ids: Mutex::default(), calls: 0.into() })
    }

    pub fn suffer(&self, trouble: StoreTrouble, length: Duration) {
        self.spells.begin(trouble, length);
    }

    pub fn client(self: &Arc<Self>, host: &Arc<Host>) -> StoreClient {
        StoreClient { server: self.clone(), host: host.clone() }
    }

    pub fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }

    /// Commits `messages` to the outbox, as the application's own transaction would.
    pub async fn commit(&self, messages: &[Message]) -> Result<(), Error> {
        self.memory.submit(messages).await?;
        for Message { id, key, .. } in messages {
            self.world.note(Event::Stored { mailbox: Mailbox::Outbox, id: id.clone(), key: key.clone(), dead: false });
        }
        Ok(())
    }

    fn learn(&self, mailbox: &Mailbox, token: Token, id: &str) {
        self.ids.lock().insert((mailbox.clone(), token.seq), id.into());
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        let applied = self.memory.settle(mailbox, changes).await?;
        for (Change { token, step, .. }, _) in changes.iter().zip(&applied).filter(|(_, applied)| **applied) {
            let (id, progress) = (self.ids.lock()[&(mailbox.clone(), token.seq)].clone(), step.progress.clone());
            let (mailbox, version) = (mailbox.clone(), token.version);
            self.world.note(Event::Stepped { mailbox, id, version, progress, next: step.next });
        }
        Ok(applied)
    }
}

/// One host's way to a store.
#[derive(Clone)]
pub struct StoreClient {
    server: Arc<SimStore>,
    host: Arc<Host>,
}

impl StoreClient {
    async fn call<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let SimStore { world, spells, calls, .. } = &*self.server;
        self.host.gate().await;
        calls.fetch_add(1, Relaxed);
        world.travel().await;
        let result = if spells.has(StoreTrouble::Stalled)
            && timeout(CALL_DEADLINE, spells.outlast(StoreTrouble::Stalled)).await.is_err()
        {
            Err(Error::unavailable("the store did not answer in time"))
        } else if spells.has(StoreTrouble::Down) || !self.host.reaches_store() {
            sleep(ms(if world.one_in(4) { world.up_to(300) } else { 1 })).await;
            Err(Error::unavailable("the store is down"))
        } else if spells.has(StoreTrouble::Flaky) && world.one_in(3) {
            Err(Error::unavailable("the store is busy"))
        } else {
            let result = work.await;
            let is_lost = spells.has(StoreTrouble::LosesReplies) && world.one_in(3);
            if is_lost { Err(Error::unavailable("the store's reply was lost")) } else { result }
        };
        world.travel().await;
        self.host.gate().await;
        result
    }

    /// A transactional handler's commit: an effect for each message and the job's changes, all or none.
    /// The memory store never yields, so nothing comes between the steps.
    pub async fn commit(&self, consumer: &str, job: Job<'_>) -> Result<Handled, Error> {
        let tokens: Vec<_> = job.done.iter().map(|change| change.token).collect();
        self.call(async {
            if !self.server.memory.renew(job.mailbox, &tokens, job.deadline).await?.is_empty() {
                return Ok(Handled::Fenced);
            }
            for claimed in job.messages {
                self.server.world.note(Event::Effect { consumer: consumer.into(), id: claimed.message.id.clone() });
            }
            self.server.settle(job.mailbox, job.done).await.map(|_| Handled::Committed)
        })
        .await
    }
}

#[async_trait]
impl DedupStore for StoreClient {
    async fn store(&self, mailbox: &Mailbox, all: &[Arrival], lease: Option<Duration>) -> Result<Vec<Stored>, Error> {
        self.call(async {
            let found = self.server.memory.store(mailbox, all, lease).await?;
            for (Arrival { message, dead }, stored) in all.iter().zip(&found) {
                if let Stored::New(entry) = stored {
                    self.server.learn(mailbox, entry.token, &message.id);
                    let (id, key) = (message.id.clone(), message.key.clone());
                    self.server.world.note(Event::Stored { mailbox: mailbox.clone(), id, key, dead: dead.is_some() });
                }
            }
            Ok(found)
        })
        .await
    }
}

#[async_trait]
impl MailboxStore for StoreClient {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        self.call(self.server.commit(messages)).await
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        self.call(async {
            let found = self.server.memory.claim(mailbox, limit, lease).await?;
            for &Claimed { token, ref message, abandoned, .. } in &found {
                self.server.learn(mailbox, token, &message.id);
                let (mailbox, id) = (mailbox.clone(), message.id.clone());
                self.server.world.note(Event::Claimed { mailbox, id, version: token.version, abandoned });
            }
            Ok(found)
        })
        .await
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        self.call(self.server.memory.renew(mailbox, tokens, lease)).await
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        self.call(self.server.settle(mailbox, changes)).await
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        self.server.memory.wait(mailbox).await?;
        self.call(async { Ok(()) }).await
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        self.call(self.server.memory.prune(mailbox, what, age, limit)).await
    }
}

#[async_trait]
impl Coordinator for StoreClient {
    fn identity(&self) -> &str {
        self.server.memory.identity()
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        self.call(self.server.memory.now()).await
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        self.call(self.server.memory.lead(name, holder, ttl)).await
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        self.call(self.server.memory.raise(name, to)).await
    }
}

#[async_trait]
impl Admin for StoreClient {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        self.call(self.server.memory.stats()).await
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        self.call(self.server.memory.busy(mailbox)).await
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        self.call(self.server.memory.list(mailbox, filter)).await
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        self.call(self.server.memory.get(mailbox, id)).await
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        let entries = self.call(self.server.memory.peek(mailbox, ids)).await?;
        for (id, entry) in ids.iter().zip(&entries) {
            entry.iter().for_each(|entry| self.server.learn(mailbox, entry.token, id));
        }
        Ok(entries)
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        self.call(self.server.memory.overview(mailbox, limit)).await
    }
}
