//! A takeaway. The order service commits each order with its message, and dispatch assigns each a rider, once.
//!
//! `cargo run --example orders` needs no server. `ACKORD_BROKER` and `ACKORD_STORE` move it to real ones.

mod shop;

use ackord::admin::{Action, Operation};
use ackord::{Ackord, Attempt, DeadMessage, Failure, Fixed, Mailbox, Message, Queue, Sender};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shop::{Ending, Shop};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: String,
    dish: String,
    street: String,
}

/// Dispatch's own logic: which rider takes an order.
#[derive(Clone, Default)]
struct Riders {
    is_bridge_open: Arc<AtomicBool>,
}

impl Riders {
    fn choose(&self, order: &Order, Attempt(attempt): Attempt) -> Result<&'static str, Failure> {
        if order.street == "Island Road" && !self.is_bridge_open.load(SeqCst) {
            return Err(Failure::permanent("the bridge to Island Road is closed"));
        }
        if order.street == "Hill Street" && attempt == 1 {
            println!("   dispatch: no rider is free for the {}; it will be tried again", order.dish);
            return Err(Failure::retryable("no rider is free"));
        }
        let rider = if order.street == "Hill Street" { "the moped" } else { "the bicycle" };
        println!("   dispatch: {rider} takes the {} to {}", order.dish, order.street);
        Ok(rider)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let broker = std::env::var("ACKORD_BROKER").unwrap_or("local://".into());
    run(std::env::var("ACKORD_STORE").ok().as_deref(), &broker, "takeaway").await
}

async fn run(store_url: Option<&str>, broker_url: &str, name: &str) -> Result<()> {
    let mut shop = Shop::open(store_url).await?;
    let broker = ackord::broker(broker_url)?;
    let (exchange, queue) = (format!("{name}-orders"), format!("{name}-dispatch"));
    let riders = Riders::default();
    let (announce, mut deaths) = tokio::sync::mpsc::channel(16);
    let ackord = Ackord::builder(shop.store(), broker.clone())
        .consume(
            Queue::new(&queue).bind(&exchange, "order.placed").retry(Fixed::new(3, Duration::from_millis(200))),
            shop.dispatcher(riders.clone()),
        )
        .on_dead(async move |dead: DeadMessage| Ok(announce.send(dead).await?))
        .start()
        .await?;
    let settle = async || {
        let idle = tokio::time::timeout(Duration::from_secs(90), ackord.idle(Duration::from_millis(300))).await;
        anyhow::Ok(idle.with_context(|| format!("nothing moves: {:?}", ackord.health().problems))??)
    };
    let evening = uuid::Uuid::now_v7().to_string();
    let order = |number: u32, dish: &str, street: &str| {
        let order = Order { id: format!("{evening}/{number}"), dish: dish.into(), street: street.into() };
        Message::json("order.placed", &order).map(|message| (message.exchange(&exchange).key(&order.id), order))
    };

    println!("1. An order and its message commit together.");
    let (first, noodles) = order(1, "noodles", "Mill Lane")?;
    shop.place(&noodles, first.clone(), Ending::Commit).await?;
    settle().await?;

    println!("2. A payment is declined and its order rolls back, so nothing is sent.");
    let (message, pizza) = order(2, "pizza", "Mill Lane")?;
    shop.place(&pizza, message, Ending::RollBack).await?;

    println!("3. The first message reaches dispatch a second time, and is dropped as a repeat.");
    Sender::new(broker).send(first).await?;

    println!("4. A handler fails, and then succeeds.");
    let (message, curry) = order(3, "curry", "Hill Street")?;
    shop.place(&curry, message, Ending::Commit).await?;
    settle().await?;

    println!("5. A message dies. It is kept and announced, and an operator replays it.");
    let (message, soup) = order(4, "soup", "Island Road")?;
    shop.place(&soup, message, Ending::Commit).await?;
    let dead = tokio::time::timeout(Duration::from_secs(90), deaths.recv()).await?.context("no death was announced")?;
    println!("   on_dead: {}", dead.error);
    riders.is_bridge_open.store(true, SeqCst);
    Operation::new(&*shop.store(), Mailbox::inbox(&queue), Action::Replay).on_ids(&[dead.message.id]).await?;

    // A broker may hold a message for a moment while all else looks idle, so the last word is the database's.
    let placed = [noodles.id, curry.id, soup.id];
    for _ in 0..100 {
        settle().await?;
        if shop.order_ids("takeaway_dispatches", &evening).await?.len() >= placed.len() {
            break;
        }
    }
    ackord.shutdown(Duration::from_secs(5)).await?;
    let orders = shop.order_ids("takeaway_orders", &evening).await?;
    let dispatches = shop.order_ids("takeaway_dispatches", &evening).await?;
    println!("Tally from the database: {} orders, {} dispatches.", orders.len(), dispatches.len());
    ensure!(
        orders == placed && dispatches == placed,
        "the tally is wrong: orders {orders:?}, dispatches {dispatches:?}"
    );
    println!("Every committed order has exactly one rider, and the one that rolled back has none.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use ackord_testkit::{amqp_url, nats_url, postgres_url, redis_url, unique};

    #[tokio::test]
    async fn the_tally_is_right_with_no_server() {
        super::run(None, "local://", "takeaway").await.unwrap();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_tally_is_right_on_every_broker_and_store() {
        let mut runs = tokio::task::JoinSet::new();
        for broker in [amqp_url(), amqp_url().replace("amqp://", "amqp+amqprs://"), nats_url()] {
            for store in [None, Some(postgres_url().await), Some(redis_url())] {
                let broker = broker.clone();
                runs.spawn(async move { super::run(store.as_deref(), &broker, &unique("takeaway")).await.unwrap() });
            }
        }
        runs.join_all().await;
    }
}
