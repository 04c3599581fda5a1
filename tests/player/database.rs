//! The store, by its concrete type where it can join a transaction.

use ackord::{Error, Store, postgres::PostgresStore, sqlite::SqliteStore};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub enum Database {
    Sqlite(SqliteStore),
    Postgres(PostgresStore),
    Other(Arc<dyn Store>),
}

impl Database {
    /// Waits for a store that is down, as a supervisor would by starting the program again.
    pub async fn open(url: &str) -> Result<Self, Error> {
        loop {
            let opened = match url.split_once("://") {
                Some(("sqlite", _)) => SqliteStore::connect(url).await.map(Self::Sqlite),
                Some(("postgres", _)) => PostgresStore::connect(url).await.map(Self::Postgres),
                _ => ackord::store(url).await.map(Self::Other),
            };
            match opened {
                Err(error) if error.is_outage() => eprintln!("{error}"),
                opened => return opened,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self.clone() {
            Self::Sqlite(store) => Arc::new(store),
            Self::Postgres(store) => Arc::new(store),
            Self::Other(store) => store,
        }
    }
}
