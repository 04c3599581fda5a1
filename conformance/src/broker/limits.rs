//! Time to live, length limits and dead letters.

use super::fixture::*;
use super::routing::assert_refused;
use crate::harness::{eventually, numbered};
use crate::samples;
use ackord_core::Message;
use ackord_core::broker::{Delivery, Link, Outcome, Overflow, Topology};
use std::time::Duration;

const TTL: Duration = Duration::from_millis(50);

fn expiring(f: &Fixture) -> Topology {
    let mut queue = f.queue("queue", &["order.*"]);
    queue.ttl = Some(TTL);
    queue
}

fn limited(f: &Fixture, overflow: Overflow) -> Topology {
    let mut queue = f.queue("queue", &["order.*"]);
    queue.max_length = Some((3, overflow));
    queue
}

/// Subscribes to where messages go once their time to live is over: the queue's dead letters, or else the queue itself.
async fn expired(f: &Fixture, queue: &Topology) -> Consumer {
    tokio::time::sleep(TTL * 2).await;
    match f.broker.dead_letters(queue).await.unwrap() {
        Some(subscriber) => Consumer { queue: queue.dead_letter_queue.clone(), subscriber },
        None => f.subscribe(queue).await,
    }
}

/// A broker may add headers of its own to a dead letter, and take away its time to live.
#[track_caller]
fn assert_dead(delivery: &Delivery, sent: &Message, reason: &str) {
    assert_eq!(delivery.dead.as_deref(), Some(reason));
    let mut message = delivery.message.clone();
    message.headers.retain(|name, _| sent.headers.contains_key(name));
    message.properties.ttl_ms = sent.properties.ttl_ms;
    assert_eq!(message, *sent);
}

pub(super) async fn a_new_queue_has_a_place_for_dead_letters(f: &Fixture) {
    let queue = f.queue("queue", &[]);
    let mut consumer = f.subscribe(&queue).await;
    let mut dead = f.dead_letters(&queue).await;
    let sent = consumer.messages(&["a"]);
    assert_eq!(f.receive(&mut consumer, f.confirm(&sent)).await, sent);
    let letter = tokio::time::timeout(TTL, dead.subscriber.next(MANY)).await;
    assert!(letter.is_err(), "{letter:?}");
}

pub(super) async fn there_is_no_place_for_dead_letters(f: &Fixture) {
    let queue = f.queue("queue", &[]);
    let _consumer = f.subscribe(&queue).await;
    assert!(f.broker.dead_letters(&queue).await.unwrap().is_none());
}

pub(super) async fn a_queues_ttl_dead_letters_a_message_whole(f: &Fixture) {
    let mut queue = expiring(f);
    queue.dead_letter_queue = f.name("graveyard");
    f.declare(&queue).await;
    let mut routed = samples::with_properties(f.routed("a", "order.placed"));
    routed.headers = samples::headers();
    let sent = [routed, Message::with_id("b", &queue.name, "a body")];
    f.confirm(&sent).await;
    let mut letters = expired(f, &queue).await.take(2).await;
    letters.sort_by(|a, b| a.message.id.cmp(&b.message.id));
    letters.iter().zip(&sent).for_each(|(letter, sent)| assert_dead(letter, sent, "expired"));
}

pub(super) async fn a_dead_letter_stays_until_it_is_acked(f: &Fixture) {
    let queue = expiring(f);
    f.declare(&queue).await;
    for id in ["a", "b"] {
        let sent = f.routed(id, "order.placed");
        f.confirm(std::slice::from_ref(&sent)).await;
        assert_eq!(expired(f, &queue).await.take_ids(1).await, [id]);
        let mut dead = expired(f, &queue).await;
        assert_dead(&dead.take(1).await[0], &sent, "expired");
        dead.ack().await;
        dead.subscriber.close().await;
    }
}

pub(super) async fn a_queue_with_a_ttl_is_refused(f: &Fixture) {
    assert_refused(f, &expiring(f)).await;
}

pub(super) async fn a_messages_ttl_dead_letters_it_alone(f: &Fixture) {
    let queue = f.queue("queue", &["order.*"]);
    f.declare(&queue).await;
    let sent = [f.routed("brief", "order.placed").ttl(TTL), f.routed("lasting", "order.placed")];
    f.confirm(&sent).await;
    let mut dead = expired(f, &queue).await;
    assert_dead(&dead.take(1).await[0], &sent[0], "expired");
    dead.ack().await;
    dead.subscriber.close().await;
    assert_eq!(f.drain(&mut f.subscribe(&queue).await).await, ["lasting"]);
}

pub(super) async fn a_full_queue_is_an_outage_and_drops_nothing(f: &Fixture) {
    let queue = limited(f, Overflow::Reject);
    f.declare(&queue).await;
    let mut confirmed = Vec::new();
    // A broker may let a few too many in before it notices.
    for id in numbered("m", 50) {
        match f.publish(&[f.routed(&id, "order.placed")]).await.remove(0) {
            Outcome::Confirmed => confirmed.push(id),
            Outcome::Unknown(_) => break,
            blamed => panic!("a full queue is not the message's fault, but it was {blamed:?}"),
        }
    }
    assert!((3..50).contains(&confirmed.len()), "a queue of 3 took {}", confirmed.len());
    assert!(!matches!(f.publisher.link(), Link::Closed(_)));
    let mut consumer = f.subscribe(&queue).await;
    assert_eq!(consumer.take_ids(confirmed.len()).await, confirmed);
    consumer.ack().await;
    let again = [f.routed("again", "order.placed")];
    eventually("room in the queue", async || (f.publish(&again).await == [Outcome::Confirmed]).then_some(())).await;
}

pub(super) async fn an_existing_queue_keeps_its_own_limits(f: &Fixture) {
    f.declare(&f.queue("queue", &["order.*"])).await;
    let queue = limited(f, Overflow::Reject);
    f.declare(&queue).await;
    let sent = numbered("m", 12);
    for id in &sent {
        f.confirm(&[f.routed(id, "order.placed")]).await;
    }
    assert_eq!(f.drain(&mut f.subscribe(&queue).await).await, sent);
}

pub(super) async fn a_queue_that_rejects_when_full_is_refused(f: &Fixture) {
    assert_refused(f, &limited(f, Overflow::Reject)).await;
}

pub(super) async fn a_full_queue_dead_letters_its_oldest_messages(f: &Fixture) {
    let queue = limited(f, Overflow::DropOldest);
    f.declare(&queue).await;
    let sent: Vec<_> = numbered("m", 8).iter().map(|id| f.routed(id, "order.placed")).collect();
    f.confirm(&sent).await;
    let letters = f.dead_letters(&queue).await.take(5).await;
    letters.iter().zip(&sent).for_each(|(letter, sent)| assert_dead(letter, sent, "maxlen"));
    assert_eq!(f.subscribe(&queue).await.take_ids(3).await, ids(&sent[5..]));
}

pub(super) async fn a_queue_that_drops_its_oldest_is_refused(f: &Fixture) {
    assert_refused(f, &limited(f, Overflow::DropOldest)).await;
}
