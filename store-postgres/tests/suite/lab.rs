//! A store on a new database, and short ways to drive it.

use ackord_core::broker::Limit;
use ackord_core::handler::{Handled, Handler, Job};
use ackord_core::lifecycle::{Next, Step};
use ackord_core::store::{Arrival, Change, Claimed, DedupStore, MailboxStore};
use ackord_core::{Failure, Mailbox, Message, Progress};
use ackord_store_postgres::PostgresStore;
use ackord_testkit::{eventually, postgres_url};
use std::time::Duration;
use tokio_postgres::{Client, NoTls};

pub const LEASE: Duration = Duration::from_secs(600);
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const ALL: Limit = Limit { messages: 1000, bytes: usize::MAX };
pub const OUTBOX: &Mailbox = &Mailbox::Outbox;

pub struct Lab {
    pub url: String,
    pub store: PostgresStore,
    pub db: Client,
}

impl Lab {
    pub async fn new() -> Self {
        Self::at(postgres_url().await).await
    }

    pub async fn at(url: String) -> Self {
        let lab = Self { store: PostgresStore::connect(&url).await.unwrap(), db: client(&url).await, url };
        lab.sql("CREATE TABLE effects (id text)").await;
        lab
    }

    pub async fn sql(&self, sql: &str) {
        self.db.batch_execute(sql).await.unwrap();
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.db.query_typed_one(sql, &[]).await.unwrap().get(0)
    }

    pub async fn effects(&self) -> i64 {
        self.number("SELECT count(*) FROM effects").await
    }

    /// Waits until this many other sessions of the database pass `condition` in `pg_stat_activity`.
    pub async fn sessions(&self, count: i64, condition: &str) {
        let sql = format!("SELECT count(*) FROM {OTHER_SESSIONS} AND {condition}");
        eventually(condition, PATIENCE, async || self.number(&sql).await == count).await;
    }

    pub async fn end_sessions(&self, condition: &str) {
        self.sql(&format!("SELECT pg_terminate_backend(pid, 10000) FROM {OTHER_SESSIONS} AND {condition}")).await;
    }

    pub async fn claim(&self, mailbox: &Mailbox) -> Vec<Claimed> {
        self.store.claim(mailbox, ALL, LEASE).await.unwrap()
    }

    pub async fn finish(&self, mailbox: &Mailbox, claimed: &[Claimed]) {
        assert!(self.store.settle(mailbox, &done(claimed)).await.unwrap().iter().all(|applied| *applied));
    }

    pub async fn arrive(&self, messages: impl IntoIterator<Item = Message>) {
        let arrivals: Vec<_> = messages.into_iter().map(Arrival::from).collect();
        self.store.store(&inbox(), &arrivals, None).await.unwrap();
    }

    /// Puts messages with these ids in the inbox, and claims them.
    pub async fn receive(&self, ids: &[&str]) -> Vec<Claimed> {
        self.arrive(ids.iter().map(message)).await;
        self.claim(&inbox()).await
    }
}

const OTHER_SESSIONS: &str = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() \
    AND backend_type = 'client backend'";

pub async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url.split('?').next().unwrap(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub fn inbox() -> Mailbox {
    Mailbox::inbox("dispatch")
}

pub fn message(id: impl ToString) -> Message {
    Message::with_id(id.to_string(), "orders", "body")
}

pub fn ids(claimed: &[Claimed]) -> Vec<&str> {
    claimed.iter().map(|claimed| claimed.message.id.as_str()).collect()
}

pub fn done(claimed: &[Claimed]) -> Vec<Change> {
    let step = Step { progress: Progress::first_try(), next: Next::Finish, record: false };
    claimed.iter().map(|claimed| Change::new(claimed.token, step.clone())).collect()
}

pub async fn attempt(handler: &impl Handler, messages: &[Claimed]) -> Result<Handled, Failure> {
    handler.handle(Job { mailbox: &inbox(), messages, done: &done(messages), deadline: PATIENCE * 2 }).await
}
