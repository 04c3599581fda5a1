use crate::support::*;
use ackord_amqp::Connection;
use ackord_core::broker::{Binding, Broker, Topology};
use ackord_testkit::{amqp_url, unique};
use lapin::types::AMQPValue;

on_both_clients!(
    a_new_queue_is_quorum_and_dead_letters_at_least_once,
    an_existing_queue_and_exchange_are_used_as_they_are,
    read_permission_is_enough_for_an_existing_queue,
    a_missing_or_forbidden_queue_is_named,
    a_name_that_amqp_cannot_carry_is_refused,
    a_deleted_queue_is_an_error,
    a_standby_takes_over_in_order_however_the_subscriber_ends,
);

async fn a_new_queue_is_quorum_and_dead_letters_at_least_once<C: Connection>() {
    let queue = Topology::new(unique("amqp"));
    let _subscriber = broker::<C>(&amqp_url()).subscriber(&queue).await.unwrap();

    // Declaring a queue again succeeds only with the arguments that it has.
    let arguments = [
        ("x-queue-type", text("quorum")),
        ("x-delivery-limit", AMQPValue::LongLongInt(2_147_483_647)),
        ("x-single-active-consumer", AMQPValue::Boolean(true)),
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text(&queue.dead_letter_queue)),
        ("x-dead-letter-strategy", text("at-least-once")),
        ("x-overflow", text("reject-publish")),
    ];
    let plain = Plain::connect(&amqp_url()).await;
    assert_eq!(plain.declare(&queue.name, &arguments).await.unwrap().consumer_count(), 1);
    plain.declare(&queue.dead_letter_queue, &arguments[..2]).await.unwrap();
}

async fn an_existing_queue_and_exchange_are_used_as_they_are<C: Connection>() {
    let (broker, mut queue) = (broker::<C>(&amqp_url()), Topology::new(classic_queue().await));
    queue.bindings.push(Binding { exchange: "amq.direct".into(), pattern: queue.name.clone() });
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let message = numbered(&queue.name, 1).remove(0).exchange("amq.direct");
    send(&broker, std::slice::from_ref(&message)).await;
    assert_eq!(take(&mut *subscriber, 1).await[0].message, message);
    assert!(broker.dead_letters(&queue).await.unwrap().is_none());
}

async fn read_permission_is_enough_for_an_existing_queue<C: Connection>() {
    let queue = Plain::connect(&TENANT.admin_url).await.queue().await;
    send(&broker::<C>(&TENANT.admin_url), &numbered(&queue, 2)).await;
    let reader = broker::<C>(&TENANT.url);
    for (topology, id) in [(existing(&queue), "0"), (Topology::new(&queue), "1")] {
        let mut subscriber = reader.subscriber(&topology).await.unwrap();
        assert_eq!(take(&mut *subscriber, 1).await[0].message.id, id);
        subscriber.ack().await.unwrap();
        subscriber.close().await;
        assert!(reader.dead_letters(&topology).await.unwrap().is_none());
    }
}

async fn a_missing_or_forbidden_queue_is_named<C: Connection>() {
    let (reader, name) = (broker::<C>(&TENANT.url), unique("amqp"));
    assert_config(reader.subscriber(&existing(&name)).await, &format!("no queue '{name}'"));
    assert_config(reader.subscriber(&existing("private")).await, "ACCESS_REFUSED");
    assert_config(reader.subscriber(&Topology::new(&name)).await, &name);
}

async fn a_name_that_amqp_cannot_carry_is_refused<C: Connection>() {
    let broker = broker::<C>(&amqp_url());
    assert_config(broker.subscriber(&Topology::new("")).await, "empty");
    assert_config(broker.subscriber(&Topology::new("q".repeat(253))).await, "dead-letter queue name");
    let mut queue = Topology::new("q");
    queue.bindings.push(Binding { exchange: "x".into(), pattern: "p".repeat(256) });
    assert_config(broker.subscriber(&queue).await, "255");
}

async fn a_deleted_queue_is_an_error<C: Connection>() {
    let plain = Plain::connect(&amqp_url()).await;
    let queue = plain.queue().await;
    let mut subscriber = broker::<C>(&amqp_url()).subscriber(&existing(&queue)).await.unwrap();
    plain.0.queue_delete(queue.into(), Default::default()).await.unwrap();
    assert_outage(subscriber.next(ANY).await, "cancelled the consumer");
}

async fn a_standby_takes_over_in_order_however_the_subscriber_ends<C: Connection>() {
    let (broker, mut queue) = (broker::<C>(&amqp_url()), Topology::new(unique("amqp")));
    queue.prefetch = 10;
    let mut active = broker.subscriber(&queue).await.unwrap();
    let messages = numbered(&queue.name, 30);
    send(&broker, &messages).await;
    for ending in ["close", "drop", "drop outside a runtime", "none"] {
        let held = take(&mut *active, 10).await;
        assert!(held.iter().map(|delivery| &delivery.message).eq(&messages[..10]), "before {ending}: {held:?}");
        let leaving = std::mem::replace(&mut active, broker.subscriber(&queue).await.unwrap());
        match ending {
            "close" => leaving.close().await,
            "drop outside a runtime" => std::thread::spawn(|| drop(leaving)).join().unwrap(),
            _ => drop(leaving),
        }
    }
}
