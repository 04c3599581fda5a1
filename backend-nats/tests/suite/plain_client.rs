use ackord_core::Message;
use ackord_core::broker::Broker;
use ackord_core::message::Value;
use async_nats::HeaderMap;
use async_nats::jetstream::stream::Config;

use crate::support::*;

#[tokio::test]
async fn plain_client_reads_what_ackord_sends() {
    let (name, (_, jetstream)) = (queue().name, plain_client().await);
    let stream = Config { name: name.clone(), subjects: vec![format!("{name}.>")], ..Config::default() };
    let stream = jetstream.create_stream(stream).await.unwrap();
    let message =
        Message::json(format!("{name}.placed"), &[1]).unwrap().id("17").header("tenant", "acme").header("n", 2);
    send(&broker(), std::slice::from_ref(&message)).await;

    let stored = stream.get_raw_message(1).await.unwrap();
    assert_eq!((stored.subject.as_str(), &stored.payload), (message.topic.as_str(), &message.body));
    let mut expected = HeaderMap::new();
    expected.insert("Message-Id", "17");
    expected.insert("Content-Type", "application/json");
    expected.insert("tenant", "acme");
    expected.insert("Ackord-Headers", r#"{"n":2}"#);
    assert_eq!(stored.headers, expected);
}

#[tokio::test]
async fn ackord_reads_what_a_plain_client_sends() {
    let (queue, (_, jetstream)) = (queue(), plain_client().await);
    let mut subscriber = broker().subscriber(&queue).await.unwrap();
    let mut headers = HeaderMap::new();
    for (name, value) in
        [("Message-Id", "17"), ("tag", "a"), ("tag", "b"), ("Ackord-Priority", "high"), ("Ackord-Headers", "{")]
    {
        headers.append(name, value);
    }
    jetstream.publish(queue.name.clone(), "bare".into()).await.unwrap().await.unwrap();
    jetstream.publish_with_headers(queue.name.clone(), headers, "".into()).await.unwrap().await.unwrap();

    let described = Message::with_id("17", &queue.name, "")
        .header("tag", vec![Value::from("a"), Value::from("b")])
        .header("Ackord-Priority", "high")
        .header("Ackord-Headers", "{");
    assert_eq!(take(&mut *subscriber, 2).await, [Message::with_id("", &queue.name, "bare"), described]);
}
