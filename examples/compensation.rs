//! A sender whose store is not its business database, so that no transaction covers both.
//!
//! The message goes first, since a stored message is never lost. If the order's own transaction then fails, a second
//! consumer finds the order missing and makes it from the message. Both sides ask `first_time`, so it is made once.
//!
//! `cargo run --example compensation` needs no server. `ACKORD_BROKER` and `ACKORD_STORE` move the sender to real ones.

use ackord::sqlite::{Joinable, SqliteStore};
use ackord::{Ackord, Json, Message, Queue};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::task::block_in_place;

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    dish: String,
}

const PLACE: &str = "INSERT INTO orders VALUES (?1, ?2)";

/// Whether it falls to `tx` to make the order. Whichever side asks first and commits does.
fn is_missing(business: &SqliteStore, tx: &impl Joinable, order: &Order) -> Result<bool, ackord::Error> {
    business.first_time(tx, "order-ids", &order.id)
}

#[tokio::main]
async fn main() -> Result<()> {
    let broker = std::env::var("ACKORD_BROKER").unwrap_or("local://".into());
    run(std::env::var("ACKORD_STORE").ok(), &broker, "compensation").await
}

async fn run(store_url: Option<String>, broker_url: &str, name: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let broker = ackord::broker(broker_url)?;
    let business = SqliteStore::open(folder.path().join("business.db")).await?;
    let mut db = business.connection()?;
    db.execute_batch("CREATE TABLE orders (id TEXT, dish TEXT); CREATE TABLE dispatches (id TEXT)")?;

    let queue = |role: &str| Queue::new(format!("{name}-{role}")).bind(name, "order.placed");
    let dispatch = business.transactional(|Json(order): Json<Order>, tx| {
        tx.execute("INSERT INTO dispatches VALUES (?1)", [&order.id])?;
        Ok(())
    });
    let store = business.clone();
    let repair = business.transactional(move |Json(order): Json<Order>, tx| {
        if is_missing(&store, tx, &order)? {
            tx.execute(PLACE, [&order.id, &order.dish])?;
            println!("repair: the {} was missing, and is made from its message", order.dish);
        }
        Ok(())
    });
    let consumers = Ackord::builder(business.clone(), broker.clone())
        .consume(queue("dispatch"), dispatch)
        .consume(queue("repair"), repair)
        .start()
        .await?;

    let outbox = store_url.unwrap_or_else(|| format!("sqlite://{}", folder.path().join("outbox.db").display()));
    let sender = Ackord::builder(ackord::store(&outbox).await?, broker).start().await?;
    let orders = [("noodles", true), ("curry", false), ("soup", true)];
    for (dish, commits) in orders {
        let order = Order { id: uuid::Uuid::now_v7().to_string(), dish: dish.into() };
        // The delay gives the order's own transaction a head start. Nothing depends on it winning.
        sender.send(Message::json("order.placed", &order)?.exchange(name).delay(Duration::from_millis(500))).await?;
        block_in_place(|| {
            let tx = db.transaction()?;
            if is_missing(&business, &tx, &order)? {
                tx.execute(PLACE, [&order.id, &order.dish])?;
            }
            println!("orders: the {dish} {}", if commits { "is placed" } else { "is sent, but its transaction fails" });
            anyhow::Ok(if commits { tx.commit() } else { tx.rollback() }?)
        })?;
    }

    let ids = |table: &str| -> Result<Vec<String>> {
        let mut query = db.prepare(&format!("SELECT id FROM {table} ORDER BY id"))?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    };
    tokio::time::timeout(Duration::from_secs(90), async {
        sender.idle(Duration::ZERO).await?;
        while ids("orders")?.len().min(ids("dispatches")?.len()) < orders.len() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        anyhow::Ok(consumers.idle(Duration::from_millis(500)).await?)
    })
    .await??;
    sender.shutdown(Duration::from_secs(5)).await?;
    consumers.shutdown(Duration::from_secs(5)).await?;

    let (placed, dispatched) = (ids("orders")?, ids("dispatches")?);
    ensure!(placed == dispatched && placed.len() == orders.len(), "orders {placed:?}, but dispatches {dispatched:?}");
    println!("Orders and dispatch agree: {} of each.", placed.len());
    Ok(())
}

#[cfg(test)]
#[tokio::test(flavor = "multi_thread")]
async fn orders_and_dispatch_agree_in_the_end() -> Result<()> {
    run(None, "local://", "compensation").await?;
    run(Some(ackord_testkit::redis_url()), &ackord_testkit::amqp_url(), &ackord_testkit::unique("compensation")).await
}
