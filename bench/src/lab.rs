//! A fresh store for one measurement.

use crate::cases::Load;
use ackord::core::broker::Limit;
use ackord::core::lifecycle::{Event, Rules, step};
use ackord::core::store::Change;
use ackord::postgres::{PostgresStore, tokio_postgres};
use ackord::sqlite::SqliteStore;
use ackord::{Mailbox, State, Store};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StoreKind {
    Postgres,
    Sqlite,
    Redis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BrokerKind {
    Lapin,
    Amqprs,
    Nats,
}

impl fmt::Display for StoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["PostgreSQL", "SQLite", "Redis"][*self as usize])
    }
}

impl fmt::Display for BrokerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["lapin", "amqprs", "NATS"][*self as usize])
    }
}

impl BrokerKind {
    pub fn url(self) -> String {
        match self {
            Self::Nats => ackord_testkit::nats_url(),
            client => ackord_testkit::amqp_url().replace("amqp://", &format!("amqp+{client}://")),
        }
    }
}

pub struct Lab {
    pub url: String,
    pub store: Arc<dyn Store>,
    pub backend: Backend,
    pub folder: tempfile::TempDir,
}

pub enum Backend {
    Postgres(PostgresStore),
    Sqlite(SqliteStore),
    Redis,
}

impl Lab {
    /// A store, with tables for the hand-written cases. `effects` has no unique id, so a repeat shows in a count.
    pub async fn open(kind: StoreKind) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let url = match kind {
            StoreKind::Postgres => ackord_testkit::postgres_url().await,
            StoreKind::Sqlite => format!("sqlite://{}", folder.path().join("bench.db").display()),
            StoreKind::Redis => ackord_testkit::redis_url(),
        };
        let (store, backend, columns): (Arc<dyn Store>, _, _) = match kind {
            StoreKind::Postgres => {
                let store = PostgresStore::connect(&url).await?;
                (Arc::new(store.clone()), Backend::Postgres(store), "n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
            }
            StoreKind::Sqlite => {
                let store = SqliteStore::connect(&url).await?;
                (Arc::new(store.clone()), Backend::Sqlite(store), "n INTEGER PRIMARY KEY")
            }
            StoreKind::Redis => (ackord::store(&url).await?, Backend::Redis, ""),
        };
        let lab = Self { url, store, backend, folder };
        lab.execute(&format!(
            "CREATE TABLE effects ({columns}, id text NOT NULL, body bytea NOT NULL);
             CREATE TABLE seen (consumer text, id text, at timestamptz DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (consumer, id));
             CREATE TABLE outbox ({columns}, id text NOT NULL UNIQUE, topic text NOT NULL, body bytea NOT NULL)"
        ))
        .await?;
        Ok(lab)
    }

    pub async fn postgres(&self) -> Result<tokio_postgres::Client> {
        connect(&self.url).await
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        match &self.backend {
            Backend::Postgres(_) => self.postgres().await?.batch_execute(sql).await?,
            Backend::Sqlite(store) => store.connection()?.execute_batch(sql)?,
            Backend::Redis => {}
        }
        Ok(())
    }

    /// Fills the outbox, with no dirty pages left for the timed part.
    pub async fn preload(&self, queue: &str, load: Load) -> Result<()> {
        let numbers: Vec<_> = (0..load.count).collect();
        let body = load.body();
        for chunk in numbers.chunks((4 << 20) / load.size.max(4096)) {
            self.store.submit(&chunk.iter().map(|n| load.message(queue, *n, &body)).collect::<Vec<_>>()).await?;
        }
        self.rest().await
    }

    /// Finishes everything in the outbox with no broker.
    pub async fn finish_all(&self) -> Result<()> {
        loop {
            let limit = Limit { messages: 1000, bytes: 4 << 20 };
            let claimed = self.store.claim(&Mailbox::Outbox, limit, Duration::from_secs(60)).await?;
            let Some(first) = claimed.first() else { return Ok(()) };
            let done = step(&first.progress, Event::Succeeded { expect: &[], at: first.at }, &Rules::default(), 0.0)
                .context("no step")?;
            let changes: Vec<_> = claimed.iter().map(|claimed| Change::new(claimed.token, done.clone())).collect();
            self.store.settle(&Mailbox::Outbox, &changes).await?;
        }
    }

    pub async fn rest(&self) -> Result<()> {
        let sql = if matches!(self.backend, Backend::Postgres(_)) {
            "ANALYZE; CHECKPOINT"
        } else {
            "PRAGMA wal_checkpoint(TRUNCATE)"
        };
        self.execute(sql).await
    }

    pub async fn expect_messages(&self, mailbox: &Mailbox, state: State, count: usize) -> Result<()> {
        let counts = self.store.stats().await?.remove(mailbox).unwrap_or_default().counts;
        ensure!(counts == [(state, count as u64)].into(), "{mailbox} holds {counts:?}, not {count} {state}");
        Ok(())
    }

    /// Checks that `table` has `count` rows, each with another id.
    pub async fn expect_rows(&self, table: &str, count: usize) -> Result<()> {
        let found = self.two_counts(&format!("SELECT count(*), count(DISTINCT id) FROM {table}")).await?;
        ensure!(found == (count as i64, count as i64), "found (rows, ids) {found:?}, not {count}");
        Ok(())
    }

    /// Checks that each key's effects were written in order. Ids rise, and take the keys in turn.
    pub async fn expect_order(&self, keys: usize) -> Result<()> {
        let pairs = format!("SELECT n, lag(n, {keys}) OVER (ORDER BY id) AS earlier FROM effects");
        let sql = format!("SELECT count(earlier), count(*) FILTER (WHERE earlier < n) FROM ({pairs}) pairs");
        let (followers, in_order) = self.two_counts(&sql).await?;
        ensure!(followers == in_order, "only {in_order} of {followers} effects are in order");
        Ok(())
    }

    async fn two_counts(&self, sql: &str) -> Result<(i64, i64)> {
        Ok(match &self.backend {
            Backend::Postgres(_) => {
                self.postgres().await?.query_one(sql, &[]).await.map(|row| (row.get(0), row.get(1)))?
            }
            Backend::Sqlite(store) => store.connection()?.query_row(sql, [], |row| row.try_into())?,
            Backend::Redis => anyhow::bail!("Redis has no tables"),
        })
    }

    /// Removes the data, so that the server's background work on it does not slow the next measurement.
    pub async fn close(self) -> Result<()> {
        match self.backend {
            Backend::Postgres(_) => {
                let (server, database) = self.url.rsplit_once('/').context("no database")?;
                let drop = format!("DROP DATABASE {database} WITH (FORCE)");
                connect(&format!("{server}/postgres")).await?.batch_execute(&drop).await?;
            }
            Backend::Redis => {
                use redis::Commands;
                let (server, prefix) = self.url.split_once("?prefix=").context("no prefix")?;
                let mut redis = redis::Client::open(server)?.get_connection()?;
                for keys in redis.keys::<_, Vec<Vec<u8>>>(format!("*{prefix}*"))?.chunks(1000) {
                    redis.del::<_, ()>(keys)?;
                }
            }
            Backend::Sqlite(_) => {}
        }
        Ok(())
    }
}

async fn connect(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
