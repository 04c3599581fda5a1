#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod conformance;
mod fixture;
mod handlers;
mod opening;
mod sharing;
mod transactions;
