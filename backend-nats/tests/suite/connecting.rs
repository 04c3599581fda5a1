use ackord_backend_nats::NatsBroker;
use ackord_core::broker::{Broker, Link, Outcome};
use ackord_testkit::{Proxy, Server, eventually, nats_url};

use crate::support::*;

#[tokio::test]
async fn wrong_password_is_a_refusal_that_does_not_show_it() {
    let reason = connection_refusal(&format!("nats://ackord:hunter2@{}", host(&nats_url()))).await;
    assert!(reason.contains("password") && !reason.contains("hunter2"), "{reason}");
}

#[tokio::test]
async fn token_logs_in() {
    let server = Server::nats_with(r#"authorization { token: "t@ken" }"#);
    round_trip(&format!("nats://t%40ken@{}", host(&server.url()))).await;
    connection_refusal(&format!("nats://other@{}", host(&server.url()))).await;
}

#[tokio::test]
async fn server_without_jetstream_is_a_refusal() {
    let server = Server::nats_with("jetstream: false");
    assert!(connection_refusal(&server.url()).await.contains("JetStream"));
}

#[tokio::test]
async fn next_host_is_tried_and_none_is_an_outage() {
    let (first, second) = (Proxy::to(nats_url()), Proxy::to(nats_url()));
    let url = format!("{},{}", first.url(), host(&second.url()));
    round_trip(&url).await;
    assert_eq!(second.accepted(), 0);
    first.refuse(true);
    round_trip(&url).await;
    second.refuse(true);
    assert!(NatsBroker::new(&url).unwrap().publisher().await.err().unwrap().is_outage());
}

#[tokio::test]
async fn lost_connection_stays_lost() {
    let (proxy, queue) = (Proxy::to(nats_url()), queue());
    let broker = NatsBroker::new(&proxy.url()).unwrap();
    let (publisher, mut subscriber) = (broker.publisher().await.unwrap(), broker.subscriber(&queue).await.unwrap());
    proxy.cut();
    assert!(next(&mut *subscriber, 1).await.unwrap_err().is_outage());
    let given_up = async || proxy.accepted() == 4 && proxy.open() == 0;
    eventually("each client's one further attempt ends", PATIENCE, given_up).await;
    assert!(matches!(publisher.link(), Link::Closed(_)));
    assert!(matches!(publish(&*publisher, &numbered(&queue.name, 0..1)).await[..], [Outcome::Unknown(_)]));
}

#[tokio::test]
async fn dropping_closes_the_connection() {
    let proxy = Proxy::to(nats_url());
    round_trip(&proxy.url()).await;
    eventually("both connections close", PATIENCE, async || proxy.open() == 0).await;
    assert_eq!(proxy.accepted(), 2);
}

#[tokio::test]
async fn silent_server_misses_a_deadline() {
    let (proxy, queue) = (Proxy::to(nats_url()), queue());
    let broker = NatsBroker::new(&proxy.url()).unwrap();
    let (publisher, mut subscriber) = (broker.publisher().await.unwrap(), broker.subscriber(&queue).await.unwrap());
    proxy.swallow(true);
    let messages = numbered(&queue.name, 0..2);
    let (outcomes, deliveries, connected) =
        tokio::join!(publish(&*publisher, &messages), next(&mut *subscriber, 1), broker.publisher());
    assert!(matches!(outcomes[..], [Outcome::Unknown(_), Outcome::Unknown(_)]));
    assert!(matches!(publisher.link(), Link::Closed(_)));
    assert!(deliveries.unwrap_err().is_outage() && connected.err().unwrap().is_outage());
}

#[tokio::test]
async fn killed_server_keeps_messages_bindings_and_order() {
    let (server, queue) = (Server::nats(), bound("orders", "#"));
    let broker = NatsBroker::new(&server.url()).unwrap();
    let messages: Vec<_> = numbered("placed", 0..30).into_iter().map(|message| message.exchange("orders")).collect();
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    send(&broker, &messages[..20]).await;
    take(&mut *subscriber, 10).await;
    server.kill();
    server.start();
    send(&broker, &messages[20..]).await;
    assert_eq!(take(&mut *broker.subscriber(&queue).await.unwrap(), 30).await, messages);
}
