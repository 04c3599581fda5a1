use crate::PATIENCE;
use crate::mock::Mock;
use crate::service::{SECRET, SIGNING, Service, deliver, logged};
use ackord::{Mailbox, State, admin::Record};
use ackord_testkit::eventually;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use std::time::{Duration, SystemTime};

const QUEUE: &str = "dispatch";
const TWO_ATTEMPTS: &str = r#"retry = { attempts = 2, delay = "100ms" }"#;

/// A service that has been sent the message `m`.
async fn sending_one(url: &str, settings: &str) -> Service {
    let service = Service::start(&(deliver(QUEUE, url) + settings)).await;
    service.send(json!({ "id": "m", "topic": QUEUE, "body": "two pizzas" })).await;
    service
}

fn error(record: &Record) -> &str {
    record.progress.error.as_deref().unwrap()
}

#[tokio::test]
async fn the_endpoint_gets_the_bare_body_signed_and_named() {
    let mock = Mock::always(StatusCode::NO_CONTENT);
    let settings = "bind = [\"orders:order.*\"]\nheaders = [\"tenant\", \"tries\"]";
    let service = Service::start(&(deliver(QUEUE, &format!("{}/hook?v=2", mock.url)) + settings)).await;
    let message = json!({
        "id": "order-17", "exchange": "orders", "topic": "order.placed", "key": "17", "body_base64": "AP8K",
        "content_type": "application/cbor", "headers": { "tenant": "acme", "tries": 3, "private": "x" },
    });
    service.send(message).await;
    service.reaches(QUEUE, "order-17", State::Confirmed).await;

    let [seen] = &mock.seen()[..] else { panic!("not delivered exactly once") };
    assert_eq!((seen.method.as_str(), seen.uri.to_string()), ("POST", "/hook?v=2".into()));
    assert_eq!(seen.body[..], [0, 255, 10]);
    for (name, value) in [
        ("idempotency-key", "order-17"),
        ("webhook-id", "order-17"),
        ("content-type", "application/cbor"),
        ("ackord-topic", "order.placed"),
        ("ackord-key", "17"),
        ("ackord-attempt", "1"),
        ("ackord-header-tenant", "acme"),
        ("ackord-header-tries", "3"),
    ] {
        assert_eq!(seen.header(name), value);
    }
    assert!(!seen.headers.contains_key("ackord-header-private"));

    let timestamp: u64 = seen.header("webhook-timestamp").parse().unwrap();
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(timestamp) < 60);
    let key = BASE64_STANDARD.decode(SIGNING.strip_prefix("whsec_").unwrap()).unwrap();
    let signed = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(format!("order-17.{timestamp}."));
    let signature = BASE64_STANDARD.decode(seen.header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    signed.chain_update(&seen.body).verify_slice(&signature).unwrap();
}

#[tokio::test]
async fn a_messages_text_cannot_forge_a_header_or_a_log_line() {
    let mock = Mock::always(StatusCode::GONE);
    let service = Service::start(&(deliver(QUEUE, &mock.url) + "headers = [\"note\"]")).await;
    let text = "é.%\r\nForged: \u{1b}[2J";
    let headers = json!({ "note": text, "traceparent": text });
    let message =
        json!({ "id": text, "key": text, "content_type": text, "headers": headers, "topic": QUEUE, "body": "" });
    service.send(message).await;

    let seen = &mock.heard(1).await[0];
    for name in ["idempotency-key", "ackord-key", "ackord-header-note", "webhook-id"] {
        assert_eq!(percent_encoding::percent_decode_str(seen.header(name)).decode_utf8().unwrap(), text);
    }
    assert!(!seen.header("webhook-id").contains('.'));
    assert_eq!(seen.header("content-type"), "application/octet-stream");
    assert!(!seen.headers.contains_key("forged") && !seen.headers.contains_key("traceparent"));
    let is_death = |line: &String| line.contains("a message is dead");
    eventually("the death is logged", PATIENCE, async || logged("Forged").iter().any(is_death)).await;
    assert!(logged("Forged").iter().all(|line| !line.starts_with("Forged") && !line.contains(char::is_control)));
}

