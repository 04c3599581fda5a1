//! From a full queue to a handler. A tenth of the messages come twice, and rates count deliveries.

use super::{GRACE, Handling, Load, Measure, rate};
use crate::lab::{Backend, BrokerKind, Lab, StoreKind};
use crate::wire::Wire;
use ackord::postgres::Transaction;
use ackord::{Ackord, Failure, Handler, IntoHandler, Mailbox, Message, Queue, State};
use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use lapin::message::Delivery;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::task::{JoinSet, block_in_place};

pub const EFFECT: &str = "INSERT INTO effects (id, body) VALUES ($1, $2)";
const EFFECTS: &str = "INSERT INTO effects (id, body) SELECT * FROM unnest($1::text[], $2::bytea[])";
const SEEN: &str = "INSERT INTO seen (consumer, id) VALUES ('bench', $1) ON CONFLICT DO NOTHING";

pub async fn bare(broker: BrokerKind, load: Load) -> Result<Measure> {
    let wire = Wire::open(broker).await?;
    let deliveries = wire.fill(load, true).await?;
    let measure = rate(deliveries, wire.consume(deliveries)).await?;
    wire.close(0).await?;
    Ok(measure)
}

/// Prepared statements, and on PostgreSQL 32 connections.
pub async fn by_hand(store: StoreKind, load: Load) -> Result<Measure> {
    let (lab, wire) = (Lab::open(store).await?, Wire::open(BrokerKind::Lapin).await?);
    let deliveries = wire.fill(load, true).await?;
    lab.rest().await?;
    let (channel, consumer) = wire.subscribe(512).await?;
    let consumer = Arc::new(tokio::sync::Mutex::new(consumer.take(deliveries)));
    let id = |delivery: &Delivery| delivery.properties.message_id().as_ref().map(ToString::to_string).context("no id");
    let mut connections = Vec::new();
    while matches!(lab.backend, Backend::Postgres(_)) && connections.len() < 32 {
        connections.push(lab.postgres().await?);
    }
    let work = async {
        if let Backend::Sqlite(store) = &lab.backend {
            let mut db = store.connection()?;
            while let Some(delivery) = consumer.lock().await.try_next().await? {
                block_in_place(|| {
                    let (tx, id) = (db.transaction()?, id(&delivery)?);
                    if tx.prepare_cached(SEEN)?.execute([&id])? > 0 {
                        tx.prepare_cached(EFFECT)?.execute((&id, &delivery.data))?;
                    }
                    anyhow::Ok(tx.commit()?)
                })?;
                delivery.ack(Default::default()).await?;
            }
        }
        let mut workers = JoinSet::new();
        for mut db in connections {
            let consumer = consumer.clone();
            workers.spawn(async move {
                let (seen, effect) = (db.prepare(SEEN).await?, db.prepare(EFFECT).await?);
                while let Some(delivery) = async { consumer.lock().await.try_next().await }.await? {
                    let (tx, id) = (db.transaction().await?, id(&delivery)?);
                    if tx.execute(&seen, &[&id]).await? > 0 {
                        tx.execute(&effect, &[&id, &delivery.data]).await?;
                    }
                    tx.commit().await?;
                    delivery.ack(Default::default()).await?;
                }
                anyhow::Ok(())
            });
        }
        workers.join_all().await.into_iter().collect()
    };
    let measure = rate(deliveries, work).await?;
    channel.close(200, "done".into()).await?;
    lab.expect_rows("effects", load.count).await?;
    wire.close(0).await?;
    lab.close().await?;
    Ok(measure)
}

pub async fn inbox(store: StoreKind, broker: BrokerKind, handling: Handling, load: Load) -> Result<Measure> {
    let (lab, wire) = (Lab::open(store).await?, Wire::open(broker).await?);
    let deliveries = wire.fill(load, true).await?;
    lab.rest().await?;
    let calls = Arc::new(AtomicUsize::new(0));
    let builder = Ackord::builder(lab.store.clone(), ackord::broker(&broker.url())?)
        .consume(Queue::new(&wire.queue), handler(&lab, handling, calls.clone()).await?);
    let mut running = None;
    let work = async {
        let ackord = running.insert(builder.start().await?);
        while calls.load(Relaxed) < load.count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(ackord.idle(Duration::ZERO).await?)
    };
    let measure = rate(deliveries, work).await?;
    if let Some(ackord) = running {
        ackord.idle(Duration::from_millis(300)).await?;
        ackord.shutdown(GRACE).await?;
    }
    ensure!(calls.load(Relaxed) == load.count, "the handler saw {calls:?} messages");
    lab.expect_messages(&Mailbox::inbox(&wire.queue), State::Confirmed, load.count).await?;
    if handling != Handling::Plain {
        lab.expect_rows("effects", load.count).await?;
    }
    if load.keys > 0 {
        lab.expect_order(load.keys).await?;
    }
    wire.close(0).await?;
    lab.close().await?;
    Ok(measure)
}

async fn handler(lab: &Lab, handling: Handling, calls: Arc<AtomicUsize>) -> Result<Arc<dyn Handler>> {
    let count = move |messages: usize| -> Result<(), Failure> {
        calls.fetch_add(messages, Relaxed);
        Ok(())
    };
    Ok(match (&lab.backend, handling) {
        (_, Handling::Plain) => (async move |_: Message| count(1)).into_handler(),
        (Backend::Postgres(store), Handling::Transactional | Handling::Shared) => {
            let one = async move |message: Message, tx: &Transaction<'_>| {
                tx.execute(&tx.prepare_cached(EFFECT).await?, &[&message.id, &&message.body[..]]).await?;
                count(1)
            };
            if handling == Handling::Shared { Arc::new(store.shared(one)) } else { Arc::new(store.transactional(one)) }
        }
        (Backend::Postgres(store), Handling::Batch) => {
            Arc::new(store.batch(async move |all: Vec<Message>, tx: &Transaction<'_>| {
                let (ids, bodies): (Vec<_>, Vec<_>) =
                    all.iter().map(|message| (&message.id, &message.body[..])).unzip();
                tx.execute(&tx.prepare_cached(EFFECTS).await?, &[&ids, &bodies]).await?;
                count(all.len())
            }))
        }
        (Backend::Postgres(store), Handling::Sqlx) => {
            let pool = sqlx::PgPool::connect(&lab.url).await?;
            Arc::new(store.sqlx(pool).transactional(async move |message: Message, tx: &mut sqlx::PgConnection| {
                sqlx::query(EFFECT).bind(&message.id).bind(&message.body[..]).execute(tx).await?;
                count(1)
            }))
        }
        (Backend::Sqlite(store), Handling::Transactional | Handling::Shared | Handling::Batch) => {
            let one = move |message: Message, tx: &ackord::sqlite::Transaction| {
                tx.execute(EFFECT, (&message.id, &message.body[..]))?;
                count(1)
            };
            Arc::new(match handling {
                Handling::Transactional => store.transactional(one),
                Handling::Shared => store.shared(one),
                _ => store.batch(move |all: Vec<Message>, tx| all.into_iter().try_for_each(|message| one(message, tx))),
            })
        }
        _ => bail!("this store has no {handling} handlers"),
    })
}
