//! A broker that dies, blocks or falls silent.

use crate::pair::{Broker, Pair, Store};
use crate::stage::*;
use ackord::{Mailbox, State};
use ackord_testkit::Server;
use ackord_tests::{Event, Player, Role, Usage};
use std::time::Duration;
use tokio::time::sleep;

async fn confirmed(stage: &Stage, count: u64) {
    let enough = async || stage.count(&Mailbox::Outbox, State::Confirmed).await >= Some(count);
    until(&format!("{count} messages are confirmed"), enough).await;
}

pub async fn killing_the_broker_loses_and_doubles_nothing(pair: Pair) {
    let (mut stage, broker) = Stage::with_broker(pair, None).await;
    // A key's messages go one after another, which keeps the relay at work until the kill.
    (stage.role.retry, stage.customers) = (ONE_ATTEMPT, 100);
    let _player = start(Role { lease: None, ..stage.both() }).await;
    for (first, last) in [(1, 1700), (1701, 3400), (3401, 5000)] {
        stage.submit(first..=last).await;
        confirmed(&stage, first as u64).await;
        broker.kill();
        broker.start();
    }
    stage.expect_once(1..=5000).await;
}

pub async fn a_long_outage_of_broker_and_store_costs_no_attempt(pair: Pair) {
    const DELAY: Duration = Duration::from_millis(200);
    let (stage, broker) = Stage::with_broker(pair, (pair.1 == Store::Postgres).then(Server::postgres)).await;
    let player = start(Role { retry: Some((3, DELAY)), ..stage.both() }).await;
    stage.submit(1..=10).await;
    stage.expect_once(1..=10).await;

    broker.kill();
    stage.submit(11..=200).await;
    complains(&player, "Publisher").await;
    stage.server.iter().for_each(Server::kill);
    sleep(10 * 2 * DELAY).await;
    stage.server.iter().for_each(Server::start);
    broker.start();
    stage.expect_once(1..=200).await;
}

pub async fn an_alarm_stops_only_publishing(pair: Pair) {
    let broker = Server::rabbitmq();
    let mut stage = Stage::on(pair, &broker.url(), None).await;
    stage.role.retry = ONE_ATTEMPT;
    stage.publish(1..=50).await;
    let relay = start(stage.relay()).await;

    broker.ctl(["set_vm_memory_high_watermark", "0"]);
    until("the alarm is raised", async || broker.log().contains("alarm set")).await;
    stage.submit(51..=100).await;
    until("health names the alarm", async || relay.problems().iter().any(|(_, why)| why.contains("alarm"))).await;
    let _consumer = start(stage.consumer()).await;
    stage.dispatched(50).await;
    stage.submit(101..=150).await;
    sleep(2 * LEASE).await;
    assert!(stage.count(&Mailbox::Outbox, State::Pending).await >= Some(50));

    broker.ctl(["set_vm_memory_high_watermark", "0.6"]);
    stage.expect_once(1..=150).await;
    until("health is clear", async || relay.problems().is_empty()).await;
}

pub async fn cut_and_silent_connections_lose_nothing(pair: Pair) {
    let (mut stage, proxy) = Stage::with_proxy(pair).await;
    stage.role.retry = ONE_ATTEMPT;
    if pair.0 != Broker::Nats {
        stage.role.broker += "?heartbeat=2";
    }
    let player = start(stage.both()).await;
    let mut last = 0;
    for cut in 0..50 {
        stage.submit(last + 1..=last + 10).await;
        last += 10;
        // Some cuts fall before the publish, some before the confirm, and some before the ack.
        sleep(Duration::from_millis(cut % 10 * 4)).await;
        let before = proxy.accepted();
        proxy.cut();
        until("it has connected again", async || proxy.accepted() > before).await;
        confirmed(&stage, last as u64).await;
    }
    stage.expect_once(1..=last).await;
    until("health is clear", async || player.problems().is_empty()).await;

    proxy.swallow(true);
    stage.submit(last + 1..=last + 100).await;
    complains(&player, "Publisher").await;
    assert_eq!(stage.count(&Mailbox::Outbox, State::Confirmed).await, Some(last as u64));
    proxy.swallow(false);
    stage.expect_once(1..=last + 100).await;
    for number in last + 1..=last + 100 {
        assert!(stage.received(number).await.is_some(), "order {number} came under another id");
    }
}

pub async fn reconnecting_300_times_leaks_nothing(pair: Pair) {
    const QUEUES: usize = 12;
    let (stage, proxy) = Stage::with_proxy(pair).await;
    let player = start(Role { spare_queues: QUEUES - 1, lease: None, ..stage.both() }).await;
    // One to publish, one for each queue, and on RabbitMQ one for each queue's dead letters.
    let connections = 1 + QUEUES * if pair.0 == Broker::Nats { 1 } else { 2 };
    let mut last = 0;
    let mut reconnect = async |times: usize| {
        for _ in 0..times.div_ceil(connections) {
            let before = proxy.accepted();
            proxy.cut();
            until("all have connected again", async || {
                proxy.accepted() >= before + connections && proxy.open() == connections
            })
            .await;
            last += 1;
            stage.submit(last..=last).await;
            stage.expect_once(1..=last).await;
        }
        until("health is clear", async || player.problems().is_empty()).await;
    };
    until("all have connected", async || proxy.open() == connections).await;
    reconnect(50).await;
    let before = holdings(&player);
    reconnect(300).await;
    // The store's pool may have grown. A leak of one for each reconnection is far more than that.
    let is_level = async || holdings(&player).into_iter().zip(before).all(|(now, before)| now <= before + 12);
    until(&format!("tasks, threads, files and MiB fall from {:?} to about {before:?}", holdings(&player)), is_level)
        .await;
}

fn holdings(player: &Player) -> [usize; 4] {
    let Usage { threads, files, memory } = Usage::of(player.process.id()).unwrap();
    [
        player.latest(|event| if let Event::Tasks(tasks) = event { Some(*tasks) } else { None }).unwrap(),
        threads,
        files,
        memory,
    ]
}
