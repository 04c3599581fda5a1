//! `ackord.enqueue` must agree with `PostgresStore::enqueue`.

use crate::lab::*;
use ackord_core::message::{Headers, MAX_BODY, MAX_DELAY, MAX_HEADERS, headers_size};
use ackord_core::store::{Admin, MailboxStore};
use ackord_core::{Error, Message};
use serde_json::{Value as Json, json};
use std::time::Duration;

/// The id, or the server's message.
async fn enqueue(lab: &Lab, arguments: &str) -> Result<String, String> {
    let row = lab.db.query_typed_one(&format!("SELECT ackord.enqueue({arguments})"), &[]).await;
    row.map(|row| row.get(0)).map_err(|error| error.as_db_error().unwrap().message().into())
}

async fn stored(lab: &Lab, id: &str) -> Message {
    lab.store.get(OUTBOX, id).await.unwrap().unwrap().message
}

fn with_headers(id: &str, headers: &Json) -> (String, Message) {
    let mut message = message(id);
    message.headers = serde_json::from_value(headers.clone()).unwrap();
    (format!("'orders', 'body', id => '{id}', headers => '{headers}'"), message)
}

#[tokio::test]
async fn a_body_is_bytes_text_or_json_and_the_id_is_a_uuid_v7() {
    let lab = Lab::new().await;
    for (body, bytes, content_type) in [
        (r"'\x00ff'::bytea", &b"\0\xff"[..], None),
        (r"'caf\é'", r"caf\é".as_bytes(), None),
        ("''", b"", None),
        (r#"'{"a":1}'::jsonb"#, br#"{"a": 1}"#, Some("application/json")),
    ] {
        let id = enqueue(&lab, &format!("'orders', {body}")).await.unwrap();
        let record = lab.store.get(OUTBOX, &id).await.unwrap().unwrap();
        assert_eq!(
            (&record.message.body[..], record.message.properties.content_type.as_deref()),
            (bytes, content_type)
        );
        let uuid: uuid::Uuid = id.parse().unwrap();
        assert_eq!((uuid.get_version_num(), uuid.get_variant(), uuid.to_string()), (7, uuid::Variant::RFC4122, id));
        assert!(uuid.get_timestamp().unwrap().to_unix().0.abs_diff(record.created.as_second() as u64) < 60);
    }
}

#[tokio::test]
async fn every_argument_reads_back_and_either_side_may_repeat_the_other() {
    let lab = Lab::new().await;
    let arguments = |id: &str, trace: &str| {
        format!(
            r#"'', 'body', exchange => 'shop', key => 'k', id => '{id}', expect => '{{a, b}}', delay => '1.0001 s',
            headers => '{{"n": 1, "none": null, "raw": {{"$bytes": "AP8="}}, "traceparent": "{trace}"}}',
            content_type => 'c', content_encoding => 'e', correlation_id => 'o', reply_to => 'r', type => 't',
            priority => 9, ttl => '1 min', broadcast => true"#
        )
    };
    let base = Message::with_id("", "", "body").exchange("shop").key("k").expect("a").expect("b").broadcast();
    let base = base.delay(Duration::from_millis(1001)).ttl(Duration::from_secs(60)).priority(9).kind("t");
    let base = base.header("n", 1).header("none", ackord_core::message::Value::Null).header("raw", vec![0, 255]);
    let base =
        base.header("traceparent", "x").content_type("c").content_encoding("e").correlation_id("o").reply_to("r");

    enqueue(&lab, &arguments("sql", "x")).await.unwrap();
    assert_eq!(stored(&lab, "sql").await, base.clone().id("sql"));
    lab.store
        .submit(&[base.clone().id("sql"), base.id("rust"), message("bare"), message("nul").header("h", "\0")])
        .await
        .unwrap();
    assert_eq!(enqueue(&lab, &arguments("rust", "y")).await.unwrap(), "rust");
    let empty =
        r#"'orders', 'body', id => 'bare', headers => '{"tracestate": "z"}', expect => '{}', broadcast => false"#;
    assert_eq!(enqueue(&lab, empty).await.unwrap(), "bare");
    assert_eq!(lab.number("SELECT count(*) FROM ackord.work").await, 4);

    for (id, rest) in [
        ("bare", "'other', 'body'"),
        ("bare", "'orders', 'other'"),
        ("bare", "'orders', 'body', key => 'k'"),
        ("bare", "'orders', 'body', priority => 1"),
        ("nul", "'orders', 'body'"),
    ] {
        let refusal = enqueue(&lab, &format!("{rest}, id => '{id}'")).await.unwrap_err();
        assert_eq!(refusal, Error::Conflict { id: id.into() }.to_string());
    }
}

#[tokio::test]
async fn text_that_looks_like_json_stays_text() {
    let (lab, odd) = (Lab::new().await, "\"},\\\n\u{1}");
    for (id, more, priority) in [("plain", "", None), ("rich", ", priority => 1", Some(1))] {
        let arguments = format!("'orders', 'body', id => '{id}', exchange => '{odd}', content_type => '{odd}'{more}");
        enqueue(&lab, &arguments).await.unwrap();
        let mut expected = message(id).exchange(odd).content_type(odd);
        expected.properties.priority = priority;
        assert_eq!(stored(&lab, id).await, expected);
    }
}

#[tokio::test]
async fn both_sides_refuse_the_same_messages_in_the_same_words() {
    let lab = Lab::new().await;
    let (long, m) = ("é".repeat(128), message("m"));
    let nested = (0..33).fold(json!(1), |inner, _| json!([inner]));
    let body = "'orders', 'body'";
    let many = (0..65).fold(m.clone(), |message, _| message.expect("c"));
    for (arguments, message) in [
        (format!("'{long}', 'body'"), Message::new(&long, "")),
        ("'', 'body'".into(), Message::new("", "")),
        (format!("'orders', repeat('x', {})", MAX_BODY + 1), Message::new("orders", vec![0; MAX_BODY + 1])),
        (format!("{body}, id => '{long}'"), message(&long)),
        (format!("{body}, id => ''"), message("")),
        (format!("{body}, key => '{long}'"), m.clone().key(&long)),
        (format!("{body}, key => ''"), m.clone().key("")),
        (format!("{body}, exchange => '{long}'"), m.clone().exchange(&long)),
        (format!("{body}, exchange => ''"), m.clone().exchange("")),
        (format!("{body}, reply_to => '{long}'"), m.clone().reply_to(&long)),
        (format!("{body}, expect => ARRAY['a,b']"), m.clone().expect("a,b")),
        (format!("{body}, expect => ARRAY[NULL]"), m.clone().expect("")),
        (format!("{body}, expect => array_fill('c'::text, '{{65}}')"), many),
        (format!("{body}, delay => '3651 days'"), m.clone().delay(MAX_DELAY * 2)),
        (format!("{body}, ttl => '3651 days'"), m.clone().ttl(MAX_DELAY * 2)),
        with_headers("m", &json!({ &long: 1 })),
        with_headers("m", &json!({ "h": [{ &long: 1 }] })),
        with_headers("m", &json!({ "h": "x".repeat(200 * 1024) })),
        with_headers("m", &json!({ "h": nested })),
    ] {
        assert_eq!(enqueue(&lab, &arguments).await.unwrap_err(), message.validate().unwrap_err().to_string());
    }
}

#[tokio::test]
async fn both_sides_count_every_kind_of_header_alike() {
    let lab = Lab::new().await;
    let deepest = (0..32).fold(json!({"$timestamp": 1}), |inner, _| json!({ "$table": { "$t": inner } }));
    let values = json!([
        null, true, -1, 1.5, 1e308, u64::MAX, "é", [], {}, [[1], {"a": null}], deepest,
        {"$bytes": ""}, {"$bytes": "AA=="}, {"$bytes": "AAA="}, {"$bytes": "AB=="}, {"$bytes": "AA"}, {"$bytes": 1},
        {"$timestamp": u64::MAX}, {"$timestamp": -1}, {"$timestamp": 1.0}, {"$timestamp": "1"},
        {"$float": "NaN"}, {"$float": "-inf"}, {"$float": "1.e3"}, {"$float": "."}, {"$float": 1},
        {"$decimal": [2, 1999]}, {"$decimal": [256, 1]}, {"$decimal": [1, 2, 3]}, {"$decimal": 1},
        {"$table": {"$bytes": "AA=="}}, {"$table": []}, {"$bytes": "AA==", "more": 1},
    ]);
    for (n, value) in values.as_array().unwrap().iter().enumerate() {
        let size = headers_size(&serde_json::from_value::<Headers>(json!({"h": value, "pad": ""})).unwrap());
        let padded =
            |extra| with_headers(&n.to_string(), &json!({"h": value, "pad": "x".repeat(MAX_HEADERS - size + extra)}));
        let (arguments, message) = padded(1);
        assert_eq!(enqueue(&lab, &arguments).await, Err(message.validate().unwrap_err().to_string()), "{value}");
        let (arguments, message) = padded(0);
        enqueue(&lab, &arguments).await.unwrap();
        assert!(stored(&lab, &message.id).await.repeats(&message, true), "{value}");
    }
}

#[tokio::test]
async fn what_rust_could_not_read_is_refused() {
    let lab = Lab::new().await;
    for (arguments, reason) in [
        ("NULL, 'body'", "the topic is null"),
        ("'orders', NULL", "the body is null"),
        ("'orders', NULL::jsonb", "the body is null"),
        ("'orders', 'body', headers => '[1]'", "must be a JSON object"),
        (r#"'orders', 'body', headers => '{"h": [1e400]}'"#, "64-bit float"),
        ("'orders', 'body', expect => '{{a}, {b}}'", "flat array"),
        ("'orders', 'body', priority => 256", "0 to 255"),
        ("'orders', 'body', delay => '-1 s'", "negative"),
    ] {
        let refusal = enqueue(&lab, arguments).await.unwrap_err();
        assert!(refusal.contains(reason), "{arguments}: {refusal}");
    }
    assert!(lab.store.stats().await.unwrap().is_empty());
}
