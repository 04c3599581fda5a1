//! Order, batches and acks.

use super::fixture::*;
use crate::harness::{numbered, promptly};
use ackord_core::Message;
use ackord_core::broker::Limit;
use futures::future::join;
use std::time::Duration;

pub(super) async fn deliveries_come_in_the_order_of_publishing(f: &Fixture) {
    let mut queue = f.queue("queue", &[]);
    queue.prefetch = 64;
    let mut consumer = f.subscribe(&queue).await;
    let sent = consumer.messages(&numbered("m", 1000));
    let publishing = async {
        for batch in sent.chunks(250) {
            f.confirm(batch).await;
        }
    };
    assert_eq!(ids(&f.receive(&mut consumer, publishing).await), ids(&sent));
}

pub(super) async fn a_batch_ends_with_the_delivery_that_reaches_a_limit(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let sent: Vec<_> =
        numbered("m", 60).iter().map(|id| Message::with_id(id, &consumer.queue, vec![7; 1000])).collect();
    let taking = async {
        let mut received = Vec::new();
        let mut limits = [(9, 1, 1), (9, 2000, 2), (9, 2001, 3), (2, usize::MAX, 2)].into_iter().cycle();
        while let Some((messages, bytes, most)) = limits.next().filter(|_| received.len() < sent.len()) {
            let batch = consumer.next(Limit { messages, bytes }).await;
            assert!(batch.len() <= most, "{} deliveries under {messages} or {bytes} bytes", batch.len());
            received.extend(batch.into_iter().map(|delivery| delivery.message.id));
        }
        consumer.ack().await;
        received
    };
    assert_eq!(join(taking, f.confirm(&sent)).await.0, ids(&sent));
}

pub(super) async fn cancelling_next_loses_nothing(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let sent = consumer.messages(&numbered("m", 200));
    let publishing = async {
        for batch in sent.chunks(20) {
            f.confirm(batch).await;
        }
    };
    let taking = async {
        let mut received = Vec::new();
        while received.last() != sent.last() {
            // Polled once, then dropped unless it is ready.
            if let Some(batch) =
                futures::FutureExt::now_or_never(consumer.subscriber.next(Limit { messages: 7, ..MANY }))
            {
                received.extend(batch.unwrap().into_iter().map(|delivery| delivery.message));
            } else if let Ok(batch) =
                tokio::time::timeout(Duration::from_millis(1), consumer.subscriber.next(MANY)).await
            {
                received.extend(batch.unwrap().into_iter().map(|delivery| delivery.message));
            }
            consumer.ack().await;
        }
        received
    };
    assert_eq!(ids(&promptly("every delivery", join(taking, publishing)).await.0), ids(&sent));
}

pub(super) async fn a_queue_keeps_messages_while_nobody_subscribes(f: &Fixture) {
    let queue = f.queue("queue", &["topic"]);
    f.declare(&queue).await;
    let sent = [f.routed("a", "topic"), Message::with_id("b", &queue.name, "")];
    f.confirm(&sent).await;
    assert_eq!(f.receive(&mut f.subscribe(&queue).await, async {}).await, sent);
}

pub(super) async fn unacked_deliveries_come_back_in_order_after_a_drop_or_a_close(f: &Fixture) {
    let mut queue = f.queue("queue", &[]);
    queue.prefetch = 10;
    let mut consumer = f.subscribe(&queue).await;
    let sent = numbered("m", 30);
    f.confirm(&consumer.messages(&sent)).await;
    for (taken, closes) in [(4, false), (10, true), (1, false)] {
        assert_eq!(consumer.take_ids(taken).await, sent[..taken]);
        if closes {
            consumer.subscriber.close().await
        } else {
            drop(consumer)
        }
        consumer = f.subscribe(&queue).await;
    }
    assert_eq!(f.drain(&mut consumer).await, sent);
}

pub(super) async fn an_ack_covers_exactly_what_next_has_returned(f: &Fixture) {
    let queue = f.queue("queue", &[]);
    let mut consumer = f.subscribe(&queue).await;
    let sent = numbered("m", 20);
    f.confirm(&consumer.messages(&sent)).await;
    consumer.ack().await;
    for count in [3, 4] {
        consumer.take(count).await;
    }
    for _ in 0..2 {
        consumer.ack().await;
    }
    assert_eq!(consumer.take_ids(2).await, sent[7..9]);
    consumer.subscriber.close().await;
    assert_eq!(f.drain(&mut f.subscribe(&queue).await).await, sent[7..]);
}

pub(super) async fn many_lost_connections_lose_no_message(f: &Fixture) {
    let queue = f.queue("queue", &["topic"]);
    f.declare(&queue).await;
    f.confirm(&[f.routed("a", "topic")]).await;
    // More than the 20 deliveries after which RabbitMQ gives up by default.
    for _ in 0..23 {
        assert_eq!(f.subscribe(&queue).await.take_ids(1).await, ["a"]);
    }
    assert_eq!(f.drain(&mut f.subscribe(&queue).await).await, ["a"]);
}

pub(super) async fn no_more_than_the_prefetch_is_unacked(f: &Fixture) {
    let mut queue = f.queue("queue", &[]);
    queue.prefetch = 5;
    let mut consumer = f.subscribe(&queue).await;
    let sent = numbered("m", 20);
    f.confirm(&consumer.messages(&sent)).await;
    consumer.take(5).await;
    let sixth = tokio::time::timeout(Duration::from_millis(300), consumer.subscriber.next(MANY)).await;
    assert!(sixth.is_err(), "{sixth:?}");
    consumer.ack().await;
    assert_eq!(f.drain(&mut consumer).await, sent[5..]);
}
