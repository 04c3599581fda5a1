//! A new store, a broker, and a name that no other test uses.

use crate::setup::{Db, Setup, Wire};
use ackord::admin::{Action, Filter, Operation, Record, Stats, Summary};
use ackord::core::broker::{Limit, Outcome, Topology};
use ackord::core::store::Arrival;
use ackord::postgres::tokio_postgres;
use ackord::testing::MemoryStore;
use ackord::{Ackord, Broker, Builder, IntoHandler, Mailbox, Message, Queue, State, Store};
use ackord_testkit::{amqp_url, nats_url, postgres_url, redis_url, unique};
use std::{fmt::Debug, path::Path, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

pub const OUTBOX: &Mailbox = &Mailbox::Outbox;
pub const PATIENCE: Duration = Duration::from_secs(180);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MOMENT: Duration = Duration::from_millis(50);
pub const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct Lab {
    pub wire: Wire,
    pub db: Db,
    pub store_url: String,
    pub store: Arc<dyn Store>,
    pub broker: Arc<dyn Broker>,
    /// Of the queue, its consumer, and the exchange.
    pub name: String,
    pub inbox: Mailbox,
}

impl Lab {
    pub async fn new(Setup(wire, db): Setup, folder: &Path) -> Self {
        let store_url = match db {
            Db::Memory => String::new(),
            Db::Sqlite => format!("sqlite://{}", folder.join("store.db").display()),
            Db::Postgres => postgres_url().await,
            Db::Redis => redis_url(),
        };
        let store: Arc<dyn Store> =
            if db == Db::Memory { Arc::new(MemoryStore::new()) } else { ackord::store(&store_url).await.unwrap() };
        let broker = match wire {
            Wire::Local => ackord::broker("local://").unwrap(),
            Wire::Nats => ackord::broker(&nats_url()).unwrap(),
            Wire::Lapin | Wire::Amqprs => amqp(wire, &amqp_url()),
        };
        let name = unique("engine");
        Self { wire, db, store_url, store, broker, inbox: Mailbox::inbox(&name), name }
    }

    /// The same store and broker under a new name.
    pub fn with_another_queue(&self) -> Self {
        let name = unique("engine");
        Self { inbox: Mailbox::inbox(&name), name, ..self.clone() }
    }

    /// The store as another process has it, with connections of its own.
    pub async fn reopen(&self) -> Arc<dyn Store> {
        if self.db == Db::Memory { self.store.clone() } else { ackord::store(&self.store_url).await.unwrap() }
    }

    pub fn builder(&self) -> Builder {
        Ackord::builder(self.store.clone(), self.broker.clone())
    }

    pub async fn other_process(&self) -> Builder {
        Ackord::builder(self.reopen().await, self.broker.clone())
    }

    pub fn queue(&self) -> Queue {
        Queue::new(&self.name)
    }

    /// Starts a relay and one consumer, with default settings.
    pub async fn start<Kind>(&self, queue: Queue, handler: impl IntoHandler<Kind>) -> Ackord {
        self.builder().consume(queue, handler).start().await.unwrap()
    }

    /// Declares `queue`, and leaves it with no consumer.
    pub async fn declare(&self, queue: Queue) {
        let store = MemoryStore::new();
        let ackord = Ackord::builder(store, self.broker.clone()).consume(queue, async |_: Message| Ok(()));
        let ackord = ackord.start().await.unwrap();
        ackord.idle(Duration::ZERO).await.unwrap();
        stop(ackord).await;
    }

    /// A message for the queue.
    pub fn message(&self, id: impl ToString) -> Message {
        Message::with_id(id.to_string(), &self.name, "body")
    }

    /// A message for the exchange.
    pub fn event(&self, id: impl ToString, topic: &str) -> Message {
        Message::with_id(id.to_string(), topic, "body").exchange(&self.name)
    }

    pub async fn submit(&self, messages: impl IntoIterator<Item = Message>) {
        for chunk in messages.into_iter().collect::<Vec<_>>().chunks(2000) {
            self.store.submit(chunk).await.unwrap();
        }
    }

    /// Publishes in order, past the outbox and its checks.
    pub async fn publish(&self, messages: impl IntoIterator<Item = Message>) {
        let publisher = self.broker.publisher().await.unwrap();
        for message in messages {
            assert_eq!(publisher.publish(&[&message]).await, [Outcome::Confirmed]);
        }
    }

    /// Puts messages straight into the inbox.
    pub async fn arrive(&self, messages: impl IntoIterator<Item = Message>) {
        for chunk in messages.into_iter().map(Arrival::from).collect::<Vec<_>>().chunks(2000) {
            self.store.store(&self.inbox, chunk, None).await.unwrap();
        }
    }

    pub async fn record(&self, mailbox: &Mailbox, id: &str) -> Option<Record> {
        self.store.get(mailbox, id).await.unwrap()
    }

    pub async fn stats(&self, mailbox: &Mailbox) -> Stats {
        self.store.stats().await.unwrap().remove(mailbox).unwrap_or_default()
    }

    pub async fn list(&self, mailbox: &Mailbox, state: Option<State>) -> Vec<Summary> {
        let (mut all, mut page) = (Vec::new(), Filter { state, limit: 1000, ..Filter::default() });
        while let found @ [.., last] = &self.store.list(mailbox, &page).await.unwrap()[..] {
            page.after = Some(last.seq);
            all.extend_from_slice(found);
        }
        all
    }

    pub async fn until_record(&self, mailbox: &Mailbox, id: &str, holds: impl Fn(&Record) -> bool) -> Record {
        let what = format!("{id} in {mailbox}");
        until(&what, async || self.record(mailbox, id).await, |found| found.as_ref().is_some_and(&holds)).await.unwrap()
    }

    pub async fn until_state(&self, mailbox: &Mailbox, id: &str, state: State) -> Record {
        self.until_record(mailbox, id, |record| record.progress.state == state).await
    }

    /// Waits until `mailbox` holds exactly these numbers of messages, and no others.
    pub async fn until_counts(&self, mailbox: &Mailbox, counts: &[(State, usize)]) {
        let counts = counts.iter().filter(|(_, count)| *count > 0).map(|(state, n)| (*state, *n as u64)).collect();
        let what = format!("{counts:?} in {mailbox}");
        until(&what, async || self.stats(mailbox).await, |stats| stats.counts == counts).await;
    }

    pub async fn act(&self, action: Action, mailbox: &Mailbox, id: &str) {
        let report = Operation::new(&*self.store, mailbox.clone(), action).on_ids(&[id]).await.unwrap();
        assert_eq!(report.done, [id], "{report:?}");
    }

    /// Asserts that all that `queue` delivered was acked: a new message is the first to come from it.
    pub async fn assert_all_acked(&self, queue: &str) {
        self.publish([Message::with_id("last", queue, "")]).await;
        let mut subscriber = self.broker.subscriber(&Topology::new(queue)).await.unwrap();
        let first = subscriber.next(Limit { messages: 1, bytes: 1 }).await.unwrap();
        assert_eq!(first[0].message.id, "last");
    }

    pub async fn postgres(&self) -> tokio_postgres::Client {
        let (client, connection) = tokio_postgres::connect(&self.store_url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    pub fn sqlite(&self) -> ackord::sqlite::rusqlite::Connection {
        let db = ackord::sqlite::rusqlite::Connection::open(self.store_url.trim_start_matches("sqlite://")).unwrap();
        db.busy_timeout(PATIENCE).unwrap();
        db
    }

    /// Runs statements on an SQL store's database.
    pub async fn sql(&self, sql: &str) {
        match self.db {
            Db::Postgres => self.postgres().await.batch_execute(sql).await.unwrap(),
            _ => self.sqlite().execute_batch(sql).unwrap(),
        }
    }

    /// Makes the table `effects`, which has no unique key.
    pub async fn create_effects(&self) {
        let number = if self.db == Db::Postgres { "bigserial" } else { "INTEGER PRIMARY KEY" };
        self.sql(&format!("CREATE TABLE effects (n {number}, id text NOT NULL)")).await;
    }

    /// The ids in `effects`, in the order of their writing.
    pub async fn effects(&self) -> Vec<String> {
        const SELECT: &str = "SELECT id FROM effects ORDER BY n";
        if self.db == Db::Postgres {
            return self.postgres().await.query(SELECT, &[]).await.unwrap().iter().map(|row| row.get(0)).collect();
        }
        let db = self.sqlite();
        db.prepare(SELECT).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }
}

/// RabbitMQ at `url`, through the client that `wire` names.
pub fn amqp(wire: Wire, url: &str) -> Arc<dyn Broker> {
    ackord::broker(&url.replacen("amqp", &format!("amqp+{wire:?}"), 1)).unwrap()
}

/// The size of a crowd: `usual`, unless the environment asks for `full`.
pub fn crowd(usual: usize, full: usize) -> usize {
    if std::env::var_os("ACKORD_TEST_FULL").is_some_and(|flag| flag == "1") { full } else { usual }
}

pub async fn stop(ackord: Ackord) {
    ackord.shutdown(PATIENCE).await.unwrap();
}

/// Looks until what it sees `holds`, and returns that. If it never does, the failure shows the last look.
pub async fn until<T: Debug>(what: &str, mut look: impl AsyncFnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look().await;
        if holds(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}; last saw {:.2000}", format!("{seen:?}"));
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250))).await;
    }
}

pub fn error(record: &Record) -> &str {
    record.progress.error.as_deref().unwrap_or_default()
}

/// The state and the attempts of each step in a message's history.
pub fn story(record: &Record) -> Vec<(State, u32)> {
    record.history.iter().map(|moment| (moment.progress.state, moment.progress.attempts)).collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// The ids `0` to `count - 1`, in the order of [`sorted`].
pub fn numbers(count: usize) -> Vec<String> {
    sorted((0..count).map(|number| number.to_string()))
}

/// Asserts that `ids` are numbers that rise among those which leave the same remainder by `keys`.
pub fn assert_order_by_key(ids: &[String], keys: usize) {
    for key in 0..keys {
        let of_key: Vec<usize> = ids.iter().map(|id| id.parse().unwrap()).filter(|n| n % keys == key).collect();
        assert!(of_key.is_sorted(), "key {key}: {of_key:?}");
    }
}
