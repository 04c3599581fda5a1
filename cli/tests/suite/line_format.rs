use ackord::line::{self, Line};
use ackord::{Message, Value};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::time::Duration;

fn name() -> impl Strategy<Value = String> {
    "[^\0]{1,12}"
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        (any::<f64>().prop_filter("NaN equals nothing", |float| !float.is_nan())).prop_map(Value::Float),
        Just(Value::Float(f64::INFINITY)),
        any::<(u8, u32)>().prop_map(|(scale, unscaled)| Value::Decimal { scale, unscaled }),
        "(?s).{0,8}".prop_map(Value::Text),
        vec(any::<u8>(), 0..8).prop_map(Value::Bytes),
        any::<u64>().prop_map(Value::Timestamp),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let table = btree_map(r"\$bytes|\$table|\$timestamp|.{0,3}", inner.clone(), 0..3);
        prop_oneof![vec(inner, 0..3).prop_map(Value::Array), table.prop_map(Value::Table)]
    })
}

prop_compose! {
    fn message()(
        (id, topic, exchange, key) in (name(), name(), option::of(name()), option::of(name())),
        body in prop_oneof![vec(any::<u8>(), 0..32), "(?s).{0,32}".prop_map(String::into_bytes)],
        headers in btree_map("(?s).{0,6}", value(), 0..3),
        expect in vec("[^\0,]{1,6}", 0..3),
        (delay, ttl, priority, broadcast) in any::<(Option<u32>, Option<u32>, Option<u8>, bool)>(),
        (kind, reply_to) in (option::of(name()), option::of(name())),
    ) -> Message {
        let mut message = Message::with_id(id, topic, body);
        (message.exchange, message.key, message.headers) = (exchange, key, headers);
        (message.expect, message.broadcast) = (expect, broadcast);
        message.delay = delay.map(|millis| Duration::from_millis(millis.into()));
        let properties = &mut message.properties;
        (properties.ttl_ms, properties.priority) = (ttl.map(Into::into), priority);
        (properties.kind, properties.reply_to) = (kind, reply_to);
        message
    }
}

fn write(messages: &[Message], end: &str) -> String {
    messages.iter().map(|message| serde_json::to_string(&Line::from(message.clone())).unwrap() + end).collect()
}

fn assert_read_or_refused(input: &[u8]) {
    match line::read(input) {
        Ok(messages) => assert!(messages.iter().all(|message| message.validate().is_ok())),
        Err(error) => {
            assert!((1..=input.iter().filter(|byte| **byte == b'\n').count() + 1).contains(&error.line));
            assert!(!error.reason.is_empty());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_reads_back(messages in vec(message(), 0..3), end in "\r?\n( ?\n)?") {
        let text = write(&messages, &end);
        prop_assert_eq!(&line::read(text.as_bytes()).unwrap(), &messages);
        let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        prop_assert_eq!(line::read(&wide[..]).unwrap(), messages);
    }

    #[test]
    fn any_bytes_are_read_or_refused(input in vec(any::<u8>(), 0..64)) {
        assert_read_or_refused(&input);
    }

    #[test]
    fn a_damaged_line_is_read_or_refused(message in message(), at: prop::sample::Index, junk in r#"[-{}\[\]",:\\0-9eu\n\x00é]{0,3}"#) {
        let mut input = write(&[message], "\n").into_bytes();
        let at = at.index(input.len());
        input.splice(at..=at, junk.bytes());
        assert_read_or_refused(&input);
    }
}

#[test]
fn an_error_ends_the_lines_and_stays_short() {
    let deep = format!(r#"{{"topic": "t", "body": "", "headers": {{"a": {}}}}}"#, "[".repeat(100_000));
    let wordy = format!(r#"{{"topic": "t", "body": "", "expect": "{}"}}"#, "é".repeat(100_000));
    for bad in [deep, wordy] {
        let input = format!("{bad}\n{{\"topic\": \"t\", \"body\": \"\"}}");
        let lines: Vec<_> = line::lines(input.as_bytes()).collect();
        assert!(matches!(&lines[..], [Err(error)] if error.line == 1 && error.reason.len() < 500), "{lines:?}");
    }
}
