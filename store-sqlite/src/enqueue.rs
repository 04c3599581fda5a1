//! What the store does inside the application's own transaction.

use crate::fault::{self, Fault};
use crate::tables::insert;
use crate::{Joinable, SqliteStore, clock, file};
use ackord_core::message::{check_consumer, check_name};
use ackord_core::{Error, Mailbox, Message};
use rusqlite::Connection;

impl SqliteStore {
    /// Adds `message` to the outbox, to be sent if and only if `tx` commits, and returns its id.
    ///
    /// `tx` is a [`Transaction`](rusqlite::Transaction) or a [`Savepoint`](rusqlite::Savepoint) on any connection to
    /// the store's file, or a handler's own. A message that the outbox already holds is left as it is.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the message breaks a limit, [`Error::Conflict`] if a different one has its id, and
    /// [`Error::Config`] if `tx` is on another file or is not an open transaction. No part of the message is then stored.
    pub fn enqueue(&self, tx: &impl Joinable, message: Message) -> Result<String, Error> {
        message.validate()?;
        self.join(tx, |tx| insert::Inserter::new(tx, &Mailbox::Outbox.to_string(), clock::now())?.enqueue(&message))?;
        self.0.watcher.hurry();
        Ok(message.id)
    }

    /// Whether `consumer` sees `id` for the first time. The answer becomes "no" when `tx` commits, so a consumer loop
    /// that makes its writes in `tx` makes them once.
    ///
    /// The id is kept as a finished message in that consumer's inbox, until clean-up removes it.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a name is empty or too long, and [`Error::Config`] as for [`enqueue`](Self::enqueue).
    pub fn first_time(&self, tx: &impl Joinable, consumer: &str, id: &str) -> Result<bool, Error> {
        check_consumer(consumer)?;
        check_name("id", id)?;
        self.join(tx, |tx| insert::Inserter::new(tx, &Mailbox::inbox(consumer).to_string(), clock::now())?.remember(id))
    }

    fn join<T>(&self, tx: &impl Joinable, work: impl FnOnce(&Connection) -> fault::Result<T>) -> Result<T, Error> {
        tx.lend(|tx| self.within(tx, || work(tx))).map_err(Fault::from)?
    }

    /// Runs `work` in a savepoint, so that it leaves all its rows or none even if the caller commits after an error.
    ///
    /// Its first statement must write: in a deferred transaction, a read would forfeit the wait for the write lock.
    fn within<T>(&self, tx: &Connection, work: impl FnOnce() -> fault::Result<T>) -> Result<T, Error> {
        if tx.path() != self.0.name.as_deref() {
            let other = tx.path().filter(|path| !path.is_empty()).unwrap_or(":memory:");
            return Err(Error::config(format!(
                "the transaction is on another database, {other:?}; open its connection on the store's file, {:?}",
                self.0.path
            )));
        }
        if tx.is_autocommit() {
            return Err(Error::config("no transaction is open: none was begun, or an earlier error rolled it back"));
        }
        file::run(tx, "SAVEPOINT ackord").map_err(Fault::from)?;
        let result = work().and_then(|value| Ok(file::run(tx, "RELEASE ackord").map(|()| value)?));
        if result.is_err() && tx.execute_batch("ROLLBACK TO ackord; RELEASE ackord").is_err() {
            file::roll_back(tx);
        }
        Ok(result?)
    }
}
