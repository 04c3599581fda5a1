//! The service behind `ackord run`, for programs in any language: it relays the outbox, takes messages by HTTP,
//! delivers queues to HTTP endpoints, and serves the dashboard, metrics and health checks.
//!
//! ```no_run
//! # async fn serve(stop: impl Future<Output = ()>) -> Result<(), ackord::Error> {
//! let config = ackord_courier::Config::load("ackord.toml")?;
//! let store = ackord::store("postgres://localhost/shop").await?;
//! ackord_courier::run(config, store, ackord::broker("amqp://localhost")?, stop).await
//! # }
//! ```

mod config;
mod deliver;
mod http;
mod service;

pub use ackord::Error;
pub use config::Config;
pub use service::{Courier, run};
