use crate::service::{SEND, Service, answer};
use ackord::admin::Filter;
use ackord::core::message::MAX_BODY;
use ackord::{LocalBroker, Mailbox, sqlite::SqliteStore};
use futures::future::join_all;
use serde_json::{Value, json};
use std::{pin::pin, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, time::timeout};

const NO_RELAY: &str = "relay.enabled = false";

fn line(body: &str) -> Value {
    json!({ "topic": "dispatch", "body": body })
}

fn reason(answer: &Value) -> &str {
    answer["error"].as_str().unwrap()
}

#[tokio::test]
async fn one_message_is_stored_whole() {
    let service = Service::start(NO_RELAY).await;
    let sent = json!({
        "topic": "order.placed", "exchange": "orders", "key": "17", "body_base64": "AP8=",
        "headers": { "tenant": "acme" }, "expect": ["dispatch"],
    });
    let (status, answer) = answer(service.post(sent)).await;
    assert_eq!((status, &answer["ids"]), (200, &json!([answer["id"]])));

    let id = answer["id"].as_str().unwrap();
    let expected = ackord::Message::with_id(id, "order.placed", vec![0, 255]).exchange("orders").key("17");
    assert_eq!(service.outbox(id).await.unwrap().message, expected.header("tenant", "acme").expect("dispatch"));
}

#[tokio::test]
async fn a_batch_is_an_array_or_lines_and_keeps_its_order() {
    let (a, b) = (line("a"), line("b"));
    for body in [format!(" [{a}, {b}]\n"), format!("{a}\n{b}"), format!("\u{feff}{a}\r\n\r\n{b:#}\r\n")] {
        let service = Service::start(NO_RELAY).await;
        let (status, answer) = answer(service.post(&body)).await;
        let stored = service.store.list(&Mailbox::Outbox, &Filter::default()).await.unwrap();
        let ids: Vec<_> = stored.iter().map(|summary| &summary.id).collect();
        assert_eq!((status, answer), (200, json!({ "ids": ids })), "{body}");
        assert_eq!(service.outbox(ids[1]).await.unwrap().message.body, "b");
    }
}

#[tokio::test]
async fn the_answer_waits_for_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("shop.db")).await.unwrap();
    let other = SqliteStore::open(folder.path().join("shop.db")).await.unwrap();
    let service = Service::on(store, LocalBroker::new(), NO_RELAY).await;
    let lock = other.connection().unwrap();

    // A small request shares a commit, and a large one has its own.
    for (id, body) in [("small", "x".into()), ("large", "x".repeat(100_000))] {
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut posted = pin!(answer(service.post(line(&body)).header("idempotency-key", id)));
        assert!(timeout(Duration::from_millis(300), &mut posted).await.is_err(), "answered before the commit");
        lock.execute_batch("ROLLBACK").unwrap();
        assert_eq!(posted.await.0, 200);
        assert!(ackord::Admin::get(&other, &Mailbox::Outbox, id).await.unwrap().is_some());
    }
}

#[tokio::test]
async fn the_idempotency_key_is_the_id() {
    let service = Service::start(NO_RELAY).await;
    let post = |body: Value| answer(service.post(body).header("Idempotency-Key", "order-17"));
    for _ in 0..2 {
        assert_eq!(post(line("a")).await, (200, json!({ "id": "order-17", "ids": ["order-17"] })));
    }
    assert_eq!(post(line("b")).await.0, 409);
    assert_eq!(post(json!([line("b"), line("c")])).await.0, 409);
    assert_eq!(post(json!({ "id": "other", "topic": "dispatch", "body": "a" })).await.0, 400);
    assert_eq!(service.enqueued().await, 1);
    assert_eq!(service.outbox("order-17").await.unwrap().message.body, "a");
}

#[tokio::test]
async fn a_batch_under_one_key_is_stored_once() {
    let service = Service::start(NO_RELAY).await;
    let batch = json!([line("a"), line("a"), { "id": "own", "topic": "dispatch", "body": "c" }]);
    let post = || answer(service.post(&batch).header("idempotency-key", "k".repeat(255)));
    let (first, second) = (post().await, post().await);
    assert_eq!((first.0, &first.1["ids"][2]), (200, &json!("own")));
    assert_eq!(first, second);
    assert_eq!(service.enqueued().await, 3);
}

