//! The forms in which stores keep messages.

use crate::{secs, seeded};
use ackord_core::message::{Headers, MAX_HEADER_DEPTH, Parts, Value};
use ackord_core::receipt::{ReceiptRequest, Route};
use ackord_core::{Detail, Message};
use proptest::option::of;
use proptest::prelude::*;
use std::time::Duration;

fn text() -> impl Strategy<Value = String> {
    prop_oneof!["(?s).{0,12}", "\\$(bytes|table|float|decimal|timestamp)", "NaN|AAAA|\\x00"]
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        prop::num::f64::ANY.prop_filter("NaN equals nothing", |float| !float.is_nan()).prop_map(Value::Float),
        any::<(u8, u32)>().prop_map(|(scale, unscaled)| Value::Decimal { scale, unscaled }),
        text().prop_map(Value::Text),
        prop::collection::vec(any::<u8>(), 0..9).prop_map(Value::Bytes),
        any::<u64>().prop_map(Value::Timestamp),
    ];
    scalar.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
            prop::collection::btree_map(text(), inner, 0..3).prop_map(Value::Table),
        ]
    })
}

prop_compose! {
    fn message()(
        (key, exchange, reply) in (of(text()), of(text()), of(text())),
        properties in prop::array::uniform6(of(text())),
        headers in prop::collection::btree_map(text(), value(), 0..4),
        (priority, ttl_ms, timestamp, delay_ms) in any::<(Option<u8>, Option<u64>, Option<u64>, Option<u64>)>(),
        expect in prop::collection::vec(text(), 0..3),
        broadcast: bool,
    ) -> Message {
        let mut message = Message::with_id("id", "topic", "body");
        let p = &mut message.properties;
        [p.content_type, p.content_encoding, p.correlation_id, p.reply_to, p.kind, p.app_id] = properties;
        (message.key, message.exchange) = (key, exchange);
        (p.priority, p.ttl_ms, p.timestamp) = (priority, ttl_ms, timestamp);
        (message.headers, message.expect, message.broadcast) = (headers, expect, broadcast);
        message.delay = delay_ms.map(Duration::from_millis);
        let route = |topic| Route { exchange: message.exchange.clone(), topic };
        let request = |route| ReceiptRequest { route, id: "id".into(), send: "1".into() };
        message.receipt_request = reply.map(route).map(request);
        message
    }
}

fn read(message: &Message, envelope: Option<&str>) -> (Message, Option<String>) {
    let Message { id, topic, key, body, .. } = message.clone();
    Message::from_parts(Parts { id, topic, key, envelope, body })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_message_survives_storage(message in message()) {
        let envelope = message.envelope();
        prop_assert!(!envelope.as_deref().unwrap_or_default().contains('\0'));
        let (stored, damage) = read(&message, envelope.as_deref());
        prop_assert!(message.repeats(&stored, true));
        prop_assert_eq!((stored, damage), (message, None));
    }

    #[test]
    fn any_header_value_survives_json(value in value()) {
        prop_assert_eq!(serde_json::from_str::<Value>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
    }

    #[test]
    fn a_truncated_envelope_is_reported_with_the_rest_of_its_message(message in message(), cut: prop::sample::Index) {
        let envelope = message.clone().exchange("orders").envelope().unwrap();
        let (stored, damage) = read(&message, Some(&envelope[..envelope.floor_char_boundary(cut.index(envelope.len()))]));
        prop_assert!(damage.is_some());
        prop_assert_eq!((stored.id, stored.key, stored.body), (message.id, message.key, message.body));
    }
}

#[test]
fn the_stored_form_is_what_other_languages_write() {
    let bare = Message::with_id("id", "topic", "body").key("k");
    assert_eq!(bare.envelope(), None);
    let message = bare.exchange("orders").header("raw", vec![255_u8]).kind("Placed").delay(secs(2)).expect("billing");
    let envelope = concat!(
        r#"{"exchange":"orders","headers":{"raw":{"$bytes":"/w=="}},"properties":{"type":"Placed"},"#,
        r#""delay_ms":2000,"expect":["billing"]}"#
    );
    assert_eq!(message.envelope().unwrap(), envelope);
    assert_eq!(read(&message, Some(&envelope.replacen('{', r#"{"from_a_later_release":1,"#, 1))), (message, None));
}

#[test]
fn the_deepest_header_of_tag_like_tables_survives_storage() {
    let wrap = |inner, _| Value::Table([("$table".into(), inner)].into());
    let message = Message::with_id("id", "topic", "").header("h", (0..MAX_HEADER_DEPTH).fold(vec![1_u8].into(), wrap));
    assert_eq!(read(&message, message.envelope().as_deref()), (message, None));
}

#[test]
fn a_tag_that_does_not_fit_is_a_plain_table() {
    for json in
        [r#"{"$bytes":"!"}"#, r#"{"$timestamp":-1}"#, r#"{"$decimal":[256,1]}"#, r#"{"$float":1}"#, r#"{"$table":1}"#]
    {
        let table: Headers = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::from_str::<Value>(json).unwrap(), Value::Table(table));
    }
    let nan = serde_json::to_string(&Value::Float(f64::NAN)).unwrap();
    assert!(matches!(serde_json::from_str(&nan).unwrap(), Value::Float(float) if float.is_nan()), "{nan}");
}

#[test]
fn a_repeat_may_differ_only_in_its_trace_and_in_a_pruned_body() {
    let held = Message::with_id("id", "topic", "body").header("traceparent", "one");
    assert!(held.clone().header("traceparent", "two").header("tracestate", "x").repeats(&held, true));
    let other_body = Message::with_id("id", "topic", "other");
    assert!(other_body.repeats(&held, false) && !other_body.repeats(&held, true));
    for other in [held.clone().key("k"), held.clone().header("h", 1), Message::with_id("id", "other", "body")] {
        assert!(!other.repeats(&held, false), "{other:?}");
    }
}

#[test]
fn a_default_or_damaged_detail_is_the_default() {
    assert_eq!(Detail::default().encode(), None);
    for text in [None, Some(""), Some("{"), Some(r#"{"outages":999}"#)] {
        assert_eq!(Detail::decode(text), Detail::default());
    }
    assert_eq!(Detail::decode(Some(r#"{"resends":2,"from_a_later_release":1}"#)).resends, 2);
}
