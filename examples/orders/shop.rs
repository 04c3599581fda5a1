//! The takeaway's tables, on each kind of store.

use crate::{Order, Riders};
use ackord::postgres::{self, PostgresStore, tokio_postgres};
use ackord::sqlite::{SqliteStore, rusqlite};
use ackord::{Attempt, Failure, Handler, IntoHandler, Json, Message, Store};
use anyhow::Result;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// Neither table has a unique key, so a repeat would show in the tally.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS takeaway_orders (order_id TEXT NOT NULL, dish TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS takeaway_dispatches (order_id TEXT NOT NULL, rider TEXT NOT NULL)";
const PLACE: &str = "INSERT INTO takeaway_orders VALUES ($1, $2)";
const DISPATCH: &str = "INSERT INTO takeaway_dispatches VALUES ($1, $2)";

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Commit,
    RollBack,
}

pub struct Shop {
    database: Database,
    _folder: tempfile::TempDir,
}

enum Database {
    Sqlite(SqliteStore),
    Postgres(PostgresStore, tokio_postgres::Client),
    /// A store that cannot join a transaction, such as Redis, with the tables in SQLite beside it.
    Apart(Arc<dyn Store>, SqliteStore),
}

impl Shop {
    pub async fn open(url: Option<&str>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let scratch = SqliteStore::open(folder.path().join("takeaway.db"));
        let database = match url {
            None => Database::Sqlite(scratch.await?),
            Some(url) if url.starts_with("sqlite") => Database::Sqlite(SqliteStore::connect(url).await?),
            Some(url) if url.starts_with("postgres") => {
                let store = PostgresStore::connect(url).await?;
                let (db, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
                tokio::spawn(connection);
                Database::Postgres(store, db)
            }
            Some(url) => {
                println!("This store cannot join a transaction, so each message is sent after its order commits.");
                Database::Apart(ackord::store(url).await?, scratch.await?)
            }
        };
        match &database {
            Database::Sqlite(file) | Database::Apart(_, file) => {
                on(file, |db, _| Ok(db.execute_batch(TABLES)?)).await?
            }
            Database::Postgres(_, db) => db.batch_execute(TABLES).await?,
        }
        Ok(Self { database, _folder: folder })
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match &self.database {
            Database::Sqlite(store) => Arc::new(store.clone()),
            Database::Postgres(store, _) => Arc::new(store.clone()),
            Database::Apart(store, _) => store.clone(),
        }
    }

    /// The order service: the order and its message are in one transaction.
    pub async fn place(&mut self, order: &Order, message: Message, ending: Ending) -> Result<()> {
        let row = [order.id.clone(), order.dish.clone()];
        match &mut self.database {
            Database::Sqlite(store) => {
                on(store, move |db, store| {
                    let tx = db.transaction()?;
                    tx.execute(PLACE, row)?;
                    store.enqueue(&tx, message)?;
                    Ok(if ending == Ending::Commit { tx.commit() } else { tx.rollback() }?)
                })
                .await
            }
            Database::Postgres(store, db) => {
                let tx = db.transaction().await?;
                tx.execute(PLACE, &[&order.id, &order.dish]).await?;
                store.enqueue(&tx, message).await?;
                Ok(if ending == Ending::Commit { tx.commit().await } else { tx.rollback().await }?)
            }
            Database::Apart(..) if ending == Ending::RollBack => Ok(()),
            Database::Apart(store, file) => {
                on(file, |db, _| Ok(db.execute(PLACE, row)?)).await?;
                Ok(store.submit(&[message]).await?)
            }
        }
    }

    /// Dispatch: its row and "done" commit together.
    pub fn dispatcher(&self, riders: Riders) -> Arc<dyn Handler> {
        type Placed = (Json<Order>, Attempt);
        match &self.database {
            Database::Sqlite(store) => Arc::new(store.transactional(move |(Json(order), attempt): Placed, tx| {
                tx.execute(DISPATCH, (&order.id, riders.choose(&order, attempt)?))?;
                Ok(())
            })),
            Database::Postgres(store, _) => Arc::new(store.transactional(
                async move |(Json(order), attempt): Placed, tx: &postgres::Transaction<'_>| {
                    tx.execute(DISPATCH, &[&order.id, &riders.choose(&order, attempt)?]).await?;
                    Ok(())
                },
            )),
            // A plain handler can run again after a crash, so it makes its own write safe to repeat.
            Database::Apart(_, file) => {
                let file = file.clone();
                let dispatch = async move |(Json(order), attempt): Placed| -> Result<(), Failure> {
                    let rider = riders.choose(&order, attempt)?;
                    let written = on(&file, move |db, file| {
                        let tx = db.transaction()?;
                        if file.first_time(&tx, "dispatch", &order.id)? {
                            tx.execute(DISPATCH, (&order.id, rider))?;
                        }
                        Ok(tx.commit()?)
                    });
                    Ok(written.await?)
                };
                dispatch.into_handler()
            }
        }
    }

    /// The ids in `table` that start with `prefix`, sorted.
    pub async fn order_ids(&self, table: &'static str, prefix: &str) -> Result<Vec<String>> {
        let (query, prefix) =
            (format!("SELECT order_id FROM {table} WHERE order_id LIKE $1 ORDER BY 1"), format!("{prefix}%"));
        match &self.database {
            Database::Sqlite(file) | Database::Apart(_, file) => {
                on(file, move |db, _| {
                    Ok(db.prepare(&query)?.query_map([prefix], |row| row.get(0))?.collect::<Result<_, _>>()?)
                })
                .await
            }
            Database::Postgres(_, db) => Ok(db.query(&query, &[&prefix]).await?.iter().map(|row| row.get(0)).collect()),
        }
    }
}

/// rusqlite blocks, so its calls run off the async runtime.
async fn on<T: Send + 'static>(
    store: &SqliteStore,
    work: impl FnOnce(&mut rusqlite::Connection, &SqliteStore) -> Result<T> + Send + 'static,
) -> Result<T> {
    let store = store.clone();
    spawn_blocking(move || work(&mut store.connection()?, &store)).await?
}
