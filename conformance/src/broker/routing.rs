//! Queues, bindings and patterns.

use super::fixture::*;
use ackord_core::broker::{Outcome, Place, Topology};
use ackord_core::{Error, Message};
use futures::FutureExt;
use futures::future::join;

/// Checks that a queue bound by `patterns` gets one copy of exactly the topics that they match.
async fn assert_routes(f: &Fixture, patterns: &[&str], topics: &[&str]) {
    let queue = f.queue("queue", patterns);
    let mut consumer = f.subscribe(&queue).await;
    let matches = |topic: &str| queue.bindings.iter().any(|binding| binding.matches(topic));
    let sent: Vec<_> = topics.iter().map(|topic| f.routed(&format!("to {topic}"), topic)).collect();
    let publishing = async {
        for (topic, outcome) in topics.iter().zip(f.publish(&sent).await) {
            assert_eq!(outcome == Outcome::Confirmed, matches(topic), "{topic:?} was {outcome:?}");
        }
    };
    let received = f.receive(&mut consumer, publishing).await;
    assert_eq!(received, Vec::from_iter(sent.iter().filter(|message| matches(&message.topic)).cloned()));
}

/// Checks that the broker refuses a queue that it cannot make as asked, instead of making another.
pub(super) async fn assert_refused(f: &Fixture, queue: &Topology) {
    let result = f.broker.subscriber(queue).await.map(drop);
    assert!(matches!(result, Err(Error::Config { .. })), "{queue:?} gave {result:?}");
}

pub(super) async fn patterns_take_one_word_for_a_star_and_any_number_for_a_hash(f: &Fixture) {
    let patterns = ["order.placed", "rider.*", "*.late.*", "menu.#", "rider.hired"];
    let topics = [
        "order.placed",
        "order",
        "order.placed.again",
        "Order.placed",
        "rider.hired",
        "rider",
        "rider.hired.today",
        "bus.late.again",
        "bus.late",
        "menu",
        "menu.changed",
        "menu.a.b.c",
        "menus",
    ];
    assert_routes(f, &patterns, &topics).await;
}

pub(super) async fn a_hash_alone_takes_every_topic(f: &Fixture) {
    assert_routes(f, &["#"], &["order", "order.placed", "a.b.c.d", ""]).await;
}

pub(super) async fn a_hash_may_come_before_other_words(f: &Fixture) {
    let topics = ["late", "bus.late", "a.b.late", "late.bus", "order.paid", "order.a.b.paid", "order.paid.twice"];
    assert_routes(f, &["#.late", "order.#.paid"], &topics).await;
}

pub(super) async fn a_hash_before_other_words_is_refused(f: &Fixture) {
    assert_refused(f, &f.queue("queue", &["#.late"])).await;
}

pub(super) async fn each_bound_queue_gets_a_copy(f: &Fixture) {
    let mut all = f.subscribe(&f.queue("all", &["order.*"])).await;
    let mut some = f.subscribe(&f.queue("some", &["order.placed", "rider.hired"])).await;
    let sent = [f.routed("a", "order.placed"), f.routed("b", "order.paid"), f.routed("c", "rider.hired")];
    let publishing = f.confirm(&sent).shared();
    let (all, some) = join(f.receive(&mut all, publishing.clone()), f.receive(&mut some, publishing)).await;
    assert_eq!([ids(&all), ids(&some)], [["a", "b"], ["a", "c"]]);
}

pub(super) async fn exchanges_and_queue_names_route_apart(f: &Fixture) {
    let mut queue = f.queue("queue", &["order", "rider"]);
    queue.bindings[1].exchange = f.name("other");
    let mut consumer = f.subscribe(&queue).await;
    let other = |id, topic| f.routed(id, topic).exchange(f.name("other"));
    let publishing = async {
        let astray = [f.routed("a", "rider"), other("b", "order"), f.routed("c", &queue.name)];
        f.publish(&astray).await.iter().for_each(assert_returned);
        f.confirm(&[f.routed("d", "order"), other("e", "rider")]).await;
    };
    assert_eq!(ids(&f.receive(&mut consumer, publishing).await), ["d", "e"]);
}

pub(super) async fn a_returned_message_gets_through_once_its_queue_is_there(f: &Fixture) {
    let sent = [Message::with_id("a", f.name("queue"), "")];
    assert_returned(&f.publish(&sent).await[0]);
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    assert_eq!(f.receive(&mut consumer, f.confirm(&sent)).await, sent);
}

pub(super) async fn an_existing_queue_keeps_its_messages_and_gains_bindings(f: &Fixture) {
    f.declare(&f.queue("queue", &["old"])).await;
    f.confirm(&[f.routed("a", "old")]).await;
    let mut consumer = f.subscribe(&f.queue("queue", &["new"])).await;
    f.confirm(&[f.routed("b", "new"), f.routed("c", "old")]).await;
    assert_eq!(f.drain(&mut consumer).await, ["a", "b", "c"]);
}

pub(super) async fn without_declaring_nothing_is_made_or_bound(f: &Fixture) {
    let mut queue = f.queue("queue", &["new"]);
    queue.declare = false;
    assert!(f.broker.subscriber(&queue).await.is_err(), "the queue is missing");
    assert!(f.broker.dead_letters(&queue).await.unwrap().is_none());
    assert_returned(&f.publish(&[Message::with_id("a", &queue.name, "")]).await[0]);
    f.declare(&f.queue("queue", &["old"])).await;
    let mut consumer = f.subscribe(&queue).await;
    assert_returned(&f.publish(&[f.routed("b", "new"), f.routed("c", "old")]).await[0]);
    assert_eq!(f.drain(&mut consumer).await, ["c"]);
}

pub(super) async fn declaring_makes_and_binds_a_queue_and_disturbs_no_consumer(f: &Fixture) {
    let queue = f.queue("queue", &["old"]);
    f.broker.declare(&queue).await.unwrap();
    f.confirm(&[f.routed("a", "old")]).await;
    let mut consumer = f.subscribe(&queue).await;
    assert_eq!(consumer.take_ids(1).await, ["a"]);
    f.broker.declare(&f.queue("queue", &["new"])).await.unwrap();
    f.confirm(&[f.routed("b", "new"), f.routed("c", "old")]).await;
    assert_eq!(f.drain(&mut consumer).await, ["b", "c"]);
}

pub(super) async fn declaring_only_looks_for_a_queue_that_must_exist(f: &Fixture) {
    let mut queue = f.queue("queue", &["new"]);
    queue.declare = false;
    let result = f.broker.declare(&queue).await;
    assert!(matches!(result, Err(Error::Config { .. })), "a missing queue gave {result:?}");
    f.declare(&f.queue("queue", &["old"])).await;
    f.broker.declare(&queue).await.unwrap();
    assert_returned(&f.publish(&[f.routed("a", "new")]).await[0]);
}

/// A broker may decline to say, but then it does so for what is there and for what is not.
pub(super) async fn looking_for_a_place_tells_the_truth_and_changes_nothing(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["order"])).await;
    for (place, name) in [Place::Queue, Place::Exchange].into_iter().zip(["queue", "exchange"]) {
        let mut answers = Vec::new();
        for name in [name, "missing", "missing"] {
            answers.push(f.broker.exists(&place(f.name(name))).await.unwrap());
        }
        assert!(answers == [Some(true), Some(false), Some(false)] || answers == [None; 3], "{name}: {answers:?}");
    }
    let sent = [f.routed("a", "order")];
    assert_eq!(f.receive(&mut consumer, f.confirm(&sent)).await, sent);
}