#[tokio::test]
async fn a_conflict_fails_alone_among_requests_that_share_a_commit() {
    let service = Service::start(NO_RELAY).await;
    let post = |id: String, body| answer(service.post(line(body)).header("idempotency-key", id));
    assert_eq!(post("id-20".into(), "first").await.0, 200);
    let answers = join_all((0..40).map(|n| post(format!("id-{n}"), "second"))).await;
    for (n, (status, _)) in answers.into_iter().enumerate() {
        assert_eq!(status, if n == 20 { 409 } else { 200 }, "request {n}");
    }
    assert_eq!(service.enqueued().await, 40);
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_stores_nothing() {
    let service = Service::start(NO_RELAY).await;
    let good = line("a");
    for (body, cause) in [
        (String::new(), "empty"),
        ("topic=dispatch&body=a".into(), "line 1"),
        (format!("{good}\n{{\"topic\": "), "line 2"),
        (format!("[{good}] {good}"), "trailing"),
        (format!("[{good}, {{\"topic\": \"t\"}}]"), "message 2: give exactly one"),
        ("hello".into(), r#"a message is a JSON object such as {"topic""#),
        (json!({ "topic": "t", "body": { "a": 1 } }).to_string(), "a JSON body goes as text"),
        (format!(r#"[{good}, {{"topic": "t", "body": {{}}}}]"#), r#"message 2: the field "body""#),
        (format!(r#"{good} {{"topic": "t", "body": "", "key": 17}}"#), r#"message 2: the field "key""#),
        (json!({ "body": "a" }).to_string(), "topic"),
        (json!({ "topic": "t", "body": "a", "kye": "17" }).to_string(), "kye"),
        (json!({ "topic": "t", "body_base64": "*" }).to_string(), "body_base64"),
        (json!({ "topic": "t".repeat(256), "body": "a" }).to_string(), "limit of 255"),
        (format!(r#"{{"topic": "t", "body": "", "headers": {{"h": {}"#, "[".repeat(50_000)), "recursion"),
    ] {
        let (status, answer) = answer(service.post(body)).await;
        assert!(status == 400 && reason(&answer).contains(cause), "{cause}: {status} {answer}");
    }
    for request in [
        service.post("").body(vec![0x1f, 0x8b, 8]),
        service.post(&good).header("idempotency-key", ""),
        service.post(&good).header("idempotency-key", "k".repeat(256)),
        service.post(&good).header("idempotency-key", "a").header("idempotency-key", "b"),
    ] {
        assert_eq!(answer(request).await.0, 400);
    }
    assert_eq!(service.enqueued().await, 0);
}

#[tokio::test]
async fn a_body_and_a_batch_may_reach_their_limits_and_no_more() {
    let service = Service::start(NO_RELAY).await;
    let sized = |size| format!(r#"{{"topic": "t", "body": "{}"}}"#, "x".repeat(size));
    let (status, refusal) = answer(service.post(sized(MAX_BODY + 1))).await;
    assert!(status == 400 && reason(&refusal).contains("over the limit"), "{refusal}");
    for too_many in [sized(0).repeat(10_001), format!("[{}]", vec![sized(0); 10_001].join(","))] {
        assert_eq!(answer(service.post(too_many)).await.0, 413);
    }
    assert_eq!(service.enqueued().await, 0);

    assert_eq!(answer(service.post(sized(MAX_BODY))).await.0, 200);
    assert_eq!(answer(service.post(sized(0).repeat(10_000))).await.0, 200);
    assert_eq!(service.enqueued().await, 10_001);
}

#[tokio::test]
async fn an_oversized_request_is_refused_whether_or_not_it_says_its_size() {
    let service = Service::start(NO_RELAY).await;
    let size = (32 << 20) + 1;
    for rest in [
        format!("Content-Length: {size}\r\n\r\n"),
        format!("Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{}", " ".repeat(size)),
    ] {
        let mut stream = TcpStream::connect(service.url.trim_start_matches("http://")).await.unwrap();
        let request =
            format!("POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {SEND}\r\n{rest}");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}
