use crate::PATIENCE;
use crate::mock::Mock;
use crate::service::{Service, answer, deliver};
use ackord::{LocalBroker, State, testing::MemoryStore};
use ackord_testkit::{Proxy, amqp_url, eventually, postgres_url, unique};
use axum::http::{Method, StatusCode};
use serde_json::json;

/// Waits for these statuses of `live`, `ready` and `accepting`.
async fn checks_say(service: &Service, expected: [u16; 3]) {
    let ask = async |check| answer(service.request(Method::GET, &format!("/health/{check}"))).await.0;
    let all = async || [ask("live").await, ask("ready").await, ask("accepting").await] == expected;
    eventually(&format!("the checks say {expected:?}"), PATIENCE, all).await;
}

#[tokio::test]
async fn without_its_broker_it_is_not_ready_but_takes_messages() {
    let (proxy, mock, queue) = (Proxy::to(amqp_url()), Mock::always(StatusCode::OK), unique("health"));
    proxy.refuse(true);
    let broker = ackord::broker(&proxy.url()).unwrap();
    let service = Service::on(MemoryStore::named("health"), broker, &deliver(&queue, &mock.url)).await;
    checks_say(&service, [200, 503, 200]).await;
    let (_, said) = answer(service.request(Method::GET, "/health/ready")).await;
    assert_eq!(said, json!({ "ok": false, "outages": ["publisher", "intake"] }));
    assert!(service.metrics().await.contains("\nackord_ready 0\n"));
    service.send(json!({ "id": "m", "topic": queue, "body": "" })).await;

    proxy.refuse(false);
    service.reaches(&queue, "m", State::Confirmed).await;
    checks_say(&service, [200, 200, 200]).await;
}

#[tokio::test]
async fn without_its_store_it_is_alive_but_takes_nothing() {
    let proxy = Proxy::to(postgres_url().await);
    let service = Service::on(ackord::store(&proxy.url()).await.unwrap(), LocalBroker::new(), "").await;
    let message = json!({ "id": "m", "topic": "dispatch", "body": "" });
    checks_say(&service, [200, 200, 200]).await;

    proxy.refuse(true);
    proxy.cut();
    checks_say(&service, [200, 503, 503]).await;
    let refusal = service.post(&message).send().await.unwrap();
    assert_eq!(refusal.status(), 503);
    assert!(refusal.headers().contains_key("retry-after"));
    let metrics = service.metrics().await;
    assert!(metrics.contains("\nackord_store_up 0\n") && !metrics.contains("ackord_messages{"), "{metrics}");

    proxy.refuse(false);
    checks_say(&service, [200, 200, 200]).await;
    service.send(message).await;
}

#[tokio::test]
async fn an_endpoint_that_is_down_does_not_fail_readiness() {
    let mock = Mock::closed();
    let service = Service::start(&deliver("dispatch", &mock.url)).await;
    service.send(json!({ "id": "m", "topic": "dispatch", "body": "" })).await;
    service.reaches("dispatch", "m", State::Retried).await;
    let said = answer(service.request(Method::GET, "/health/ready")).await;
    assert_eq!(said, (200, json!({ "ok": true, "outages": ["attempts"] })));
}
