//! `NatsBroker` against real servers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod cluster;
mod connecting;
mod malformed;
mod plain_client;
mod publishing;
mod reading;
mod support;
#[cfg(feature = "tls")]
mod tls;

mod conformance {
    ackord_conformance::broker_suite!(
        async { crate::support::broker() },
        Capabilities {
            durable_queues: true,
            inner_hash: true,
            dead_letters: false,
            queue_ttl: true,
            message_ttl: true,
            reject_when_full: true,
            drop_oldest: false
        }
    );
}
