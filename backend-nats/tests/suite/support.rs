use std::time::Duration;

use ackord_backend_nats::NatsBroker;
use ackord_core::broker::{Binding, Broker, Delivery, Limit, Outcome, Publisher, Subscriber, Topology};
use ackord_core::{Error, Message};
use ackord_testkit::{nats_url, unique};
use async_nats::{ConnectOptions, jetstream};
use tokio::time::timeout;

pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn broker() -> NatsBroker {
    NatsBroker::new(&nats_url()).unwrap()
}

pub fn queue() -> Topology {
    Topology::new(unique("queue"))
}

pub fn bound(exchange: &str, pattern: &str) -> Topology {
    let mut queue = queue();
    queue.bindings.push(Binding { exchange: exchange.into(), pattern: pattern.into() });
    queue
}

pub async fn plain_client() -> (async_nats::Client, jetstream::Context) {
    let options = ConnectOptions::with_user_and_password("ackord".into(), "ackord".into());
    let client = options.connect(nats_url()).await.unwrap();
    (client.clone(), jetstream::new(client))
}

pub fn numbered(topic: &str, numbers: std::ops::Range<usize>) -> Vec<Message> {
    numbers.map(|number| Message::with_id(number.to_string(), topic, "body")).collect()
}

pub async fn publish(publisher: &dyn Publisher, messages: &[Message]) -> Vec<Outcome> {
    publisher.publish(&messages.iter().collect::<Vec<_>>()).await
}

pub async fn send(broker: &NatsBroker, messages: &[Message]) {
    let outcomes = publish(&*broker.publisher().await.unwrap(), messages).await;
    assert_eq!(outcomes, vec![Outcome::Confirmed; messages.len()]);
}

pub async fn next(subscriber: &mut dyn Subscriber, messages: usize) -> Result<Vec<Delivery>, Error> {
    timeout(PATIENCE, subscriber.next(Limit { messages, bytes: usize::MAX })).await.expect("a delivery or an error")
}

/// Takes exactly `count` messages, and acks none.
pub async fn take(subscriber: &mut dyn Subscriber, count: usize) -> Vec<Message> {
    let mut messages = Vec::new();
    while messages.len() < count {
        let batch = next(subscriber, count - messages.len()).await.unwrap();
        messages.extend(batch.into_iter().map(|delivery| delivery.message));
    }
    messages
}

pub async fn round_trip(url: &str) {
    let (broker, queue) = (NatsBroker::new(url).unwrap(), queue());
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let messages = numbered(&queue.name, 0..3);
    send(&broker, &messages).await;
    assert_eq!(take(&mut *subscriber, 3).await, messages);
}

/// The text of the `Config` error that the result must be.
#[track_caller]
pub fn refusal<T>(result: Result<T, Error>) -> String {
    match result.err() {
        Some(Error::Config { reason, .. }) => reason,
        other => panic!("not a refusal: {other:?}"),
    }
}

pub async fn connection_refusal(url: &str) -> String {
    refusal(NatsBroker::new(url).unwrap().publisher().await)
}

pub fn host(url: &str) -> &str {
    url.rsplit_once('@').unwrap().1
}
