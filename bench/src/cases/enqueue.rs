//! What a message adds to a business transaction.

use super::consume::EFFECT;
use super::{Load, Measure, Via, rate};
use crate::lab::{Backend, Lab, StoreKind};
use ackord::core::{Bytes, broker::Limit};
use ackord::postgres::{PostgresStore, tokio_postgres};
use ackord::sqlite::{SqliteStore, rusqlite};
use ackord::{Mailbox, Message, State};
use anyhow::{Result, bail};
use sqlx::Connection;
use std::time::Duration;
use tokio::task::{JoinSet, block_in_place};

const FUNCTION: &str = "SELECT ackord.enqueue($1, $2::bytea)";
const BY_HAND: &str = "INSERT INTO outbox (id, topic, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";

/// One connection of the application's.
pub enum Writer {
    Rust(PostgresStore, tokio_postgres::Client, tokio_postgres::Statement),
    Sql(tokio_postgres::Client, [tokio_postgres::Statement; 2]),
    ByHand(tokio_postgres::Client, [tokio_postgres::Statement; 2]),
    Sqlx(PostgresStore, sqlx::PgConnection),
    Sqlite(SqliteStore, rusqlite::Connection),
    SqliteByHand(rusqlite::Connection),
}

impl Writer {
    pub async fn open(lab: &Lab, via: Via) -> Result<Self> {
        Ok(match (&lab.backend, via) {
            (Backend::Postgres(store), Via::Sqlx) => {
                Self::Sqlx(store.clone(), sqlx::PgConnection::connect(&lab.url).await?)
            }
            (Backend::Postgres(store), _) => {
                let db = lab.postgres().await?;
                let order = db.prepare(EFFECT).await?;
                let enqueue = db.prepare(if via == Via::Hand { BY_HAND } else { FUNCTION }).await?;
                match via {
                    Via::Sql => Self::Sql(db, [order, enqueue]),
                    Via::Hand => Self::ByHand(db, [order, enqueue]),
                    _ => Self::Rust(store.clone(), db, order),
                }
            }
            (Backend::Sqlite(store), Via::Hand) => Self::SqliteByHand(store.connection()?),
            (Backend::Sqlite(store), Via::Rust) => Self::Sqlite(store.clone(), store.connection()?),
            _ => bail!("this store cannot enqueue {via}"),
        })
    }

    /// Commits an order, with a message if there is a queue for one.
    pub async fn commit(&mut self, body: &Bytes, queue: Option<&str>) -> Result<()> {
        let (id, bytes) = (uuid::Uuid::now_v7().to_string(), &body[..]);
        let message = queue.map(|queue| Message::new(queue, body.clone()));
        match self {
            Self::Rust(store, db, order) => {
                let tx = db.transaction().await?;
                tx.execute(&*order, &[&id, &bytes]).await?;
                if let Some(message) = message {
                    store.enqueue(&tx, message).await?;
                }
                Ok(tx.commit().await?)
            }
            Self::Sql(db, [order, enqueue]) => {
                let tx = db.transaction().await?;
                tx.execute(&*order, &[&id, &bytes]).await?;
                if let Some(queue) = queue {
                    tx.execute(&*enqueue, &[&queue, &bytes]).await?;
                }
                Ok(tx.commit().await?)
            }
            Self::ByHand(db, [order, insert]) => {
                let tx = db.transaction().await?;
                tx.execute(&*order, &[&id, &bytes]).await?;
                if let Some(Message { id, topic, .. }) = &message {
                    tx.execute(&*insert, &[id, topic, &bytes]).await?;
                }
                Ok(tx.commit().await?)
            }
            Self::SqliteByHand(db) => block_in_place(|| {
                let tx = db.transaction()?;
                tx.prepare_cached(EFFECT)?.execute((&id, bytes))?;
                if let Some(Message { id, topic, .. }) = message {
                    tx.prepare_cached(BY_HAND)?.execute((id, topic, bytes))?;
                }
                Ok(tx.commit()?)
            }),
            Self::Sqlx(store, db) => {
                let mut tx = db.begin().await?;
                sqlx::query(EFFECT).bind(&id).bind(bytes).execute(&mut *tx).await?;
                if let Some(message) = message {
                    store.enqueue(&mut *tx, message).await?;
                }
                Ok(tx.commit().await?)
            }
            Self::Sqlite(store, db) => block_in_place(|| {
                let tx = db.transaction()?;
                tx.prepare_cached(EFFECT)?.execute((&id, bytes))?;
                message.map(|message| store.enqueue(&tx, message)).transpose()?;
                Ok(tx.commit()?)
            }),
        }
    }
}

/// PostgreSQL has 16 writers, and SQLite its one. A worker is asleep on the outbox when they begin, as a relay would be.
/// It wakes and claims once, so that the cores go to the writers and not to publishing.
pub async fn commit(store: StoreKind, via: Via, with_message: bool) -> Result<Measure> {
    let lab = Lab::open(store).await?;
    let (count, each) = if store == StoreKind::Postgres { (16, 1500) } else { (1, 10_000) };
    let mut writers = Vec::new();
    for _ in 0..count {
        writers.push(Writer::open(&lab, via).await?);
    }
    let load = Load { count: count * each, size: 256, keys: 0 };
    let sleeper = lab.store.clone();
    let asleep = tokio::spawn(async move {
        let one = Limit { messages: 1, bytes: 1 };
        while sleeper.claim(&Mailbox::Outbox, one, Duration::from_secs(600)).await?.is_empty() {
            sleeper.wait(&Mailbox::Outbox).await?;
        }
        anyhow::Ok(())
    });
    lab.rest().await?;
    let work = async {
        let write = |mut writer: Writer| async move {
            let body = load.body();
            for _ in 0..each {
                writer.commit(&body, with_message.then_some("bench")).await?;
            }
            Ok(())
        };
        writers.into_iter().map(write).collect::<JoinSet<_>>().join_all().await.into_iter().collect()
    };
    let measure = rate(load.count, work).await?;
    asleep.abort();
    lab.expect_rows("effects", load.count).await?;
    if with_message && via == Via::Hand {
        lab.expect_rows("outbox", load.count).await?;
    } else if with_message {
        lab.expect_messages(&Mailbox::Outbox, State::Pending, load.count).await?;
    }
    lab.close().await?;
    Ok(measure)
}
