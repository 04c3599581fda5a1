//! Messages that the server takes, and that async-nats cannot parse.

use ackord_backend_nats::NatsBroker;
use ackord_core::Message;
use ackord_core::broker::{Broker, Delivery, Topology};
use ackord_testkit::{Server, nats_url};
use async_nats::jetstream::stream::{Config, RetentionPolicy};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::*;

/// Publishes the body `kept` with exactly these headers, and waits until it is stored.
async fn publish_raw(url: &str, subject: &[u8], headers: &[u8]) {
    let login = b"CONNECT {\"user\":\"ackord\",\"pass\":\"ackord\",\"headers\":true,\"verbose\":false}\r\n";
    let sizes = format!(" _INBOX.raw {} {}\r\n", headers.len(), headers.len() + 4);
    let mut stream = TcpStream::connect(host(url)).await.unwrap();
    let bytes = [login, &b"SUB _INBOX.raw 1\r\nHPUB "[..], subject, sizes.as_bytes(), headers, b"kept\r\n"].concat();
    stream.write_all(&bytes).await.unwrap();
    let mut lines = BufReader::new(stream).lines();
    while !tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap().contains("\"seq\"") {}
}

/// Takes, acks and subscribes again as the engine does, up to the id `last`. A repeat is dropped, as by an inbox.
async fn consume(broker: &NatsBroker, queue: &Topology, last: &str) -> Vec<Delivery> {
    let mut seen = Vec::new();
    for _ in 0..30 {
        let mut subscriber = broker.subscriber(queue).await.unwrap();
        while let Ok(batch) = next(&mut *subscriber, 500).await {
            for delivery in batch {
                if !seen.contains(&delivery) {
                    seen.push(delivery);
                }
            }
            if subscriber.ack().await.is_err() {
                break;
            }
            if seen.last().is_some_and(|delivery| delivery.message.id == last) {
                return seen;
            }
        }
    }
    panic!("the queue is stuck after {seen:?}");
}

#[tokio::test]
async fn malformed_message_arrives_dead_in_its_place_under_any_retention() {
    let (broker, (_, jetstream)) = (broker(), plain_client().await);
    let malformed: [&[u8]; 5] = [
        b"NATS/1.0\r\nMessage-Id: bad\r\nname: \xff\r\n\r\n",
        b"NATS/1.0\r\nMessage-Id: bad\r\nno colon\r\n\r\n",
        b"NATS/1.0\r\nMessage-Id: bad\r\nna me: value\r\n\r\n",
        b"NATS/1.0 no status\r\nMessage-Id: bad\r\n\r\n",
        b"HTTP/1.1\r\nMessage-Id: bad\r\n\r\n",
    ];
    for retention in [RetentionPolicy::WorkQueue, RetentionPolicy::Limits, RetentionPolicy::Interest] {
        let queue = queue();
        let stream = Config { name: queue.name.clone(), retention, ..Config::default() };
        jetstream.create_stream(stream).await.unwrap();
        broker.subscriber(&queue).await.unwrap();
        let good = numbered(&queue.name, 0..6);
        send(&broker, &good[..3]).await;
        for headers in malformed {
            publish_raw(&nats_url(), queue.name.as_bytes(), headers).await;
        }
        send(&broker, &good[3..]).await;

        let mut expected: Vec<_> = good.into_iter().map(|message| Delivery { message, dead: None }).collect();
        let dead = malformed.map(|headers| Delivery {
            message: Message::with_id("bad", &queue.name, "kept").header("Ackord-Raw-Headers", headers.to_vec()),
            dead: Some("its NATS subject or headers are malformed".into()),
        });
        expected.splice(3..3, dead);
        assert_eq!(consume(&broker, &queue, "5").await, expected, "{retention:?}");
    }
}

#[tokio::test]
async fn only_what_the_client_cannot_parse_is_dead() {
    let (queue, (_, jetstream)) = (queue(), plain_client().await);
    let name = &queue.name;
    let stream = Config { name: name.clone(), subjects: vec![format!("{name}.*")], ..Config::default() };
    jetstream.create_stream(stream).await.unwrap();
    for (id, word, is_dead) in [("0", "\u{FFFD}".as_bytes(), false), ("1", b"\xff", true)] {
        let headers = format!("NATS/1.0\r\nMessage-Id: {id}\r\n\r\n");
        publish_raw(&nats_url(), &[name.as_bytes(), b".", word].concat(), headers.as_bytes()).await;
        let seen = consume(&broker(), &queue, id).await;
        assert!(matches!(&seen[..], [only] if only.dead.is_some() == is_dead), "{seen:?}");
    }
}

#[tokio::test]
async fn without_permission_to_set_it_aside_the_error_names_the_queue_and_the_cause() {
    let user = r#"{ user: ackord, password: ackord, permissions: { publish: { deny: "$JS.API.STREAM.MSG.GET.*" } } }"#;
    let server = Server::nats_with(&format!("authorization {{ users: [{user}] }}"));
    round_trip(&server.url()).await;
    let mut subscriber = NatsBroker::new(&server.url()).unwrap().subscriber(&Topology::new("orders")).await.unwrap();
    publish_raw(&server.url(), b"orders", b"NATS/1.0\r\nname: \xff\r\n\r\n").await;
    let error = next(&mut *subscriber, 1).await.unwrap_err().to_string();
    assert!(["\"orders\"", "malformed", "STREAM.MSG.GET"].iter().all(|words| error.contains(words)), "{error}");
}
