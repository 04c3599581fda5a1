//! The PostgreSQL store of ackord, for PostgreSQL 15 and later. Any number of processes can share it, directly or
//! through PgBouncer in transaction mode.
//!
//! ```no_run
//! use ackord_core::{Failure, Message};
//! use ackord_store_postgres::{PostgresStore, Transaction, tokio_postgres};
//!
//! async fn assign_rider(order: Message, tx: &Transaction<'_>) -> Result<(), Failure> {
//!     let insert = tx.prepare_cached("INSERT INTO dispatches (order_id) VALUES ($1)").await?;
//!     tx.execute(&insert, &[&order.key]).await?;
//!     Ok(())
//! }
//!
//! # async fn example(mut db: tokio_postgres::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let store = PostgresStore::connect("postgres://shop@localhost/shop").await?;
//! let handler = store.transactional(assign_rider);
//!
//! let tx = db.transaction().await?;
//! tx.execute("INSERT INTO orders (id) VALUES ('17')", &[]).await?;
//! store.enqueue(&tx, Message::new("order.placed", "{}").key("17")).await?;
//! tx.commit().await?;
//! # Ok(()) }
//! ```

mod admin;
mod append;
mod call;
mod claim;
mod connector;
mod coordinator;
mod database;
mod enqueue;
mod error;
mod guarded;
mod handler;
mod listener;
mod migrate;
mod pool;
mod prune;
mod settings;
mod settle;
mod store;
mod watch;
mod with_deadpool;
#[cfg(feature = "sqlx")]
mod with_sqlx;

pub use deadpool_postgres::{self, Transaction};
pub use enqueue::Tx;
pub use handler::{PostgresHandler, SendFn};
#[cfg(feature = "sqlx")]
pub use sqlx;
pub use store::PostgresStore;
pub use tokio_postgres;
#[cfg(feature = "sqlx")]
pub use with_sqlx::SqlxHandlers;
