use crate::PATIENCE;
use crate::mock::{Mock, Seen};
use crate::service::{SECRET, Service, deliver, logged};
use ackord::admin::{Action, Filter, Operation};
use ackord::alerts::Webhook;
use ackord::core::Timestamp;
use ackord::{Ackord, Failure, Json, LocalBroker, Mailbox, Message, Queue, State, testing::MemoryStore};
use ackord_testkit::eventually;
use axum::http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

const QUEUE: &str = "dispatch";
const CONTENT: &str = "card-4111";

/// A configuration whose endpoint refuses messages with [`CONTENT`], and quotes them in its answer.
fn config(alerts: &str) -> String {
    let endpoint = Mock::closed().open(|seen, _| async move {
        (if seen.text() == CONTENT { StatusCode::BAD_REQUEST } else { StatusCode::OK }, seen.body)
    });
    format!("[alerts]\n{alerts}\n{}", deliver(QUEUE, &endpoint.url))
}

async fn kill(service: &Service, id: &str) {
    service.send(json!({ "id": id, "key": id, "topic": QUEUE, "body": CONTENT, "headers": { "card": CONTENT } })).await;
    service.reaches(QUEUE, id, State::Dead).await;
}

fn sink(name: &str) -> Mailbox {
    Mailbox::Alerts(name.into())
}

type Documents = Arc<Mutex<BTreeMap<String, Value>>>;

/// Elasticsearch's "Create a new document" API: 201 for a new id, and 409 for one that exists. The first write is
/// kept but answered with 504, as when a proxy gives up.
fn elasticsearch() -> (Mock, Documents) {
    let documents = Documents::default();
    let held = documents.clone();
    let create = move |seen: &Seen, n| {
        let id = seen.uri.path().strip_prefix("/es/ackord-dead/_create/").filter(|id| (1..=512).contains(&id.len()));
        let id = id.filter(|_| seen.method == Method::PUT && seen.uri.query().is_none());
        let Some(id) = id.filter(|_| seen.header("content-type") == "application/json") else {
            return (400, json!({ "error": { "type": "illegal_argument_exception" }, "status": 400 }));
        };
        match (held.lock().insert(id.into(), seen.json()), n) {
            (_, 0) => (504, Value::Null),
            (None, _) => (201, json!({ "_index": "ackord-dead", "_id": id, "result": "created" })),
            (Some(_), _) => (409, json!({ "error": { "type": "version_conflict_engine_exception" }, "status": 409 })),
        }
    };
    let mock = Mock::closed().open(move |seen, n| {
        let (status, body) = create(&seen, n);
        async move { (StatusCode::from_u16(status).unwrap(), axum::Json(body)) }
    });
    (mock, documents)
}

#[tokio::test]
async fn the_webhook_and_the_log_hear_of_each_death_without_its_content() {
    let hook = Mock::always(StatusCode::ACCEPTED);
    let service = Service::start(&config(&format!("webhook = \"{}/page\"", hook.url))).await;
    kill(&service, "order-hooked").await;

    let seen = &hook.heard(1).await[0];
    let (alert, id) = (seen.json(), seen.header("idempotency-key"));
    assert_eq!((&seen.method, seen.uri.path()), (&Method::POST, "/page"));
    let expected = json!({
        "alert_id": id, "mailbox": "inbox:dispatch", "id": "order-hooked", "topic": QUEUE, "key": "order-hooked",
        "attempts": 1, "cause": "failed", "error": "the endpoint answered 400 Bad Request", "at": alert["at"],
    });
    assert_eq!(alert, expected);
    let death = r#"ERROR ackord::dead: a message is dead mailbox="inbox:dispatch" id="order-hooked""#;
    eventually("the death is logged", PATIENCE, async || logged(death).iter().any(|line| line.contains(id))).await;
    assert_eq!(logged(CONTENT), [""; 0]);

    Operation::new(&*service.store, Mailbox::inbox(QUEUE), Action::Replay).on_ids(&["order-hooked"]).await.unwrap();
    assert_ne!(hook.heard(2).await[1].json()["alert_id"], id, "a second death is a second alert");
}

