//! A transactional outbox and a deduplicating inbox: messages between services, neither lost nor repeated.
//!
//! ```
//! use ackord::{Ackord, Failure, Json, LocalBroker, Message, Queue, testing::MemoryStore};
//! use std::time::Duration;
//!
//! async fn assign_rider(Json(order): Json<u64>) -> Result<(), Failure> {
//!     println!("order {order} has a rider");
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ackord::Error> {
//! let ackord = Ackord::builder(MemoryStore::new(), LocalBroker::new())
//!     .consume(Queue::new("dispatch").bind("orders", "order.placed"), assign_rider)
//!     .start()
//!     .await?;
//! ackord.send(Message::json("order.placed", &17)?.exchange("orders")).await?;
//! ackord.idle(Duration::ZERO).await?;
//! ackord.shutdown(Duration::from_secs(5)).await
//! # }
//! ```
//!
//! Whatever joins a database transaction is a method of the concrete store. Features pick the backends, and none is
//! on by default: `lapin`, `amqprs`, `nats`, `sqlite`, `postgres`, `sqlx`, `redis`, `tls` and `alerts`.

pub mod admin;
pub mod alerts;
mod builder;
mod engine;
mod handle;
mod handler;
mod health;
pub mod line;
mod local;
mod queue;
mod retry;
mod select;
mod sender;
mod telemetry;
pub mod testing;

pub use ackord_core as core;
pub use ackord_core::broker::{Broker, Overflow, Publisher};
pub use ackord_core::handler::{Attempt, Handler, Input, Json};
pub use ackord_core::message::{Headers, Value};
pub use ackord_core::receipt::ReceiptStatus;
pub use ackord_core::retry::{Exponential, Fixed, RetryPolicy};
pub use ackord_core::store::{Admin, DedupStore, MailboxStore, Store};
pub use ackord_core::{Error, Failure, FailureKind, Mailbox, Message, State, async_trait};
pub use alerts::DeadMessage;
pub use builder::Builder;
pub use handle::Ackord;
pub use handler::IntoHandler;
pub use health::{Health, Part, Problem};
pub use local::LocalBroker;
pub use queue::{Queue, Source};
pub use retry::retry;
pub use select::{StoreKind, broker, store};
pub use sender::{SendError, Sender};
pub use telemetry::record_stats;

#[cfg(feature = "amqprs")]
pub use ackord_backend_amqprs as amqprs;
#[cfg(feature = "lapin")]
pub use ackord_backend_lapin as lapin;
#[cfg(feature = "nats")]
pub use ackord_backend_nats as nats;
#[cfg(feature = "postgres")]
pub use ackord_store_postgres as postgres;
#[cfg(feature = "redis")]
pub use ackord_store_redis as redis;
#[cfg(feature = "sqlite")]
pub use ackord_store_sqlite as sqlite;
