//! What is published arrives.

use super::fixture::*;
use crate::samples;
use ackord_core::Message;
use ackord_core::broker::Outcome;
use ackord_core::message::{MAX_BODY, MAX_HEADER_DEPTH, MAX_NAME, Value};
use std::time::Duration;

async fn assert_arrive_exactly(f: &Fixture, sent: &[Message]) {
    let mut consumer = f.subscribe(&f.queue("queue", &["#"])).await;
    assert_eq!(f.receive(&mut consumer, f.confirm(sent)).await, sent);
}

pub(super) async fn every_header_type_arrives_as_it_was_sent(f: &Fixture) {
    let one_each = samples::headers().into_iter().map(|(name, value)| f.routed(&name, "topic").header(name, value));
    let deepest = (0..MAX_HEADER_DEPTH).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    let extreme = f.routed("extreme", "topic").header("n".repeat(MAX_NAME), deepest).header("long", "x".repeat(30_000));
    let cased = f.routed("cased", "topic").header("tenant", "lower").header("Tenant", "upper");
    assert_arrive_exactly(f, &Vec::from_iter(one_each.chain([extreme, cased]))).await;
}

pub(super) async fn every_property_arrives_as_it_was_sent(f: &Fixture) {
    let full = samples::with_properties(f.routed("full", "order.placed"));
    assert_arrive_exactly(f, &[full, f.routed("zero", "order.placed").priority(0), f.routed("bare", "order")]).await;
}

pub(super) async fn odd_ids_arrive_as_they_were_sent(f: &Fixture) {
    let sent: Vec<_> = samples::odd_names().iter().map(|id| f.routed(id, "topic").correlation_id(id)).collect();
    assert_arrive_exactly(f, &sent).await;
}

pub(super) async fn empty_binary_and_large_bodies_arrive_as_they_were_sent(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let sent =
        [0, 1, 300, 600_000].map(|size| Message::with_id(size.to_string(), &consumer.queue, samples::body(size)));
    assert!(f.receive(&mut consumer, f.confirm(&sent)).await == sent, "a body changed");
}

pub(super) async fn what_only_the_outbox_needs_is_not_sent(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["topic"])).await;
    let bare = f.routed("a", "topic");
    let sent = [bare.clone().key("k").delay(Duration::from_secs(3600)).expect("billing").broadcast()];
    assert_eq!(f.receive(&mut consumer, f.confirm(&sent)).await, [bare]);
}

/// Each of these may be enqueued. One that came back as unknown would be retried for ever, and hold up its key.
pub(super) async fn an_awkward_message_arrives_exactly_or_is_blamed(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["#"])).await;
    let topics = ["a b", "a..b", ".", "*", "a.>", "a.#", "line\r\nbreak", "注文", &"x".repeat(MAX_NAME)];
    let mut awkward: Vec<_> = topics.iter().map(|topic| f.routed("topic", topic)).collect();
    awkward.extend([
        f.routed("infinite", "topic").header("h", f64::INFINITY),
        f.routed("nameless", "topic").header("", 1),
        f.routed("empty", "topic").content_type(""),
        Message::with_id("largest", &consumer.queue, samples::body(MAX_BODY)),
    ]);
    for message in awkward {
        let (sent, mut outcomes) = ([message], Vec::new());
        let what = format!("{:?} to {:?}", sent[0].id, sent[0].topic);
        let publishing = async {
            outcomes = f.publish(&sent).await;
            assert!(outcomes[0] == Outcome::Confirmed || is_blamed(&outcomes[0]), "{what} was {outcomes:?}");
        };
        let received = f.receive(&mut consumer, publishing).await;
        assert!(is_blamed(&outcomes[0]) || received == sent, "{what} did not arrive as it was sent");
    }
}