#[tokio::test]
async fn a_body_that_does_not_decode_is_not_quoted_in_its_alert() {
    let hook = Mock::always(StatusCode::OK);
    let ackord = Ackord::builder(MemoryStore::new(), LocalBroker::new())
        .consume(Queue::new(QUEUE), async |_: Json<Result<u8, u8>>| Ok::<_, Failure>(()))
        .alert("webhook", Webhook::new(&hook.url).unwrap());
    let ackord = ackord.start().await.unwrap();
    for body in [json!({ "Ok": format!("a, expected {CONTENT}") }), json!({ "Ok": 4111 }), json!({ CONTENT: 1 })] {
        ackord.send(Message::json(QUEUE, &body).unwrap()).await.unwrap();
    }
    for seen in hook.heard(3).await {
        let error = seen.json()["error"].to_string();
        assert!(error.contains("expected") && !error.contains("4111"), "{error}");
    }
}

#[tokio::test]
async fn elasticsearch_ends_with_one_document_for_each_death() {
    let (mock, documents) = elasticsearch();
    let table =
        format!("elasticsearch = {{ url = \"{}/es/?api_key=a+b/{SECRET}==\", index = \"ackord-dead\" }}", mock.url);
    let service = Service::start(&config(&table)).await;
    kill(&service, "order/17?").await;
    kill(&service, "order-18").await;
    service.counts(&sink("elasticsearch"), State::Confirmed, 2).await;

    let (seen, documents) = (mock.seen(), documents.lock());
    assert_eq!((seen.len(), documents.len()), (3, 2));
    assert!(seen.iter().all(|seen| seen.header("authorization") == format!("ApiKey a+b/{SECRET}==")));
    for (id, document) in documents.iter() {
        assert_eq!((&document["alert_id"], &document["@timestamp"]), (&json!(id), &document["at"]));
        // The memory store's clock starts in 2030.
        assert!(document["at"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second() >= 1_893_456_000);
        assert!(!document.to_string().contains(CONTENT));
    }
}

#[tokio::test]
async fn a_sink_that_refuses_keeps_its_alert_and_tells_no_secret() {
    let mock = Mock::closed().open(|seen, _| async move {
        let error =
            json!({ "type": "security_exception", "reason": format!("{SECRET} {}", seen.header("authorization")) });
        (StatusCode::UNAUTHORIZED, axum::Json(json!({ "error": error })))
    });
    let url = mock.url.replace("//", &format!("//elastic:{SECRET}@"));
    let service = Service::start(&config(&format!("elasticsearch = {{ url = \"{url}\", index = \"dead\" }}"))).await;
    kill(&service, "order-17").await;

    assert_eq!(mock.heard(3).await[0].header("authorization"), "Basic ZWxhc3RpYzpTM0NSRVQ=");
    let held = &service.store.list(&sink("elasticsearch"), &Filter::default()).await.unwrap()[0].progress;
    assert_eq!(held.state, State::Retried);
    assert_eq!(held.error.as_deref(), Some("Elasticsearch answered 401 Unauthorized: security_exception"));
    assert_eq!(logged(SECRET), [""; 0]);
}

#[tokio::test]
async fn sinks_that_are_down_delay_no_message_and_lose_no_alert_over_a_restart() {
    let (hook, hung) = (Mock::closed(), Mock::closed().open(|_, _| std::future::pending::<()>()));
    let alerts = format!("webhook = \"{}\"\nelasticsearch = {{ url = \"{}\", index = \"dead\" }}", hook.url, hung.url);
    let config = format!("grace = \"100ms\"\n{}", config(&alerts));
    let service = Service::start(&config).await;
    for n in 0..12 {
        kill(&service, &format!("order-{n:02}")).await;
    }
    service.send(json!({ "id": "good", "topic": QUEUE, "body": "" })).await;
    service.reaches(QUEUE, "good", State::Confirmed).await;
    service.counts(&sink("log"), State::Confirmed, 12).await;
    hung.heard(1).await;
    let store = service.store.clone();
    service.stop().await;

    let hook = hook.open(|_, _| async {});
    Service::on(store, LocalBroker::new(), &config).await.counts(&sink("webhook"), State::Confirmed, 12).await;
    let mut ids: Vec<_> = hook.seen().iter().map(|seen| seen.json()["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    assert_eq!(ids, (0..12).map(|n| format!("order-{n:02}")).collect::<Vec<_>>());
}
