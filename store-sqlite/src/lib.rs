//! The SQLite store of ackord: an outbox and inboxes in the application's own database file.
//!
//! ```
//! use ackord_core::Message;
//! use ackord_store_sqlite::SqliteStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("shop.db");
//! let store = SqliteStore::open(path).await?;
//! let mut db = store.connection()?;
//! db.execute("CREATE TABLE orders (id TEXT)", [])?;
//!
//! let tx = db.transaction()?;
//! tx.execute("INSERT INTO orders VALUES ('order-17')", [])?;
//! store.enqueue(&tx, Message::new("order.placed", "order-17").key("order-17"))?;
//! tx.commit()?;
//! # Ok(())
//! # }
//! ```

mod clock;
mod enqueue;
mod fault;
mod file;
mod handler;
mod migrate;
mod readers;
mod runner;
mod store;
mod tables;
mod traits;
mod transaction;
mod watcher;
mod writer;

pub use handler::SqliteHandler;
pub use rusqlite;
pub use store::SqliteStore;
pub use transaction::{Joinable, Transaction};
