//! Values that check themselves as they are read, so that the parser knows the line of a bad one.
//!
//! No error here quotes the value: a secret may have been pasted on the wrong line.

use ackord::Source;
use ackord::core::message::{MAX_DELAY, check_name};
use serde::Deserialize;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected text in quotes, or { env = \"NAME\" }")]
pub enum Secret {
    Text(String),
    Variable { env: String },
}

/// Defines a value that is read from `$from` by `$read`, which gives `None` for anything but `$expected`.
macro_rules! checked {
    ($name:ident($inner:ty), $from:literal as $raw:ty, $expected:literal, $read:expr) => {
        #[derive(Deserialize)]
        #[serde(try_from = $from)]
        pub struct $name(pub $inner);

        impl TryFrom<$raw> for $name {
            type Error = &'static str;

            fn try_from(raw: $raw) -> Result<Self, Self::Error> {
                let read: fn($raw) -> Option<$inner> = $read;
                read(raw).map(Self).ok_or(concat!("expected ", $expected))
            }
        }
    };
}

checked!(Listen(SocketAddr), "toml::Value" as toml::Value, "an address such as \"127.0.0.1:7070\"", |value| {
    let text = value.as_str()?;
    // Only this name is looked up, so that a mistaken line is never sent to a name server.
    if text.starts_with("localhost:") { text.to_socket_addrs().ok()?.min() } else { text.parse().ok() }
});

checked!(Time(Duration), "toml::Value" as toml::Value, "a time such as \"30s\", from 100ms to ten years", |value| {
    let time = humantime::parse_duration(value.as_str()?).ok();
    time.filter(|time| (Duration::from_millis(100)..=MAX_DELAY).contains(time))
});

checked!(Name(String), "String" as String, "a name of 1 to 255 bytes", |name| {
    check_name("name", &name).is_ok().then_some(name)
});

checked!(Binding((String, String)), "String" as String, "\"EXCHANGE:PATTERN\", such as \"orders:order.*\"", |text| {
    let (exchange, pattern) = text.split_once(':')?;
    let is_valid = check_name("name", exchange).is_ok() && (pattern.is_empty() || check_name("name", pattern).is_ok());
    is_valid.then(|| (exchange.into(), pattern.into()))
});

checked!(Origin(Source), "String" as String, "message_id, correlation_id, header:NAME or constant:TEXT", |text| {
    text.parse().ok()
});

checked!(Factor(f64), "f64" as f64, "a factor of 1 or more", |factor| {
    (factor.is_finite() && factor >= 1.0).then_some(factor)
});

checked!(HeaderName((String, axum::http::HeaderName)), "String" as String, "a name that HTTP allows", |name| {
    let forwarded = format!("ackord-header-{name}").parse().ok()?;
    (!name.is_empty()).then_some((name, forwarded))
});
