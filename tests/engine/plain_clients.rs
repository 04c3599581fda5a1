//! Programs that do not use ackord, on the other side of the broker.

use crate::{lab::*, outsider::Amqp, seen::Seen, setup::*};
use ackord::{Ackord, Message, Queue, State};
use ackord_testkit::{amqp_url, rabbitmqctl, unique};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use std::sync::LazyLock;

trials! {
    SERVERS => messages_with_no_id_are_neither_dropped_nor_merged;
    AMQP_CLIENTS =>
        a_plain_client_reads_what_the_relay_sends,
        a_handler_reads_what_a_plain_client_sends,
        read_permission_is_enough_to_consume_an_existing_classic_queue;
}

fn text_table(entries: [(&str, &str); 2]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, text) in entries {
        table.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    table
}

async fn messages_with_no_id_are_neither_dropped_nor_merged(lab: Lab) {
    let seen = Seen::default();
    lab.declare(lab.queue()).await;
    for (id, body) in [(None, "a"), (None, "b"), (None, "b"), (Some(""), "c"), (Some("good"), "d")] {
        lab.send_plainly(id, body).await;
    }
    let ackord = lab.start(lab.queue(), seen.handler()).await;

    lab.until_counts(&lab.inbox, &[(State::Confirmed, 5)]).await;
    stop(ackord).await;
    assert_eq!(sorted(seen.messages().into_iter().map(|message| message.body)), ["a", "b", "b", "c", "d"]);
    assert!(seen.ids().contains(&"good".into()) && !seen.ids().contains(&String::new()));
    lab.assert_all_acked(&lab.name).await;
}

async fn a_plain_client_reads_what_the_relay_sends(lab: Lab) {
    let outsider = Amqp::connect().await;
    outsider.declare_classic(&lab.name).await;
    let relay = lab.builder().start().await.unwrap();
    let id = relay.send(Message::json(&lab.name, &[17]).unwrap().key("K").header("tenant", "acme")).await.unwrap();

    let got = outsider.get(&lab.name).await;
    let expected = BasicProperties::default()
        .with_message_id(id.as_str().into())
        .with_correlation_id(id.as_str().into())
        .with_content_type("application/json".into())
        .with_delivery_mode(2)
        .with_headers(text_table([("ackord-key", "K"), ("tenant", "acme")]));
    assert_eq!((&got.data[..], &got.properties), (&b"[17]"[..], &expected));
}

async fn a_handler_reads_what_a_plain_client_sends(lab: Lab) {
    let seen = Seen::default();
    let ackord = lab.start(lab.queue(), seen.handler()).await;
    ackord.idle(MOMENT).await.unwrap();
    let properties = BasicProperties::default()
        .with_message_id("order-17".into())
        .with_content_type("application/json".into())
        .with_headers(text_table([("ackord-key", "K"), ("tenant", "acme")]));
    Amqp::connect().await.publish(&lab.name, properties, "[17]").await;

    let expected = Message::json(&lab.name, &[17]).unwrap().id("order-17").key("K").header("tenant", "acme");
    assert_eq!(seen.until(1).await, [expected]);
}

/// The URL of a user who may read the tests' queues, but not their dead letters, and do nothing else.
static READER: LazyLock<String> = LazyLock::new(|| {
    let user = unique("reader");
    rabbitmqctl(["add_user", &user, "secret"]);
    rabbitmqctl(["set_permissions", &user, "^$", "^$", "^engine_[0-9a-f]+$"]);
    amqp_url().replace("guest:guest", &format!("{user}:secret"))
});

async fn read_permission_is_enough_to_consume_an_existing_classic_queue(lab: Lab) {
    let seen = Seen::default();
    Amqp::connect().await.declare_classic(&lab.name).await;
    lab.publish(["first", "first", "second"].map(|id| lab.message(id))).await;
    let builder = || Ackord::builder(lab.store.clone(), amqp(lab.wire, &READER));
    let ackord = builder().consume(Queue::existing(&lab.name), seen.handler()).start().await.unwrap();

    lab.until_counts(&lab.inbox, &[(State::Confirmed, 2)]).await;
    ackord.idle(MOMENT).await.unwrap();
    assert!(ackord.health().is_ready(), "{:?}", ackord.health());
    stop(ackord).await;
    assert_eq!(sorted(seen.ids()), ["first", "second"]);
    lab.assert_all_acked(&lab.name).await;

    let refusal = match builder().consume(lab.with_another_queue().queue(), seen.handler()).start().await {
        Ok(slow_to_hear) => slow_to_hear.stopped().await.unwrap_err(),
        Err(refusal) => refusal,
    };
    assert!(refusal.to_string().contains("ACCESS_REFUSED"), "{refusal}");
}
