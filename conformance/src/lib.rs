//! The suites that any ackord broker or store must pass.
//!
//! Call [`store_suite!`] or [`broker_suite!`] in a test crate, and each case becomes a named `#[test]` of that backend. The cases check the
//! contracts in the documentation of `ackord-core`'s traits, and nothing else.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a case fails by panicking")]

mod broker;
mod harness;
mod samples;
mod store;

pub use broker::run_broker_case;
pub use store::run_store_case;
