//! The Redis store against real servers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod opening;
mod outages;
mod scale;
mod support;
#[cfg(feature = "tls")]
mod tls;
