//! Nothing here starts a service, so no address in a configuration is ever contacted.

use crate::service::{SECRET, deliver, environment};
use ackord_courier::Config;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const URL: &str = "http://localhost/hook";

/// Every setting, and a secret wherever one can be.
const FULL: &str = r#"listen = "localhost:7070"
store = "postgres://shop:S3CRET@localhost/shop"
broker = "amqp://shop:S3CRET@localhost"
lease = "30s"
retention = "7d"
body_retention = "1h"
grace = "20s"
[relay]
enabled = true
retry = { attempts = 3, delay = "2s", factor = 1.5, max_delay = "1m" }
[receipts]
resends = 3
timeout = "2m"
queue = "receipts"
[alerts]
webhook = { env = "HOOK" }
elasticsearch = { url = "http://localhost:9200?api_key=S3CRET", index = "dead" }
[[deliver]]
queue = "dispatch"
url = "http://shop:S3CRET@localhost/S3CRET"
consumer = "riders"
bind = ["orders:order.*"]
existing = false
dead_letters_from = "graveyard"
id_from = "header:event-id"
key_from = "constant:all"
headers = ["tenant"]
retry.factor = 2
timeout = "5s"
concurrency = 4
signing_secret = "whsec_S3CRETS3CRETS3CRETS3CRETS3CRETAA"
"#;

fn parse(text: &str) -> Result<Config, String> {
    let env = |name: &str| if name == "HOOK" { Some(format!("{URL}/{SECRET}")) } else { environment(name) };
    Config::parse(text, env).map_err(|error| format!("{error} {error:?}"))
}

fn with_line(number: usize, line: &str) -> String {
    let mut lines: Vec<_> = FULL.lines().collect();
    lines[number - 1] = line;
    lines.join("\n")
}

#[test]
fn by_default_it_listens_on_loopback() {
    assert!(format!("{:?}", parse(&deliver("dispatch", URL)).unwrap()).contains("listen: 127.0.0.1:7070"));
}

#[test]
fn every_setting_is_read_and_no_secret_is_shown() {
    let config = parse(FULL).unwrap();
    assert_eq!(config.store(), Some("postgres://shop:S3CRET@localhost/shop"));
    assert_eq!(config.broker(), Some("amqp://shop:S3CRET@localhost"));
    assert!(!format!("{config:?}").contains(SECRET));
}