#[tokio::test]
async fn what_may_pass_is_retried_until_the_attempts_run_out() {
    for status in [408, 429, 500, 503, 307] {
        let status = StatusCode::from_u16(status).unwrap();
        let mock = Mock::closed().open(move |_, _| async move { (status, [("location", "/elsewhere")]) });
        let dead = sending_one(&mock.url, TWO_ATTEMPTS).await.reaches(QUEUE, "m", State::Dead).await;
        assert!(error(&dead).contains(status.as_str()), "{dead:?}");
        let seen = mock.seen();
        let tries =
            seen.iter().map(|seen| (seen.uri.path(), seen.header("idempotency-key"), seen.header("ackord-attempt")));
        assert_eq!(tries.collect::<Vec<_>>(), [("/", "m", "1"), ("/", "m", "2")], "{status}");
    }
}

#[tokio::test]
async fn another_4xx_is_permanent_and_only_its_header_is_recorded() {
    let mock = Mock::closed().open(|seen, _| async move {
        (
            StatusCode::UNPROCESSABLE_ENTITY,
            [("ackord-error", "no such street")],
            format!("{} {}", seen.uri, seen.text()),
        )
    });
    let service = sending_one(&format!("{}/{SECRET}", mock.url), "").await;
    let dead = service.reaches(QUEUE, "m", State::Dead).await;
    assert_eq!(error(&dead), "the endpoint answered 422 Unprocessable Entity: no such street");
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let mock = Mock::closed().open(|_, n| async move {
        (if n == 0 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK }, [("retry-after", "1")])
    });
    sending_one(&mock.url, TWO_ATTEMPTS).await.reaches(QUEUE, "m", State::Confirmed).await;
    let seen = mock.seen();
    assert!(seen[1].at - seen[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_time_out_costs_an_attempt() {
    let mock = Mock::closed().open(|_, _| std::future::pending::<()>());
    let service = sending_one(&format!("{}/{SECRET}", mock.url), &format!("{TWO_ATTEMPTS}\ntimeout = \"500ms\"")).await;
    let dead = service.reaches(QUEUE, "m", State::Dead).await;
    assert_eq!((dead.progress.attempts, error(&dead)), (2, "timed out: the endpoint did not answer within 500ms"));
}

#[tokio::test]
async fn a_refused_connection_is_an_outage_and_costs_no_attempt() {
    let mock = Mock::closed();
    let url = format!("{}/{SECRET}?key={SECRET}", mock.url.replace("//", &format!("//shop:{SECRET}@")));
    let service = sending_one(&url, "retry.attempts = 1").await;
    let waiting = async || service.reaches(QUEUE, "m", State::Retried).await;
    eventually("it is tried three times", PATIENCE, async || waiting().await.progress.detail.outages >= 3).await;
    let record = waiting().await;
    assert!(error(&record).contains("cannot connect") && !error(&record).contains(SECRET), "{record:?}");

    let mock = mock.open(|_, _| async {});
    service.reaches(QUEUE, "m", State::Confirmed).await;
    let seen = &mock.seen()[0];
    assert_eq!(seen.header("ackord-attempt"), "1");
    assert_eq!(seen.header("authorization"), format!("Basic {}", BASE64_STANDARD.encode(format!("shop:{SECRET}"))));
    assert_eq!(logged(SECRET), [""; 0]);
}

#[tokio::test]
async fn a_stop_lets_a_delivery_end() {
    let mock = Mock::closed().open(|_, _| tokio::time::sleep(Duration::from_millis(300)));
    let service = sending_one(&mock.url, "").await;
    let store = service.store.clone();
    mock.heard(1).await;
    service.stop().await;
    assert_eq!(store.get(&Mailbox::inbox(QUEUE), "m").await.unwrap().unwrap().progress.state, State::Confirmed);
}

#[tokio::test]
async fn a_delivery_that_outlasts_the_grace_is_handed_back_at_no_cost() {
    let mock = Mock::closed().open(|_, _| std::future::pending::<()>());
    let service = Service::start(&format!("grace = \"100ms\"\n{}", deliver(QUEUE, &mock.url))).await;
    service.send(json!({ "id": "m", "topic": QUEUE, "body": "" })).await;
    let store = service.store.clone();
    mock.heard(1).await;
    service.stop().await;
    let progress = store.get(&Mailbox::inbox(QUEUE), "m").await.unwrap().unwrap().progress;
    assert_eq!((progress.state, progress.attempts), (State::Retried, 0));
}
