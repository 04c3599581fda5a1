#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod access;
mod actions;
mod browser;
mod chromium;
mod inert;
mod pages;
mod site;
mod stalls;
