#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod failure;
mod lifecycle_properties;
mod lifecycle_table;
mod limits;
mod names;
mod receipts;
mod retry;
mod serialization;

use proptest::test_runner::{Config, RngSeed};
use std::time::Duration;

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
