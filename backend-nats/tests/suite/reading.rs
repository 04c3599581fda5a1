use std::time::Duration;

use ackord_core::Message;
use ackord_core::broker::{Broker, Topology};
use async_nats::jetstream::stream::{Config, RetentionPolicy};
use tokio::time::timeout;

use crate::support::*;

#[tokio::test]
async fn each_subscriber_starts_at_the_ack_floor_under_any_retention() {
    let (broker, (_, jetstream)) = (broker(), plain_client().await);
    for retention in [RetentionPolicy::WorkQueue, RetentionPolicy::Limits, RetentionPolicy::Interest] {
        let mut queue = queue();
        queue.declare = false;
        assert!(refusal(broker.subscriber(&queue).await).contains("no stream"));
        let stream = Config { name: queue.name.clone(), retention, ..Config::default() };
        let mut stream = jetstream.create_stream(stream).await.unwrap();
        broker.subscriber(&queue).await.unwrap();
        let messages = numbered(&queue.name, 0..100);
        send(&broker, &messages).await;

        let mut floor = 0;
        for acked in [0, 10, 0, 0, 25, 1, 0] {
            let mut subscriber = broker.subscriber(&queue).await.unwrap();
            assert_eq!(take(&mut *subscriber, acked).await, messages[floor..floor + acked], "{retention:?}");
            subscriber.ack().await.unwrap();
            floor += acked;
            assert_eq!(take(&mut *subscriber, 20).await, messages[floor..floor + 20], "{retention:?}");
        }
        assert_eq!(stream.info().await.unwrap().state.consumer_count, 1);
    }
}

#[tokio::test]
async fn held_deliveries_are_neither_repeated_nor_overtaken() {
    let (broker, queue) = (broker(), queue());
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let messages = numbered(&queue.name, 0..20);
    send(&broker, &messages[..10]).await;
    take(&mut *subscriber, 10).await;
    assert!(timeout(Duration::from_secs(5), next(&mut *subscriber, 1)).await.is_err(), "pulls expire unnoticed");
    send(&broker, &messages[10..]).await;
    assert_eq!(take(&mut *subscriber, 10).await, messages[10..]);

    let mut stream = plain_client().await.1.get_stream(&queue.name).await.unwrap();
    let consumer = futures::TryStreamExt::try_next(&mut stream.consumers()).await.unwrap().unwrap();
    assert!(consumer.config.ack_wait > Duration::from_secs(365 * 24 * 3600));
    subscriber.ack().await.unwrap();
    let emptied = async || stream.info().await.unwrap().state.messages == 0;
    ackord_testkit::eventually("acked messages leave the stream", PATIENCE, emptied).await;
}

#[tokio::test]
async fn replaced_subscriber_fails_and_acks_nothing() {
    let (broker, queue) = (broker(), queue());
    let mut old = broker.subscriber(&queue).await.unwrap();
    let messages = numbered(&queue.name, 0..5);
    send(&broker, &messages).await;
    take(&mut *old, 5).await;
    let mut new = broker.subscriber(&queue).await.unwrap();
    assert!(old.ack().await.unwrap_err().is_outage());
    assert!(next(&mut *old, 1).await.unwrap_err().is_outage());
    assert_eq!(take(&mut *new, 5).await, messages);
}

#[tokio::test]
async fn backlog_of_large_bodies_is_read_only_as_fast_as_it_is_taken() {
    let (broker, queue) = (broker(), queue());
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let mut messages = numbered(&queue.name, 0..40);
    messages.iter_mut().for_each(|message| message.body = vec![7; 1_000_000].into());
    send(&broker, &messages).await;
    assert!(take(&mut *subscriber, 1).await == messages[..1]);
    subscriber.ack().await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    let stream = plain_client().await.1.get_stream(&queue.name).await.unwrap();
    let consumer = futures::TryStreamExt::try_next(&mut stream.consumers()).await.unwrap().unwrap();
    assert!(consumer.delivered.consumer_sequence <= 16, "{:?}", consumer.delivered);
    assert!(take(&mut *subscriber, 39).await == messages[1..]);
}

#[tokio::test]
async fn subscriber_with_a_full_prefetch_outlasts_its_pulls() {
    let (broker, mut queue) = (broker(), queue());
    queue.prefetch = 2;
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let messages = numbered(&queue.name, 0..4);
    send(&broker, &messages).await;
    take(&mut *subscriber, 2).await;
    assert!(timeout(Duration::from_secs(9), next(&mut *subscriber, 1)).await.is_err());
    subscriber.ack().await.unwrap();
    assert_eq!(take(&mut *subscriber, 2).await, messages[2..]);
}

async fn reasons(queue: &Topology, messages: &[Message]) -> Vec<Option<String>> {
    let broker = broker();
    let mut subscriber = broker.subscriber(queue).await.unwrap();
    send(&broker, messages).await;
    let mut reasons = Vec::new();
    while reasons.len() < messages.len() {
        reasons.extend(next(&mut *subscriber, 1).await.unwrap().into_iter().map(|delivery| delivery.dead));
    }
    reasons
}

#[tokio::test]
async fn message_past_either_time_to_live_arrives_dead() {
    let (hour, expired) = (Duration::from_secs(3600), || Some("expired".to_owned()));
    for (ttl, expected) in [(None, [expired(), None]), (Some(Duration::ZERO), [expired(), expired()])] {
        let mut queue = queue();
        queue.ttl = ttl;
        let messages = [Duration::ZERO, hour].map(|ttl| Message::new(&queue.name, "").ttl(ttl));
        assert_eq!(reasons(&queue, &messages).await, expected);
    }
}
