use ackord_backend_nats::NatsBroker;
use ackord_core::Message;
use ackord_core::broker::{Binding, Broker, Link, Outcome, Overflow, Topology};
use ackord_core::message::Value;
use ackord_testkit::{Server, unique};

use crate::support::*;

const AWKWARD: [&str; 14] = [
    "a b",
    " padded\u{2003}",
    "x\r\n\r\nPUB other 0\r\n\r\n",
    "*",
    ">",
    "..",
    "$JS.API.INFO",
    "%d~41/\\",
    "\"quoted\"",
    "é: 日本",
    "Nats-Msg-Id",
    "see Nats-Expected-Stream: other",
    "Message-Id",
    "Ackord-Headers",
];

#[tokio::test]
async fn any_text_survives_in_every_field() {
    let broker = broker();
    for text in AWKWARD {
        let (exchange, mut queue) = (format!("{text}{}", unique("x")), Topology::new(format!("{text}{}", unique("q"))));
        queue.bindings.push(Binding { exchange: exchange.clone(), pattern: text.into() });
        let mut subscriber = broker.subscriber(&queue).await.unwrap();
        let message = |topic: &str| {
            let message = Message::with_id(text, topic, text).header(text, "same").header("value", text);
            message.header("", "").header("list", vec![Value::from(text)]).correlation_id(text).reply_to(text).kind("")
        };
        let messages = [message(&queue.name), message(text).exchange(&exchange)];
        send(&broker, &messages[..1]).await;
        send(&broker, &messages[1..]).await;
        assert_eq!(take(&mut *subscriber, 2).await, messages);
    }
}

#[tokio::test]
async fn queue_has_one_order_across_exchanges_and_one_copy_of_each() {
    let (broker, first, second) = (broker(), unique("first"), unique("second"));
    let mut queue = bound(&first, "#");
    queue.bindings.extend([first.clone(), second.clone()].map(|exchange| Binding { exchange, pattern: "*".into() }));
    let mut subscriber = broker.subscriber(&queue).await.unwrap();
    let mut messages = numbered(&queue.name, 0..90);
    for (message, exchange) in messages.iter_mut().zip([Some(first), Some(second), None].into_iter().cycle()) {
        message.exchange = exchange;
    }
    send(&broker, &messages).await;
    assert_eq!(take(&mut *subscriber, 90).await, messages);
}

#[tokio::test]
async fn plain_subscriber_is_not_a_queue() {
    let (subject, (client, _)) = (unique("subject"), plain_client().await);
    let _listening = client.subscribe(subject.clone()).await.unwrap();
    client.flush().await.unwrap();
    let outcomes = publish(&*broker().publisher().await.unwrap(), &numbered(&subject, 0..1)).await;
    assert_eq!(outcomes, [Outcome::Refused(format!("no stream takes the subject {subject}"))]);
}

#[tokio::test]
async fn deleted_queue_confirms_nothing_and_does_not_hold_up_its_exchange() {
    let (broker, exchange) = (broker(), unique("exchange"));
    let queues = [bound(&exchange, "#"), bound(&exchange, "#")];
    for queue in &queues {
        broker.subscriber(queue).await.unwrap();
    }
    let (publisher, message) = (broker.publisher().await.unwrap(), [Message::new("topic", "").exchange(&exchange)]);
    assert_eq!(publish(&*publisher, &message).await, [Outcome::Confirmed]);

    let (_, jetstream) = plain_client().await;
    jetstream.delete_stream(&queues[0].name).await.unwrap();
    assert!(matches!(publish(&*publisher, &message).await[..], [Outcome::Unknown(_)]));
    assert_eq!(publish(&*publisher, &message).await, [Outcome::Confirmed]);
    jetstream.delete_stream(&queues[1].name).await.unwrap();
    assert!(matches!(publish(&*publisher, &message).await[..], [Outcome::Unknown(_)]));
    assert!(matches!(publish(&*publisher, &message).await[..], [Outcome::Refused(_)]));
}

#[tokio::test]
async fn oversize_message_is_refused_alone() {
    let (broker, queue) = (broker(), queue());
    broker.subscriber(&queue).await.unwrap();
    let mut messages = numbered(&queue.name, 0..4);
    messages[1].body = vec![0; 1 << 20].into();
    messages[2].headers.insert("binary".into(), vec![0_u8; 60_000].into());
    let publisher = broker.publisher().await.unwrap();
    let outcomes = publish(&*publisher, &messages).await;
    let [Outcome::Confirmed, Outcome::Refused(body), Outcome::Refused(headers), Outcome::Confirmed] = &outcomes[..]
    else {
        panic!("{outcomes:?}")
    };
    assert!(body.contains("max_payload") && headers.contains("header size"), "{outcomes:?}");
    assert_eq!(publisher.link(), Link::Open);
}

#[tokio::test]
async fn full_queue_is_an_outage_and_dropping_the_oldest_is_refused() {
    let (broker, mut queue) = (broker(), queue());
    queue.max_length = Some((2, Overflow::DropOldest));
    assert!(refusal(broker.subscriber(&queue).await).contains("overflow"));
    queue.max_length = Some((2, Overflow::Reject));
    broker.subscriber(&queue).await.unwrap();
    let outcomes = publish(&*broker.publisher().await.unwrap(), &numbered(&queue.name, 0..3)).await;
    assert!(matches!(outcomes[..], [Outcome::Confirmed, Outcome::Confirmed, Outcome::Unknown(_)]), "{outcomes:?}");
}

#[tokio::test]
async fn denied_subject_is_refused_alone() {
    let denied = r#"["secret", "$JS.API.STREAM.CREATE.forbidden"]"#;
    let user = format!("{{ user: ackord, password: ackord, permissions: {{ publish: {{ deny: {denied} }} }} }}");
    let server = Server::nats_with(&format!("authorization {{ users: [{user}] }}"));
    let broker = NatsBroker::new(&server.url()).unwrap();
    assert!(refusal(broker.subscriber(&Topology::new("forbidden")).await).contains("permission"));
    for name in ["open", "secret"] {
        broker.subscriber(&Topology::new(name)).await.unwrap();
    }
    let messages = ["open", "secret", "open"].map(|topic| Message::new(topic, ""));
    let outcomes = publish(&*broker.publisher().await.unwrap(), &messages).await;
    assert!(matches!(outcomes[..], [Outcome::Confirmed, Outcome::Refused(_), Outcome::Confirmed]), "{outcomes:?}");
}
