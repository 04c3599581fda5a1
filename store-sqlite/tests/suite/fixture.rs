use ackord_core::broker::Limit;
use ackord_core::handler::{Handled, Handler, Job};
use ackord_core::lifecycle::{Next, Step};
use ackord_core::store::{Arrival, Change, Claimed, DedupStore, MailboxStore};
use ackord_core::{Failure, Mailbox, Message, Progress};
use ackord_store_sqlite::SqliteStore;
use ackord_store_sqlite::rusqlite::Connection;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

pub const MINUTE: Duration = Duration::from_secs(60);

/// A store in a file of its own, beside the application's table `effects`.
pub struct Shop {
    pub store: SqliteStore,
    pub path: PathBuf,
    _folder: TempDir,
}

impl Shop {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shop.db");
        let store = SqliteStore::open(&path).await.unwrap();
        store.connection().unwrap().execute("CREATE TABLE effects (id TEXT NOT NULL)", []).unwrap();
        Self { store, path, _folder: folder }
    }

    pub fn db(&self) -> Connection {
        self.store.connection().unwrap()
    }

    /// A store that shares only the file with this one, as another process's would.
    pub async fn other_store(&self) -> SqliteStore {
        SqliteStore::open(&self.path).await.unwrap()
    }

    pub fn effects(&self) -> Vec<String> {
        let db = self.db();
        let mut select = db.prepare("SELECT id FROM effects ORDER BY rowid").unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub async fn claim(&self, mailbox: &Mailbox, lease: Duration) -> Vec<Claimed> {
        self.store.claim(mailbox, Limit { messages: 1000, bytes: usize::MAX }, lease).await.unwrap()
    }

    /// The ids that a relay would send now.
    pub async fn sendable(&self) -> Vec<String> {
        self.claim(&Mailbox::Outbox, MINUTE).await.into_iter().map(|claimed| claimed.message.id).collect()
    }

    /// Puts messages in the inbox and claims them.
    pub async fn deliver(&self, ids: &[&str], lease: Duration) -> Vec<Claimed> {
        let arrivals: Vec<Arrival> = ids.iter().map(|id| message(id).into()).collect();
        self.store.store(&inbox(), &arrivals, None).await.unwrap();
        self.claim(&inbox(), lease).await
    }
}

pub fn inbox() -> Mailbox {
    Mailbox::inbox("dispatch")
}

pub fn message(id: &str) -> Message {
    Message::with_id(id, "order.placed", "body")
}

pub fn effect(tx: &impl ackord_store_sqlite::Joinable, id: &str) -> Result<(), Failure> {
    tx.lend(|tx| tx.execute("INSERT INTO effects VALUES (?1)", [id]))??;
    Ok(())
}

pub fn done(claimed: &[Claimed]) -> Vec<Change> {
    let step = Step { progress: Progress::first_try(), next: Next::Finish, record: false };
    claimed.iter().map(|claimed| Change::new(claimed.token, step.clone())).collect()
}

pub async fn attempt(handler: &impl Handler, messages: &[Claimed]) -> Result<Handled, Failure> {
    attempt_within(MINUTE, handler, messages).await
}

pub async fn attempt_within(
    deadline: Duration,
    handler: &impl Handler,
    messages: &[Claimed],
) -> Result<Handled, Failure> {
    handler.handle(Job { mailbox: &inbox(), messages, done: &done(messages), deadline }).await
}
