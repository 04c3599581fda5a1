//! The message, lifecycle and traits of ackord: all that a backend needs. Nothing here does I/O.
//!
//! Applications depend on the `ackord` crate, which re-exports what they use from this one.

pub mod broker;
mod error;
mod failure;
pub mod handler;
pub mod lifecycle;
mod mailbox;
pub mod message;
mod progress;
pub mod receipt;
pub mod retry;
pub mod store;
mod time;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use error::{Error, describe};
pub use failure::{Failure, FailureKind};
pub use jiff::Timestamp;
pub use mailbox::Mailbox;
pub use message::Message;
pub use progress::{Cause, Detail, Progress, State};
pub use secrecy::{ExposeSecret, SecretString};
pub use time::age;
