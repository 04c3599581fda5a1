//! The business tables, reached by the database's driver alone.

use ackord::postgres::deadpool_postgres::{Manager, Pool};
use ackord::postgres::tokio_postgres::NoTls;
use ackord::sqlite::rusqlite::Connection;
use anyhow::Result;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::task::spawn_blocking;

const ORDERS: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint NOT NULL)";
/// Nothing but ackord keeps an order from being dispatched twice. On both, `rowid` is the order of writing.
const SQLITE: &str = "PRAGMA journal_mode = WAL; CREATE TABLE dispatches (order_id bigint NOT NULL)";
const POSTGRES: &str =
    "CREATE TABLE dispatches (rowid bigserial, order_id bigint NOT NULL); CREATE INDEX ON dispatches (rowid)";

/// A database with the tables `orders` and `dispatches`.
#[derive(Clone)]
pub enum Books {
    /// A SQLite file.
    Sqlite(Arc<Mutex<Connection>>),
    /// A PostgreSQL database.
    Postgres(Pool),
}

impl Books {
    /// Opens the database that `url` names.
    pub fn open(url: &str) -> Result<Self> {
        let Some(path) = url.strip_prefix("sqlite://") else {
            return Ok(Self::Postgres(Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(4).build()?));
        };
        let db = Connection::open(path)?;
        db.busy_timeout(Duration::from_secs(120))?;
        Ok(Self::Sqlite(Arc::new(db.into())))
    }

    /// Opens it, and makes the tables.
    pub async fn create(url: &str) -> Result<Self> {
        let books = Self::open(url)?;
        books.execute(if matches!(books, Self::Sqlite(_)) { SQLITE } else { POSTGRES }).await?;
        books.execute(ORDERS).await?;
        Ok(books)
    }

    /// Runs statements.
    pub async fn execute(&self, sql: impl Into<String>) -> Result<()> {
        let sql = sql.into();
        match self.clone() {
            Self::Sqlite(db) => spawn_blocking(move || db.lock().execute_batch(&sql)).await??,
            Self::Postgres(pool) => pool.get().await?.batch_execute(&sql).await?,
        }
        Ok(())
    }

    /// Runs a query whose columns are `N` integers.
    pub async fn rows<const N: usize>(&self, sql: &'static str) -> Result<Vec<[i64; N]>> {
        match self.clone() {
            Self::Sqlite(db) => {
                let query = move || {
                    let db = db.lock();
                    let mut query = db.prepare(sql)?;
                    query.query_map([], |row| Ok(std::array::from_fn(|column| row.get_unwrap(column))))?.collect()
                };
                let rows: Result<_, ackord::sqlite::rusqlite::Error> = spawn_blocking(query).await?;
                Ok(rows?)
            }
            Self::Postgres(pool) => {
                let rows = pool.get().await?.query(sql, &[]).await?;
                Ok(rows.iter().map(|row| std::array::from_fn(|column| row.get(column))).collect())
            }
        }
    }

    /// Runs a query that gives one integer.
    pub async fn number(&self, sql: &'static str) -> Result<i64> {
        Ok(self.rows::<1>(sql).await?[0][0])
    }

    /// The number of the last order that was committed.
    pub async fn last_order(&self) -> Result<i64> {
        self.number("SELECT coalesce(max(id), 0) FROM orders").await
    }

    /// The orders that were dispatched, in the order of writing.
    pub async fn dispatches(&self) -> Result<Vec<i64>> {
        Ok(self.rows::<1>("SELECT order_id FROM dispatches ORDER BY rowid").await?.into_flattened())
    }

    /// Grows with each dispatch, and is cheap to poll. On PostgreSQL it also counts some that were rolled back.
    pub async fn progress(&self) -> Result<i64> {
        self.number("SELECT coalesce(max(rowid), 0) FROM dispatches").await
    }
}
