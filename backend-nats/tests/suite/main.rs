//! `NatsBroker` against real servers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod connecting;
mod plain_client;
mod publishing;
mod reading;
mod support;
#[cfg(feature = "tls")]
mod tls;
