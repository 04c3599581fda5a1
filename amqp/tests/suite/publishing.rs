use crate::support::*;
use ackord_amqp::Connection;
use ackord_core::Message;
use ackord_core::broker::{Broker, Link, Outcome};
use ackord_core::message::Value;
use ackord_testkit::{amqp_url, unique};
use futures::future::{join, join_all};
use lapin::types::AMQPValue;
use std::time::Duration;

on_both_clients!(
    overlapping_calls_refuse_exactly_their_unroutable_messages,
    a_missing_exchange_troubles_only_its_own_call,
    a_forbidden_exchange_is_suspect_with_the_reason,
    a_full_queue_is_an_unknown_outcome,
    what_amqp_cannot_carry_is_refused_alone,
    a_cancelled_call_leaves_nothing_for_the_next,
);

async fn overlapping_calls_refuse_exactly_their_unroutable_messages<C: Connection>() {
    let (queue, publisher) = (classic_queue().await, broker::<C>(&amqp_url()).publisher().await.unwrap());
    // The calls share their ids, and differ in which are unroutable.
    join_all([7, 10, 11, 13].map(async |nth| {
        let mut messages = numbered(&queue, 1000);
        messages.iter_mut().step_by(nth).for_each(|message| message.topic = unique("nowhere"));
        for (position, outcome) in publish(&*publisher, &messages).await.into_iter().enumerate() {
            match outcome {
                Outcome::Refused(reason) => assert!(position % nth == 0 && reason.contains("NO_ROUTE"), "{position}"),
                other => assert!(position % nth != 0 && other == Outcome::Confirmed, "{position}: {other:?}"),
            }
        }
    }))
    .await;
}

async fn a_missing_exchange_troubles_only_its_own_call<C: Connection>() {
    let (queue, publisher) = (classic_queue().await, broker::<C>(&amqp_url()).publisher().await.unwrap());
    for culprit in [0, 1, 2, 5, 20, 100, 500, 999] {
        let mut messages = numbered(&queue, 1000);
        messages[culprit].exchange = Some(unique("nowhere"));
        let good = numbered(&queue, 200);
        let (outcomes, ()) = join(publish(&*publisher, &messages), confirm(&*publisher, &good)).await;
        let is_suspect = |outcome: &Outcome| matches!(outcome, Outcome::Suspect(why) if why.contains("no exchange"));
        assert!(outcomes[..culprit].iter().all(|outcome| *outcome == Outcome::Confirmed || is_suspect(outcome)));
        assert!(outcomes[culprit..].iter().all(is_suspect), "{:?}", outcomes[culprit]);
    }
    assert_eq!(publisher.link(), Link::Open);
}

async fn a_forbidden_exchange_is_suspect_with_the_reason<C: Connection>() {
    let publisher = broker::<C>(&TENANT.url).publisher().await.unwrap();
    let to = |exchange| [Message::new("topic", "").exchange(exchange).broadcast()];
    let outcomes = publish(&*publisher, &to("amq.direct")).await;
    assert!(matches!(&outcomes[..], [Outcome::Suspect(why)] if why.contains("ACCESS_REFUSED")), "{outcomes:?}");
    confirm(&*publisher, &to("amq.topic")).await;
}

async fn a_full_queue_is_an_unknown_outcome<C: Connection>() {
    let (queue, publisher) = (unique("amqp"), broker::<C>(&amqp_url()).publisher().await.unwrap());
    let arguments = [("x-max-length", AMQPValue::LongInt(2)), ("x-overflow", text("reject-publish"))];
    Plain::connect(&amqp_url()).await.declare(&queue, &arguments).await.unwrap();
    let outcomes = publish(&*publisher, &numbered(&queue, 4)).await;
    use Outcome::{Confirmed, Unknown};
    assert!(matches!(outcomes[..], [Confirmed, Confirmed, Unknown(_), Unknown(_)]), "{outcomes:?}");
}

async fn what_amqp_cannot_carry_is_refused_alone<C: Connection>() {
    let (queue, publisher) = (classic_queue().await, broker::<C>(&amqp_url()).publisher().await.unwrap());
    let (good, long) = (|| Message::new(&queue, ""), "x".repeat(256));
    for (bad, cause) in [
        (Message::new(&long, ""), "topic"),
        (good().id(&long), "id"),
        (good().exchange(&long), "exchange"),
        (good().reply_to(&long), "reply-to"),
        (good().kind("\0"), "type"),
        (good().header("table", Value::Table([(long.clone(), Value::Null)].into())), "header name"),
        (good().header("deep", (0..40).fold(Value::Null, |inner, _| Value::Array(vec![inner]))), "nests"),
        (good().header("array", Value::Array(vec![f64::NAN.into()])), "NaN"),
        (good().header("infinite", f64::INFINITY), "infinity"),
        (good().header("big", "x".repeat(200 * 1024)), "headers"),
    ] {
        let outcomes = publish(&*publisher, &[good(), bad, good()]).await;
        use Outcome::{Confirmed, Refused};
        assert!(matches!(&outcomes[..], [Confirmed, Refused(why), Confirmed] if why.contains(cause)), "{outcomes:?}");
    }
}

async fn a_cancelled_call_leaves_nothing_for_the_next<C: Connection>() {
    let (queue, publisher) = (classic_queue().await, broker::<C>(&amqp_url()).publisher().await.unwrap());
    let (unroutable, routed) = (numbered(&unique("nowhere"), 1000), numbered(&queue, 20));
    for millis in [0, 0, 1, 1, 2, 3, 5, 8, 13, 21] {
        let _ = tokio::time::timeout(Duration::from_millis(millis), publish(&*publisher, &unroutable)).await;
        confirm(&*publisher, &routed).await;
    }
}