#[test]
fn the_samples_in_the_docs_are_valid() {
    let read = |path| std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for page in ["docs/courier.md", "docs/telemetry.md"].map(read) {
        let samples: Vec<_> = page.split("```toml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!samples.is_empty());
        for sample in samples {
            Config::parse(sample, |name| (!name.starts_with("ACKORD_")).then(|| URL.into())).unwrap();
        }
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_its_cause() {
    let long = format!("queue = \"{}\"", "q".repeat(253));
    for (number, line, cause) in [
        (1, "listen = 7070", "an address such as"),
        (1, "lisen = \"127.0.0.1:7070\"", "unknown field `lisen`"),
        (1, "S3CRET = \"\"", "unknown field"),
        (2, "store = postgres://shop:S3CRET@localhost", "quoted"),
        (2, "store = \"mysql://shop:S3CRET@localhost\"", "sqlite://"),
        (3, "broker = \"rabbit://shop:S3CRET@localhost\"", "amqp://"),
        (3, "broker = \"amqp://shop:S3CRET@localhost:port\"", "port"),
        (4, "lease = 30", "a time such as"),
        (4, "lease = \"0s\"", "from 100ms"),
        (5, "lease = \"1m\"", "duplicate"),
        (9, "enabled = \"S3CRET\"", "boolean"),
        (10, "retry = { attempts = 0 }", "above 0"),
        (10, "retry = { factor = nan }", "1 or more"),
        (12, "resends = -1", "whole number"),
        (14, &long, "over the limit"),
        (16, "webhook = { env = \"UNSET\" }", "not set"),
        (17, "elasticsearch = { url = \"http://localhost?password=S3CRET\", index = \"dead\" }", "api_key"),
        (17, "elasticsearch = { url = \"http://localhost\", index = \"Dead\" }", "lower case"),
        (18, "[deliver]", "[[deliver]]"),
        (19, "queue = \"receipts\"", "already read"),
        (19, "queue = \"receipts.dead\"", "already read"),
        (20, "url = \"localhost:8080/S3CRET\"", "http://"),
        (20, "url = \"http://localhost/S3CRET", "string"),
        (21, "consumer = \"a,b\"", "','"),
        (22, "bind = [\"orders\"]", "EXCHANGE:PATTERN"),
        (22, "bind = \"orders:#\"", "a list"),
        (24, "dead_letters_from = \"dispatch\"", "already read"),
        (25, "id_from = \"constant:1\"", "constant id"),
        (26, "key_from = \"body\"", "header:NAME"),
        (27, "headers = [\"a b\"]", "HTTP"),
        (30, "concurrency = 0", "above 0"),
        (31, "signing_secret = \"whsec_S3CRET\"", "base64"),
    ] {
        let error = parse(&with_line(number, line)).expect_err(line);
        assert!(error.starts_with(&format!("line {number}, ")) && error.contains(cause), "{line}: {error}");
        assert!(!error.contains(SECRET), "{error}");
    }
    let error = parse(&with_line(20, "")).unwrap_err();
    assert!(error.starts_with("line 18, ") && error.contains("`url`"), "{error}");
    let error = parse(&with_line(23, "existing = true")).unwrap_err();
    assert!(error.starts_with("line 22, ") && error.contains("no binding"), "{error}");
}

#[test]
fn the_two_tokens_must_differ() {
    let error = Config::parse("", |_| Some(SECRET.into())).unwrap_err().to_string();
    assert!(error.contains("must differ") && !error.contains(SECRET), "{error}");
}

#[test]
fn a_file_is_read_as_windows_saves_it_and_named_in_errors() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ackord.toml");
    let load = || Config::load(&path).map_err(|error| error.to_string());
    assert!(load().unwrap_err().contains("ackord.toml"));

    let text = "\u{feff}# é\r\n\r\nstore = 'sqlite://é.db'\r\n";
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(load().unwrap().store(), Some("sqlite://é.db"));
    }
    std::fs::write(&path, format!("{text}lease = 1")).unwrap();
    assert!(load().unwrap_err().contains("ackord.toml: line 4, column 9"));
    std::fs::write(&path, "#".repeat((1 << 20) + 1)).unwrap();
    assert!(load().unwrap_err().contains("over the limit"));
}

fn value() -> impl Strategy<Value = String> {
    let odd = [
        "0",
        "-1",
        "4294967296",
        "1e999",
        "inf",
        "true",
        "2027-01-01",
        "[]",
        "{}",
        "''",
        "S3CRET",
        "'S3CRET'",
        "['S3CRET']",
        "{ S3CRET = 1 }",
        "{ env = 'S3CRET' }",
        "'a, expected S3CRET'",
        "'999999999999999999y'",
        "'3650d'",
        "'http://a:S3CRET@[/'",
        "'S3CRET://a'",
        "'amqp://a:S3CRET/@b'",
        "'nats://a:S3CRET#@b'",
        "'redis://:S3CRET@'",
    ];
    prop_oneof![4 => select(odd.to_vec()).prop_map(String::from), 1 => ".{0,12}".prop_map(|text| format!("'{text}'"))]
}

/// [`FULL`] with one line changed or moved, or with text put in anywhere.
fn damaged() -> impl Strategy<Value = String> {
    let lines: Vec<_> = FULL.lines().collect();
    let number = || 1..=FULL.lines().count();
    let key = |number: usize| FULL.lines().nth(number - 1).unwrap().split(" =").next().unwrap();
    prop_oneof![
        4 => (number(), value()).prop_map(move |(at, value)| with_line(at, &format!("{} = {value}", key(at)))),
        1 => (number(), value(), value()).prop_map(|(at, key, value)| with_line(at, &format!("{key} = {value}"))),
        1 => (number(), select(lines)).prop_map(|(at, line)| with_line(at, line)),
        2 => (any::<Index>(), r#"["'\[\]{}=.,#\\\n\r\x00é ]{1,3}"#).prop_map(|(at, text)| {
            let (before, after) = FULL.split_at(at.index(FULL.len()));
            format!("{before}{text}{after}")
        }),
        1 => any::<String>(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_taken_or_refused_with_a_line_and_no_secret(text in damaged()) {
        if let Err(error) = parse(&text) {
            prop_assert!(error.starts_with("line "), "{error}");
            prop_assert!(!error.to_uppercase().contains(SECRET) && !error.contains(char::is_control), "{error}");
        }
    }
}
