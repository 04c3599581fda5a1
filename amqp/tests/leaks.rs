//! In a binary of its own, because it counts the whole process's threads and files.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, missing_docs)]

use ackord_backend_amqprs::AmqprsBroker;
use ackord_backend_lapin::LapinBroker;
use ackord_core::Message;
use ackord_core::broker::{Broker, Outcome, Topology};
use ackord_testkit::{Proxy, amqp_url, eventually, unique};
use std::time::Duration;

/// Less than the heartbeats take to close a silent connection, which would hide a leak.
const LIMIT: Duration = Duration::from_secs(18);
/// The files that async-compat and tokio open once in a process, with room to spare.
const OPENED_ONCE: usize = 8;

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn no_client_has_a_task_or_thread() -> bool {
    let mut threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let is_a_clients = |name: String| name.starts_with("lapin") || name.starts_with("amqprs");
    tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0
        && !threads.any(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(is_a_clients))
}

async fn reconnect_300_times(new: impl Fn(&str) -> Box<dyn Broker>) {
    let proxy = Proxy::to(amqp_url());
    let (broker, queue) = (new(&proxy.url()), Topology::new(unique("amqp")));
    for round in 0..150 {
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
    let before = open_files();
    reconnect_300_times(|url| Box::new(LapinBroker::new(url).unwrap())).await;
    reconnect_300_times(|url| Box::new(AmqprsBroker::new(url).unwrap())).await;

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
