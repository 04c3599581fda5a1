use crate::raw;
use crate::support::*;
use ackord_amqp::Connection;
use ackord_backend_amqprs::AmqprsBroker;
use ackord_backend_lapin::LapinBroker;
use ackord_core::Message;
use ackord_core::broker::Broker;
use ackord_core::message::{Headers, MAX_HEADER_DEPTH, Value};
use ackord_testkit::amqp_url;
use lapin::BasicProperties;
use lapin::types::AMQPValue;
use std::time::Duration;

on_both_clients!(
    either_client_receives_every_header_and_property_unchanged,
    a_plain_client_reads_the_id_and_the_bare_body,
    a_message_with_no_properties_has_an_empty_id,
    numbers_of_every_width_are_widened,
    an_undecodable_delivery_is_an_error_that_says_so,
);
on_both_clients_at_once!(a_header_nested_thousands_deep_does_not_crash_the_process);

fn every_type() -> Headers {
    let scalars = [
        Value::Null,
        true.into(),
        false.into(),
        i64::MIN.into(),
        i64::MAX.into(),
        0.1.into(),
        Value::Decimal { scale: 2, unscaled: u32::MAX },
        "".into(),
        "naïve\0 🦀".into(),
        Vec::<u8>::new().into(),
        vec![0u8, 255, 128].into(),
        Value::Timestamp(1_700_000_000),
        Value::Array(Vec::new()),
        Headers::new().into(),
    ];
    let mut headers: Headers = scalars.iter().enumerate().map(|(n, value)| (format!("é{n}"), value.clone())).collect();
    headers.insert("table".into(), headers.clone().into());
    headers.insert("array".into(), Value::Array(scalars.into()));
    headers.insert("n".repeat(255), (0..MAX_HEADER_DEPTH).fold(Value::Null, |inner, _| Value::Array(vec![inner])));
    headers
}

async fn either_client_receives_every_header_and_property_unchanged<C: Connection>() {
    let url = amqp_url();
    for receiver in [&LapinBroker::new(&url).unwrap() as &dyn Broker, &AmqprsBroker::new(&url).unwrap()] {
        let queue = classic_queue().await;
        let body: Vec<u8> = (0..=255).cycle().take(300_000).collect();
        let mut message = Message::new(&queue, body).content_type("a/b").content_encoding("gzip").correlation_id("c");
        message = message.reply_to("r").kind("k").priority(3).ttl(Duration::from_secs(600));
        message.properties.timestamp = Some(17);
        message.properties.app_id = Some("app".into());
        message.headers = every_type();
        send(&broker::<C>(&url), std::slice::from_ref(&message)).await;

        let received = take(&mut *receiver.subscriber(&existing(&queue)).await.unwrap(), 1).await;
        assert_eq!(received[0].message.headers, message.headers);
        assert!(received[0].message == message, "{:?}", received[0].message.properties);
    }
}

async fn a_plain_client_reads_the_id_and_the_bare_body<C: Connection>() {
    let plain = Plain::connect(&amqp_url()).await;
    let queue = plain.queue().await;
    send(&broker::<C>(&amqp_url()), &[Message::with_id("order-1", &queue, "hello").header("tenant", "acme")]).await;

    let got = plain.get(&queue).await;
    let expected = BasicProperties::default().with_message_id("order-1".into()).with_delivery_mode(2);
    assert_eq!(got.properties, expected.with_headers(table(&[("tenant", text("acme"))])));
    assert_eq!(got.data, b"hello");
}

async fn from_a_plain_client<C: Connection>(properties: BasicProperties) -> Message {
    let plain = Plain::connect(&amqp_url()).await;
    let queue = plain.queue().await;
    plain.0.basic_publish("".into(), queue.as_str().into(), Default::default(), b"hi", properties).await.unwrap();
    let mut subscriber = broker::<C>(&amqp_url()).subscriber(&existing(&queue)).await.unwrap();
    take(&mut *subscriber, 1).await.remove(0).message
}

async fn a_message_with_no_properties_has_an_empty_id<C: Connection>() {
    let message = from_a_plain_client::<C>(BasicProperties::default()).await;
    assert_eq!(message, Message::with_id("", &message.topic, "hi"));
}

async fn numbers_of_every_width_are_widened<C: Connection>() {
    let widths = [
        ("b", AMQPValue::ShortShortInt(i8::MIN), Value::Int(-128)),
        ("B", AMQPValue::ShortShortUInt(u8::MAX), Value::Int(255)),
        ("s", AMQPValue::ShortInt(i16::MIN), Value::Int(-32_768)),
        ("u", AMQPValue::ShortUInt(u16::MAX), Value::Int(65_535)),
        ("I", AMQPValue::LongInt(i32::MIN), i32::MIN.into()),
        ("i", AMQPValue::LongUInt(u32::MAX), u32::MAX.into()),
        ("l", AMQPValue::LongLongInt(-1), Value::Int(-1)),
        ("f", AMQPValue::Float(1.5), Value::Float(1.5)),
    ];
    let sent = table(&widths.clone().map(|(name, sent, _)| (name, sent)));
    let message = from_a_plain_client::<C>(BasicProperties::default().with_headers(sent)).await;
    assert_eq!(message.headers, widths.map(|(name, _, read)| (name.to_owned(), read)).into());
}

async fn an_undecodable_delivery_is_an_error_that_says_so<C: Connection>() {
    let queue = classic_queue().await;
    let mut subscriber = broker::<C>(&amqp_url()).subscriber(&existing(&queue)).await.unwrap();
    raw::publish_header(&queue, b"\xff", b"V").await;
    assert_outage(subscriber.next(ANY).await, "cannot decode");
    subscriber.close().await;

    // From now on it is already waiting, and may end the connection before the subscription is complete.
    for _ in 0..10 {
        let again = async { broker::<C>(&amqp_url()).subscriber(&existing(&queue)).await?.next(ANY).await };
        let error = again.await.unwrap_err();
        assert!(error.to_string().contains(&queue), "{error}");
        assert_outage::<()>(Err(error), "cannot decode");
    }
}

async fn a_header_nested_thousands_deep_does_not_crash_the_process<C: Connection>() {
    const DEPTH: u32 = 26_000;
    let queue = classic_queue().await;
    let mut subscriber = broker::<C>(&amqp_url()).subscriber(&existing(&queue)).await.unwrap();
    let arrays = (0..DEPTH).rev().flat_map(|inside| [&b"A"[..], &(inside * 5).to_be_bytes()].concat());
    raw::publish_header(&queue, b"deep", &arrays.collect::<Vec<_>>()).await;
    match subscriber.next(ANY).await {
        Ok(batch) => assert!(!batch[0].message.headers["deep"].is_storable()),
        refused => assert_outage(refused, "cannot decode"),
    }
}
