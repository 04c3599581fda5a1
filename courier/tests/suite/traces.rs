use crate::mock::Mock;
use crate::service::{Service, answer, deliver, logged, record_logs};
use ackord::{Ackord, Failure, LocalBroker, Message, Queue, testing::MemoryStore};
use ackord_testkit::{amqp_url, unique};
use axum::http::StatusCode;
use serde_json::json;
use std::time::Duration;

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const OTHER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[tokio::test]
async fn a_posts_trace_reaches_the_endpoint_through_rabbitmq() {
    let (mock, queue) = (Mock::always(StatusCode::OK), unique("traced"));
    let broker = ackord::broker(&amqp_url()).unwrap();
    let service = Service::on(MemoryStore::named("traces"), broker, &deliver(&queue, &mock.url)).await;
    let batch = json!([
        { "id": "1", "key": "k", "topic": queue, "body": "" },
        { "id": "2", "key": "k", "topic": queue, "body": "", "headers": { "traceparent": OTHER } },
    ]);
    // The sender's retry is another span, and still the same messages.
    for parent in [PARENT, OTHER] {
        let request = service.post(&batch).header("traceparent", parent).header("tracestate", "shop=1");
        assert_eq!(answer(request).await.0, 200);
    }
    let seen = mock.heard(2).await;
    assert_eq!((seen[0].header("traceparent"), seen[0].header("tracestate")), (PARENT, "shop=1"));
    assert_eq!((seen[1].header("traceparent"), seen[1].headers.get("tracestate")), (OTHER, None));
}

#[tokio::test]
async fn a_handlers_span_has_the_traceparent_if_it_is_one() {
    record_logs();
    let handler = async |_: Message| -> Result<(), Failure> {
        tracing::info!("inside the handler");
        Ok(())
    };
    let builder = Ackord::builder(MemoryStore::new(), LocalBroker::new());
    let ackord = builder.consume(Queue::new("spanned"), handler).start().await.unwrap();
    for (id, parent) in [("first", PARENT), ("second", "00-not a trace\n-01")] {
        ackord.send(Message::with_id(id, "spanned", "").key("k").traceparent(parent)).await.unwrap();
    }
    ackord.idle(Duration::ZERO).await.unwrap();

    let span = |id| format!(r#"ackord.handle{{mailbox="inbox:spanned" id="{id}" topic="spanned" attempt=1"#);
    let lines = logged("inside the handler");
    assert!(lines[0].contains(&format!("{} traceparent=\"{PARENT}\"}}", span("first"))), "{lines:?}");
    assert!(lines[1].contains(&format!("{}}}", span("second"))), "{lines:?}");
}
