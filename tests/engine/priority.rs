//! Priorities, which RabbitMQ 4 heeds on every quorum queue.

use crate::{lab::*, outsider::Amqp, seen::Seen, setup::*};
use ackord::{Sender, State};

trials! {
    BROKERS => a_priority_is_carried_but_does_not_reorder_a_keys_backlog;
    AMQP_CLIENTS => a_priority_is_native_only_with_no_key_and_no_receipts;
}

async fn a_priority_is_carried_but_does_not_reorder_a_keys_backlog(lab: Lab) {
    lab.declare(lab.queue()).await;
    let message = |n| lab.message(n).key("K").correlation_id("talk").priority(if n % 2 == 0 { 0 } else { 9 });
    let sent: Vec<_> = (0..12).map(message).collect();
    lab.submit(sent[..6].to_vec()).await;
    let relay = lab.builder().start().await.unwrap();
    lab.until_counts(OUTBOX, &[(State::Confirmed, 6)]).await;
    stop(relay).await;
    let sender = Sender::new(lab.broker.clone());
    for message in &sent[6..] {
        sender.send(message.clone()).await.unwrap();
    }

    let seen = Seen::default();
    let _consumer = lab.start(lab.queue(), seen.handler()).await;
    assert_eq!(seen.until(sent.len()).await, sent);
}

async fn a_priority_is_native_only_with_no_key_and_no_receipts(lab: Lab) {
    let (relay, outsider) = (lab.builder().start().await.unwrap(), Amqp::connect().await);
    outsider.declare_classic(&lab.name).await;
    for (message, native) in [
        (lab.message("free"), Some(9)),
        (lab.message("keyed").key("K"), None),
        (lab.message("awaited").expect(&lab.name), None),
    ] {
        relay.send(message.priority(9)).await.unwrap();
        let wire = outsider.get(&lab.name).await.properties;
        let is_carried = wire.headers().as_ref().is_some_and(|headers| headers.contains_key("ackord-priority"));
        assert_eq!((*wire.priority(), is_carried), (native, native.is_none()), "{wire:?}");
    }
}
