//! The Redis store against real servers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod opening;
mod outages;
mod scale;
mod support;
#[cfg(feature = "tls")]
mod tls;

mod conformance {
    use ackord_store_redis::RedisStore;

    ackord_conformance::store_suite!(async { RedisStore::connect(&ackord_testkit::redis_url()).await.unwrap() });
}
