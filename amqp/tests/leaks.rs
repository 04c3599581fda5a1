//! In a binary of its own, because it counts the whole process's threads, files and memory.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, missing_docs)]

use ackord_backend_amqprs::AmqprsBroker;
use ackord_backend_lapin::LapinBroker;
use ackord_core::broker::{Broker, Limit, Outcome, Subscriber, Topology};
use ackord_core::{Bytes, Message};
use ackord_testkit::{Proxy, amqp_url, eventually, unique};
use futures::future::join_all;
use std::time::Duration;
use tokio::sync::Mutex;

/// Less than the heartbeats take to close a silent connection, which would hide a leak.
const LIMIT: Duration = Duration::from_secs(18);
/// The files that async-compat and tokio open once in a process, with room to spare.
const OPENED_ONCE: usize = 8;

/// Held by the test that is counting.
static PROCESS: Mutex<()> = Mutex::const_new(());

fn resident_mib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
    kib.parse::<usize>().unwrap() / 1024
}

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn no_client_has_a_task_or_thread() -> bool {
    let mut threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let is_a_clients = |name: String| name.starts_with("lapin") || name.starts_with("amqprs");
    tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0
        && !threads.any(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(is_a_clients))
}

async fn reconnect_100_times(new: fn(&str) -> Box<dyn Broker>) {
    let proxy = Proxy::to(amqp_url());
    let (broker, queue) = (new(&proxy.url()), Topology::new(unique("amqp")));
    for round in 0..50 {
        let (publisher, subscriber) = (broker.publisher().await.unwrap(), broker.subscriber(&queue).await.unwrap());
        assert_eq!(publisher.publish(&[&Message::new("nowhere", "").broadcast()]).await, [Outcome::Confirmed]);
        match round % 4 {
            0 => subscriber.close().await,
            1 => std::thread::spawn(|| drop((publisher, subscriber))).join().unwrap(),
            2 => proxy.cut(),
            _ => drop((publisher, subscriber)),
        }
    }
}

#[tokio::test]
async fn reconnecting_leaves_no_task_thread_or_socket_behind() {
    let _alone = PROCESS.lock().await;
    let before = open_files();
    let on_lapin = || reconnect_100_times(|url| Box::new(LapinBroker::new(url).unwrap()));
    let on_amqprs = || reconnect_100_times(|url| Box::new(AmqprsBroker::new(url).unwrap()));
    join_all((0..3).flat_map(|_| [on_lapin(), on_amqprs()])).await;

    // A broker that has gone silent answers neither a goodbye nor a login.
    let proxy = Proxy::to(amqp_url());
    let url = proxy.url();
    let brokers = [&LapinBroker::new(&url).unwrap() as &dyn Broker, &AmqprsBroker::new(&url).unwrap()];
    for broker in brokers {
        proxy.swallow(false);
        let _open =
            (broker.publisher().await.unwrap(), broker.subscriber(&Topology::new(unique("amqp"))).await.unwrap());
        assert!(!no_client_has_a_task_or_thread());
        proxy.swallow(true);
        assert!(tokio::time::timeout(Duration::from_millis(100), broker.publisher()).await.is_err());
    }
    eventually("no task or thread is left", LIMIT, async || no_client_has_a_task_or_thread()).await;
    drop(proxy);
    eventually("no socket is left", LIMIT, async || open_files() <= before + OPENED_ONCE).await;
}

async fn take_and_ack(subscriber: &mut dyn Subscriber, ids: std::ops::Range<usize>) {
    for id in ids {
        let batch = tokio::time::timeout(LIMIT, subscriber.next(Limit { messages: 1, bytes: 1 })).await;
        assert_eq!(batch.unwrap().unwrap()[0].message.id, id.to_string());
        subscriber.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_queue_of_large_bodies_is_read_only_as_fast_as_it_is_taken() {
    const MIB: usize = 144;
    let _alone = PROCESS.lock().await;
    let url = format!("{}?heartbeat=2", amqp_url());
    let brokers = [&LapinBroker::new(&url).unwrap() as &dyn Broker, &AmqprsBroker::new(&url).unwrap()];
    let plain = lapin::Connection::connect(&amqp_url(), Default::default()).await.unwrap();
    let (plain, publisher) = (plain.create_channel().await.unwrap(), brokers[0].publisher().await.unwrap());
    let body = Bytes::from(vec![7; 1 << 20]);

    let before = resident_mib();
    join_all(brokers.map(async |broker| {
        let queue = Topology::new(unique("amqp"));
        let durable = lapin::options::QueueDeclareOptions { durable: true, ..Default::default() };
        plain.queue_declare(queue.name.as_str().into(), durable, Default::default()).await.unwrap();
        let mut subscriber = broker.subscriber(&queue).await.unwrap();
        for id in 0..MIB {
            let message = Message::with_id(id.to_string(), &queue.name, body.clone());
            assert_eq!(publisher.publish(&[&message]).await, [Outcome::Confirmed]);
        }
        // Longer than either side lets the other be silent.
        tokio::time::sleep(Duration::from_secs(6)).await;
        let grown = resident_mib().saturating_sub(before);
        assert!(grown < MIB - 16, "two subscribers took {grown} MiB");

        // Past what had been read, and then a close with the backlog full again.
        take_and_ack(&mut *subscriber, 0..64).await;
        subscriber.close().await;
        take_and_ack(&mut *broker.subscriber(&queue).await.unwrap(), 64..MIB).await;
        plain.queue_delete(queue.name.as_str().into(), Default::default()).await.unwrap();
    }))
    .await;
}
