//! Each part works alone: a publisher, a "first time?" check, and a retry. No outbox or inbox runs here.
//!
//! `ACKORD_BROKER=amqp://… cargo run --example parts` needs RabbitMQ or NATS.

use ackord::core::broker::{Limit, Topology};
use ackord::sqlite::SqliteStore;
use ackord::{Exponential, Failure, Message, SendError, Sender};
use anyhow::{Context, Result, ensure};
use std::time::Duration;

#[tokio::main]
async fn main() -> Result<()> {
    run(&std::env::var("ACKORD_BROKER").context("set ACKORD_BROKER to a broker's URL")?, "parts-payments").await
}

async fn run(broker_url: &str, queue: &str) -> Result<()> {
    let broker = ackord::broker(broker_url)?;
    // This stands for a consumer loop that you already have, on any client.
    let mut deliveries = broker.subscriber(&Topology::new(queue)).await?;

    // A publisher: `send` fails unless the broker confirmed the message and routed it.
    let sender = Sender::new(broker);
    let astray = sender.send(Message::new(format!("{queue}-misspelt"), "12.50")).await;
    ensure!(matches!(astray, Err(SendError::Refused(_))), "a message with nowhere to go gave {astray:?}");
    println!("A message that no queue takes is an error.");

    // A retry, of any operation. This one's answer is lost twice, so the payment is sent three times.
    let payment = Message::new(queue, "12.50");
    let mut tries = 0;
    let send = || {
        tries += 1;
        let (sent, is_lost) = (sender.send(payment.clone()), tries < 3);
        async move {
            sent.await?;
            if is_lost { Err(Failure::retryable("the answer was lost")) } else { Ok(()) }
        }
    };
    let policy = Exponential::new(5, Duration::from_millis(20)).factor(1.5);
    ackord::retry(&policy, send).await.map_err(|failure| anyhow::anyhow!("{failure}"))?;
    println!("The payment took {tries} tries.");

    // "First time?": the answer commits with your own writes.
    let folder = tempfile::tempdir()?;
    let store = SqliteStore::open(folder.path().join("ledger.db")).await?;
    let mut db = store.connection()?;
    db.execute("CREATE TABLE ledger (amount BLOB)", [])?;
    for _ in 0..tries {
        let next = deliveries.next(Limit { messages: 1, bytes: 1 });
        for delivery in tokio::time::timeout(Duration::from_secs(30), next).await?? {
            tokio::task::block_in_place(|| {
                let tx = db.transaction()?;
                if store.first_time(&tx, "ledger", &delivery.message.id)? {
                    tx.execute("INSERT INTO ledger VALUES (?1)", [&delivery.message.body[..]])?;
                }
                anyhow::Ok(tx.commit()?)
            })?;
        }
        deliveries.ack().await?;
    }
    deliveries.close().await;
    let entries: u32 = db.query_row("SELECT count(*) FROM ledger", [], |row| row.get(0))?;
    ensure!((tries, entries) == (3, 1), "{tries} deliveries made {entries} entries");
    println!("It arrived {tries} times, and the ledger has it once.");
    Ok(())
}

#[cfg(test)]
#[tokio::test(flavor = "multi_thread")]
async fn three_sends_make_one_entry() -> Result<()> {
    for broker in [ackord_testkit::amqp_url(), ackord_testkit::nats_url()] {
        run(&broker, &ackord_testkit::unique("parts")).await?;
    }
    Ok(())
}
