use crate::secs;
use ackord_core::Message;
use ackord_core::message::*;
use std::time::Duration;

fn valid() -> Message {
    Message::with_id("id", "topic", "")
}

/// Checks that the first message is valid, and that the error for the second has each of `words`.
#[track_caller]
fn assert_boundary(within: Message, over: Message, words: &[&str]) {
    within.validate().unwrap();
    let error = over.validate().unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error:?} lacks one of {words:?}");
}

type Field = (&'static str, fn(&str) -> Message);

const NAMES: [Field; 5] = [
    ("id", |text| valid().id(text)),
    ("topic", |text| Message::with_id("id", text, "")),
    ("exchange", |text| valid().exchange(text)),
    ("key", |text| valid().key(text)),
    ("consumer name", |text| valid().expect(text)),
];

#[test]
fn every_name_and_property_may_take_255_bytes() {
    let texts: [Field; 9] = [
        ("topic", |text| Message::with_id("id", text, "").exchange("orders")),
        ("header name", |text| valid().header(text, 1)),
        ("header name", |text| valid().header("outer", vec![Value::Table([(text.into(), Value::Null)].into())])),
        ("content type", |text| valid().content_type(text)),
        ("content encoding", |text| valid().content_encoding(text)),
        ("correlation id", |text| valid().correlation_id(text)),
        ("reply-to", |text| valid().reply_to(text)),
        ("type", |text| valid().kind(text)),
        ("app id", |text| {
            let mut message = valid();
            message.properties.app_id = Some(text.into());
            message
        }),
    ];
    let longest = "語".repeat(85);
    for (field, with) in NAMES.into_iter().chain(texts) {
        assert_boundary(with(&longest), with(&format!("{longest}x")), &[field, "256", "255"]);
    }
}

#[test]
fn a_name_is_not_empty_and_has_no_nul() {
    for (field, with) in NAMES {
        assert_boundary(with(" "), with(""), &[field, "empty"]);
        assert_boundary(with("a\u{1}"), with("a\0"), &[field, "\\0"]);
    }
    let through_exchange = |topic| Message::with_id("id", topic, "").exchange("fanout");
    assert_boundary(through_exchange(""), through_exchange("\0"), &["topic"]);
    assert_boundary(valid().expect("a;b"), valid().expect("a,b"), &["consumer name", "','"]);
}

#[test]
fn headers_may_take_64_kib() {
    let taking = |size: usize| valid().header("h", "x".repeat(size - 7));
    assert_boundary(taking(65_536), taking(65_537), &["headers", "65537", "65536"]);
}

#[test]
fn headers_are_measured_as_an_amqp_table() {
    let table = Value::Table([("ab".into(), true.into())].into());
    let sizes = [
        (Value::Null, 0),
        (true.into(), 1),
        (1.into(), 8),
        (1.5.into(), 8),
        (Value::Decimal { scale: 1, unscaled: 1 }, 8),
        (Value::Timestamp(1), 8),
        ("語".into(), 7),
        (vec![1_u8, 2].into(), 6),
        (vec![Value::Null, 1.into()].into(), 14),
        (table, 9),
    ];
    for (value, size) in sizes {
        assert_eq!(headers_size(&[("abc".into(), value.clone())].into()), 5 + size, "{value:?}");
    }
}

#[test]
fn headers_may_nest_32_levels() {
    let wrappers: [fn(Value) -> Value; 2] =
        [|inner| vec![inner].into(), |inner| Value::Table([("t".into(), inner)].into())];
    for wrap in wrappers {
        let nested = |depth| (0..depth).fold(Value::Null, |inner, _| wrap(inner));
        assert_boundary(valid().header("h", nested(32)), valid().header("h", nested(33)), &["32 levels"]);
        assert!(nested(32).is_storable() && !nested(33).is_storable());
    }
}

#[test]
fn a_body_may_take_16_mib() {
    let taking = |size| Message::with_id("id", "topic", vec![0; size]);
    assert_boundary(taking(16 << 20), taking((16 << 20) + 1), &["body", "16777216"]);
}

#[test]
fn a_message_may_expect_64_consumers() {
    let expecting = |count| (0..count).fold(valid(), |message, n: usize| message.expect(n.to_string()));
    assert_boundary(expecting(64), expecting(65), &["64"]);
}

#[test]
fn a_delay_or_time_to_live_may_be_ten_years() {
    let decade = secs(315_360_000);
    for over in [decade + Duration::from_nanos(1), Duration::MAX] {
        assert_boundary(valid().delay(decade), valid().delay(over), &["delay", "ten years"]);
        assert_boundary(valid().ttl(decade), valid().ttl(over), &["time to live", "ten years"]);
    }
}
