//! Backends by URL.

use crate::{Broker, Error, LocalBroker, Store};
use std::sync::Arc;

/// Makes a backend if its feature is on, and otherwise names the feature.
macro_rules! with_feature {
    ($feature:literal, $scheme:expr, $backend:expr) => {{
        #[cfg(feature = $feature)]
        return Ok(Arc::new($backend));
        #[cfg(not(feature = $feature))]
        return Err(Error::config(format!("{}:// needs the `{}` feature of the ackord crate", $scheme, $feature)));
    }};
}

/// The broker that `url` names. It connects to nothing yet.
///
/// | Scheme | Feature |
/// |---|---|
/// | `local://` | none |
/// | `amqp://`, `amqps://` | `lapin`, or else `amqprs` |
/// | `amqp+lapin://`, `amqps+lapin://` | `lapin` |
/// | `amqp+amqprs://`, `amqps+amqprs://` | `amqprs` |
/// | `nats://`, `nats+tls://`, `tls://` | `nats` |
pub fn broker(url: &str) -> Result<Arc<dyn Broker>, Error> {
    let url = url.trim();
    let scheme = scheme(url);
    match scheme.as_str() {
        "local" => Ok(Arc::new(LocalBroker::new())),
        "amqp" | "amqps" if cfg!(not(any(feature = "lapin", feature = "amqprs"))) => {
            Err(Error::config(format!("{scheme}:// needs the `lapin` or the `amqprs` feature of the ackord crate")))
        }
        "amqp" | "amqps" | "amqp+lapin" | "amqps+lapin" if cfg!(feature = "lapin") || scheme.ends_with("lapin") => {
            with_feature!("lapin", scheme, crate::lapin::LapinBroker::new(url)?)
        }
        "amqp" | "amqps" | "amqp+amqprs" | "amqps+amqprs" => {
            with_feature!("amqprs", scheme, crate::amqprs::AmqprsBroker::new(url)?)
        }
        "nats" | "nats+tls" | "tls" => with_feature!("nats", scheme, crate::nats::NatsBroker::new(url)?),
        _ => Err(Error::config("a broker's URL must start with amqp://, amqps://, nats://, nats+tls:// or local://")),
    }
}

/// Opens the store that `url` names: `sqlite://PATH`, `postgres://…` or `redis://…`, each with its feature.
///
/// To enqueue in a transaction or to run transactional handlers, open the concrete store instead.
pub async fn store(url: &str) -> Result<Arc<dyn Store>, Error> {
    let url = url.trim();
    let scheme = scheme(url);
    // The stores take a scheme only in lower case.
    let url = &url.split_once("://").map(|(_, rest)| format!("{scheme}://{rest}")).unwrap_or_default();
    match StoreKind::of(url)? {
        StoreKind::Sqlite => with_feature!("sqlite", scheme, crate::sqlite::SqliteStore::connect(url).await?),
        StoreKind::Postgres => with_feature!("postgres", scheme, crate::postgres::PostgresStore::connect(url).await?),
        StoreKind::Redis => with_feature!("redis", scheme, crate::redis::RedisStore::connect(url).await?),
    }
}

/// The stores that a URL can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreKind {
    /// `sqlite://`
    Sqlite,
    /// `postgres://` or `postgresql://`
    Postgres,
    /// `redis://` or `rediss://`
    Redis,
}

impl StoreKind {
    /// Reads the scheme of `url`, in either case, and checks nothing else.
    pub fn of(url: &str) -> Result<Self, Error> {
        match scheme(url.trim()).as_str() {
            "sqlite" => Ok(Self::Sqlite),
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "redis" | "rediss" => Ok(Self::Redis),
            _ => Err(Error::config("a store's URL must start with sqlite://, postgres://, redis:// or rediss://")),
        }
    }
}

/// An unknown scheme is never echoed: in a mistyped URL it may be part of the password.
fn scheme(url: &str) -> String {
    url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default()
}
