use crate::mock::Mock;
use crate::service::{ADMIN, SECRET, SEND, Service, answer, deliver};
use ackord::{LocalBroker, State, testing::MemoryStore};
use axum::http::{Method, StatusCode};
use serde_json::json;

const MESSAGE: &str = r#"{"topic": "dispatch", "body": "a"}"#;
const DEAD: &str = "mailbox=inbox:dispatch&id=order-17";

/// A service with one dead message, which its endpoint would take at the next try.
async fn with_a_dead_message() -> Service {
    let mock = Mock::closed().open(|_, n| async move { if n == 0 { StatusCode::GONE } else { StatusCode::OK } });
    let service = Service::start(&deliver("dispatch", &mock.url)).await;
    service.send(json!({ "id": "order-17", "topic": "dispatch", "body": "two pizzas" })).await;
    service.reaches("dispatch", "order-17", State::Dead).await;
    service
}

#[tokio::test]
async fn only_the_send_token_sends() {
    let service = Service::start("").await;
    let post = || service.request(Method::POST, "/v1/messages").body(MESSAGE);
    for request in [
        post(),
        post().bearer_auth(""),
        post().bearer_auth(ADMIN),
        post().bearer_auth(&SEND[1..]),
        post().header("authorization", SEND),
        post().header("authorization", format!("Digest {SEND}")),
        post().header("cookie", format!("token={SEND}")),
        service.request(Method::POST, &format!("/v1/messages?access_token={SEND}")).body(MESSAGE),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 401);
        assert_eq!(response.headers()["www-authenticate"], "Bearer");
        assert!(!response.text().await.unwrap().contains(SECRET));
    }
    assert_eq!(service.enqueued().await, 0);
    assert_eq!(answer(post().header("authorization", format!("bearer {SEND}"))).await.0, 200);
}

#[tokio::test]
async fn only_the_admin_token_reads_and_replays() {
    let service = with_a_dead_message().await;
    for (method, path, shows) in [
        (Method::GET, "/metrics".into(), "inbox:dispatch"),
        (Method::GET, "/".into(), "dispatch"),
        (Method::GET, format!("/message?{DEAD}"), "two pizzas"),
    ] {
        let request = || service.request(method.clone(), &path);
        for refused in [request(), request().bearer_auth(SEND)] {
            let response = refused.send().await.unwrap();
            assert_eq!(response.status(), 401, "{path}");
            assert!(!response.text().await.unwrap().contains(shows), "{path}");
        }
        let page = request().bearer_auth(ADMIN).send().await.unwrap().text().await.unwrap();
        assert!(page.contains(shows) && !page.contains(SECRET), "{path}: {page}");
    }
    let act =
        |action: &str, token| answer(service.request(Method::POST, &format!("/{action}?{DEAD}")).bearer_auth(token));
    assert_eq!((act("replay", SEND).await.0, act("discard", SEND).await.0), (401, 401));
    service.reaches("dispatch", "order-17", State::Dead).await;
    assert_eq!(act("replay", ADMIN).await.0, 303);
    service.reaches("dispatch", "order-17", State::Confirmed).await;
}

#[tokio::test]
async fn another_site_cannot_act() {
    let service = with_a_dead_message().await;
    let login = service.request(Method::POST, "/login").header("sec-fetch-site", "same-origin");
    let login = login.header("content-type", "application/x-www-form-urlencoded").body(format!("token={ADMIN}"));
    let session = login.send().await.unwrap().headers()["set-cookie"].to_str().unwrap().to_owned();
    let from = |site: &str, method, path: &str| {
        let request = service.request(method, path).header("cookie", session.split(';').next().unwrap());
        request.header("sec-fetch-site", site).header("content-type", "text/plain").body(MESSAGE).send()
    };

    // Without leave from a preflight, a browser lets another site's script set no Authorization.
    for path in ["/v1/messages".into(), format!("/replay?{DEAD}"), format!("/discard?{DEAD}")] {
        for method in [Method::OPTIONS, Method::POST] {
            let response = from("cross-site", method, &path).await.unwrap();
            assert!(response.status().is_client_error(), "{path}");
            assert!(response.headers().keys().all(|name| !name.as_str().starts_with("access-control-")));
        }
    }
    assert_eq!(service.enqueued().await, 1);
    service.reaches("dispatch", "order-17", State::Dead).await;
    assert_eq!(from("same-origin", Method::POST, &format!("/replay?{DEAD}")).await.unwrap().status(), 303);
}

#[tokio::test]
async fn with_no_tokens_set_only_the_health_checks_answer() {
    let service = Service::with(|_| Some(" ".into()), MemoryStore::new(), LocalBroker::new(), "").await;
    for (method, path) in [(Method::POST, "/v1/messages"), (Method::GET, "/metrics"), (Method::GET, "/")] {
        let request = || service.request(method.clone(), path).body(MESSAGE);
        for request in [request(), request().bearer_auth(""), request().bearer_auth(" ")] {
            assert_eq!(answer(request).await.0, 401, "{path}");
        }
    }
    for path in ["/health/live", "/health/ready", "/health/accepting"] {
        assert_eq!(answer(service.request(Method::GET, path)).await, (200, json!({ "ok": true, "outages": [] })));
    }
}

#[tokio::test]
async fn a_wrong_path_is_not_blamed_on_the_token() {
    let service = Service::start("").await;
    let (status, answer) = answer(service.request(Method::POST, "/v1/message").bearer_auth(SEND)).await;
    assert!(status == 404 && answer["error"].as_str().unwrap().contains("/v1/messages"), "{status} {answer}");
}
