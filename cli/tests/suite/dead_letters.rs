//! What the broker gives up on, in queues that someone else declared.

use crate::support::*;
use ackord::Mailbox;
use ackord_testkit::eventually;
use lapin::options::{BasicRejectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection};

#[tokio::test]
async fn each_reason_is_listed_and_a_replay_delivers_the_message() {
    tokio::join!(
        die_and_return("rejected", None),
        die_and_return("expired", Some(("x-message-ttl", 50))),
        die_and_return("maxlen", Some(("x-max-length", 1))),
        die_and_return("delivery_limit", Some(("x-delivery-limit", 1))),
    );
}

async fn die_and_return(reason: &str, limit: Option<(&str, i32)>) {
    let site = Site::new();
    let (queue, bin) = (&*site.queue, &*format!("{}_bin", site.queue));
    let connection = Connection::connect(&site.broker, Default::default()).await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    let mut arguments = FieldTable::default();
    for (name, text) in [("x-queue-type", "quorum"), ("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", bin)]
    {
        arguments.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    if let Some((name, value)) = limit {
        arguments.insert(name.into(), AMQPValue::LongInt(value));
    }
    declare(&channel, bin, FieldTable::default()).await;
    declare(&channel, queue, arguments).await;

    site.ok("send --id victim --key k --header tenant=acme QUEUE body").await;
    if reason == "maxlen" {
        site.ok("send --id next --key k QUEUE body").await;
    }
    site.ok("relay --until-idle").await;
    eventually("the broker dead-letters it", LIMIT, async || {
        if reason != "expired" {
            // A channel that closes gives back what it has not acked, and that counts as a delivery.
            let taker = connection.create_channel().await.unwrap();
            let got = taker.basic_get(queue.into(), Default::default()).await.unwrap();
            match got {
                Some(got) if reason == "rejected" => {
                    _ = got.reject(BasicRejectOptions { requeue: false }).await.unwrap()
                }
                Some(got) if reason == "maxlen" => _ = got.ack(Default::default()).await.unwrap(),
                _ => {}
            }
            taker.close(200, "done".into()).await.unwrap();
        }
        declare(&channel, bin, FieldTable::default()).await > 0
    })
    .await;

    let (store, inbox) = (site.open().await, Mailbox::inbox("billing"));
    let mut receive = site.start("receive QUEUE --consumer billing --existing --dead-letter-queue QUEUE_bin");
    eventually("it is stored", LIMIT, async || store.get(&inbox, "victim").await.unwrap().is_some()).await;
    let listed = site.ok("list --inbox billing --state dead").await;
    assert!(listed.starts_with("victim ") && listed.ends_with(&format!(": {reason}\n")), "{listed}");

    site.ok("replay --inbox billing victim").await;
    let line: serde_json::Value = serde_json::from_str(&receive.line().await).unwrap();
    assert_eq!([&line["id"], &line["topic"], &line["body"]], ["victim", queue, "body"]);
    assert_eq!(line["headers"], serde_json::json!({"tenant": "acme"}));
    assert_eq!(receive.signal("TERM").await.ok(), "");
}

/// Returns how many messages the queue holds.
async fn declare(channel: &Channel, queue: &str, arguments: FieldTable) -> u32 {
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, arguments).await.unwrap().message_count()
}
