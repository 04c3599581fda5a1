//! A store that is gone, or refuses writes, while deliveries arrive.

use crate::outage::{Barrier, ReadOnly};
use crate::pair::Pair;
use crate::stage::*;
use ackord_testkit::{Server, amqp_url, unique};
use ackord_tests::{Cue, Event, Mishap::*, Moment::*, Role, Trap};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use std::time::Duration;
use tokio::time::sleep;

pub async fn nothing_is_acked_while_writes_fail(pair: Pair) {
    let stage = Stage::new(pair).await;
    let mut consumer = start(stage.consumer()).await;
    stage.publish(1..=1).await;
    stage.expect_once(1..=1).await;

    let outage = ReadOnly::begin(&stage, &consumer).await;
    stage.publish(2..=51).await;
    complains(&consumer, "Intake").await;
    sleep(Duration::from_secs(10)).await;
    // What it had acked would now be lost.
    consumer.process.kill();
    outage.end(&mut consumer).await;
    assert_eq!(stage.books.dispatches().await.unwrap(), [1]);

    consumer.restart();
    stage.expect_once(1..=51).await;
}

pub async fn a_store_that_refuses_writes_costs_no_attempt(pair: Pair) {
    let stage = Stage::new(pair).await;
    let mut player = start(Role { retry: ONE_ATTEMPT, traps: vec![Trap(1, Before, Hold)], ..stage.both() }).await;
    stage.submit(1..=1).await;
    says(&player, Event::Holding(1)).await;

    let outage = ReadOnly::begin(&stage, &player).await;
    player.cue(Cue::Release);
    stage.publish(2..=20).await;
    complains(&player, "Intake").await;
    complains(&player, "Store").await;
    sleep(2 * LEASE).await;
    outage.end(&mut player).await;

    stage.expect_once(1..=20).await;
    stage.submit(21..=40).await;
    stage.expect_once(1..=40).await;
    until("health is clear", async || player.problems().is_empty()).await;
}

pub async fn a_consumer_timeout_ends_in_a_new_subscription(pair: Pair) {
    let broker = Server::rabbitmq_with("consumer_timeout = 1000");
    // RabbitMQ looks for late acks only once a minute.
    broker.ctl(["eval", "application:set_env(rabbit, channel_tick_interval, 250)."]);
    let mut stage = Stage::on(pair, &broker.url(), None).await;
    let barrier = Barrier::new(&mut stage);
    let mut consumer = start(Role { retry: ONE_ATTEMPT, ..stage.consumer() }).await;

    barrier.close().await;
    stage.publish(1..=50).await;
    until("the time-out fires", async || broker.log().contains("timed out")).await;
    barrier.open().await;
    stage.publish(51..=100).await;
    stage.expect_once(1..=100).await;

    stop(&mut consumer).await;
    stage.expect_empty(&stage.role.queue).await;
    assert!(!broker.log().contains("unknown delivery tag"), "{}", broker.log());
}

pub async fn a_low_delivery_limit_is_not_used_up(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    stage.role.queue = unique("faults");
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(3));
    let plain = lapin::Connection::connect(&amqp_url(), Default::default()).await.unwrap();
    let (channel, durable) =
        (plain.create_channel().await.unwrap(), QueueDeclareOptions { durable: true, ..Default::default() });
    channel.queue_declare(stage.role.queue.as_str().into(), durable, arguments).await.unwrap();

    let barrier = Barrier::new(&mut stage);
    let consumers = [start(stage.consumer()).await, start(stage.consumer()).await];
    barrier.close().await;
    stage.publish(1..=50).await;
    complains(&consumers[0], "Intake").await;
    sleep(5 * LEASE).await;
    barrier.open().await;
    stage.expect_once(1..=50).await;
}
