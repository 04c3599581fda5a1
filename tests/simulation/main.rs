//! The real engine on paused time, over a broker and a store that inject faults.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod processes;
mod random;
mod regressions;
mod world;
