#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod access;
mod alerts;
mod config;
mod copies;
mod delivery;
mod health;
mod intake;
mod metrics;
mod mock;
mod service;
mod traces;

use std::time::Duration;

/// How long a test waits for what must happen.
const PATIENCE: Duration = Duration::from_secs(30);
