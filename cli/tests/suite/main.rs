//! The real binary, against real servers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod acting;
mod bad_input;
mod checking;
mod dead_letters;
mod hints;
mod line_format;
mod reading;
mod receiving;
mod run;
mod safety;
mod sending;
mod support;
