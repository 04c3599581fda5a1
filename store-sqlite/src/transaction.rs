//! The transactions that the store can write in.

use parking_lot::ReentrantMutex;
use rusqlite::{Connection, Params, Row, ffi};
use std::cell::RefCell;
use std::sync::Arc;

/// A handler's transaction.
///
/// It lends rusqlite's connection for one call at a time. That is what lets the store roll back a handler that hangs,
/// which would otherwise keep the file's only write lock for ever. After that, every call fails.
pub struct Transaction(pub(crate) Arc<Slot>);

pub(crate) type Slot = ReentrantMutex<RefCell<Option<Connection>>>;

impl Transaction {
    /// Runs `work` on the connection, for all that rusqlite can do. Wait for nothing else inside it: the transaction
    /// cannot be taken away until `work` returns.
    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let slot = self.0.lock();
        let db = slot.borrow();
        work(db.as_ref().ok_or_else(|| {
            let reason = "the handler was cut off, and its transaction rolled back";
            rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_INTERRUPT), Some(reason.into()))
        })?)
    }

    /// As [`Connection::execute`]. The statement is prepared once and kept.
    pub fn execute(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.with(|db| db.prepare_cached(sql)?.execute(params))
    }

    /// As [`Connection::execute_batch`].
    pub fn execute_batch(&self, sql: &str) -> rusqlite::Result<()> {
        self.with(|db| db.execute_batch(sql))
    }

    /// As [`Connection::query_row`]. The statement is prepared once and kept.
    pub fn query_row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.with(|db| db.prepare_cached(sql)?.query_row(params, read))
    }
}

/// A transaction that the store can join: rusqlite's [`Transaction`](rusqlite::Transaction) or
/// [`Savepoint`](rusqlite::Savepoint), a [`Connection`] that has run `BEGIN`, or a handler's [`Transaction`].
pub trait Joinable {
    #[doc(hidden)]
    fn lend<T>(&self, work: impl FnOnce(&Connection) -> T) -> rusqlite::Result<T>;
}

impl Joinable for Transaction {
    fn lend<T>(&self, work: impl FnOnce(&Connection) -> T) -> rusqlite::Result<T> {
        self.with(|db| Ok(work(db)))
    }
}

macro_rules! joinable {
    ($($type:ty),*) => {$(
        impl Joinable for $type {
            fn lend<T>(&self, work: impl FnOnce(&Connection) -> T) -> rusqlite::Result<T> {
                Ok(work(self))
            }
        }
    )*};
}

joinable!(Connection, rusqlite::Transaction<'_>, rusqlite::Savepoint<'_>);
