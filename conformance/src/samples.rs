//! Content that backends tend to mangle.

use ackord_core::message::{Headers, MAX_NAME, Value};
use ackord_core::{Bytes, Message};
use std::time::Duration;

/// Names that are all different, and that a query, pattern, collation or protocol may confuse.
pub(crate) fn odd_names() -> Vec<String> {
    let short = [
        "plain",
        "PLAIN",
        "plain ",
        " plain",
        "pl_in",
        "pl%",
        "pl*",
        "1",
        "01",
        "1.0",
        "null",
        "o'brien \"quoted\"",
        "back\\slash",
        "a:b",
        "{a},[b]",
        "$1 ?1",
        "line\r\nbreak\ttab",
        "\u{1b}[31m<b>",
        "caf\u{e9}",
        "cafe\u{301}",
        "注文 🍜",
    ];
    short.into_iter().map(String::from).chain(["x".repeat(MAX_NAME), "語".repeat(MAX_NAME / 3)]).collect()
}

/// A header of each type, at its extremes.
pub(crate) fn headers() -> Headers {
    let scalars = [
        ("null", Value::Null),
        ("true", true.into()),
        ("false", false.into()),
        ("zero", 0.into()),
        ("least", i64::MIN.into()),
        ("greatest", i64::MAX.into()),
        ("float", (0.1 + 0.2).into()),
        ("whole-float", 2.0.into()),
        ("huge-float", 1e300.into()),
        ("decimal", Value::Decimal { scale: 2, unscaled: 1999 }),
        ("text", "注文 \"quoted\" \\ \r\n \0".into()),
        ("padded", " text ".into()),
        ("empty-text", "".into()),
        ("number-as-text", "17".into()),
        ("bytes", vec![0xff_u8, 0, 0xfe].into()),
        ("timestamp", Value::Timestamp(1_700_000_000)),
        ("Odd name: 語", "kept".into()),
        ("empty-array", Value::Array(Vec::new())),
        ("empty-table", Value::Table(Headers::new())),
        ("tag-like", Value::Table([("$bytes".into(), "AAAA".into())].into())),
    ];
    let mut headers: Headers = scalars.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let array = Value::Array(headers.values().cloned().chain([headers.clone().into()]).collect());
    headers.insert("table".into(), Value::Table([("array".into(), array)].into()));
    headers
}

/// `message` with every native property.
pub(crate) fn with_properties(message: Message) -> Message {
    let mut message = message
        .content_type("application/x-order; charset=utf-8")
        .content_encoding("gzip")
        .correlation_id("conversation 語")
        .reply_to("replies")
        .kind("OrderPlaced")
        .priority(7)
        .ttl(Duration::from_secs(3600));
    message.properties.timestamp = Some(1_700_000_000);
    message.properties.app_id = Some("till".into());
    message
}

/// A body that has every byte value, and does not repeat at any power of two.
pub(crate) fn body(size: usize) -> Bytes {
    let period: Vec<u8> = (0..=u8::MAX).chain([0]).collect();
    Bytes::from(period.repeat(size.div_ceil(period.len()))).slice(..size)
}
