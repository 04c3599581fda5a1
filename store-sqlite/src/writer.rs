//! This store's writes, one at a time and in the order that they asked.

use crate::clock::{self, Micros};
use crate::fault::{self, Result, blocking};
use crate::file::{self, Patience};
use crate::tables::leases;
use ackord_core::Error;
use rusqlite::Connection;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A shorter hold of the write lock is no danger to a lease.
const NOTICEABLE: Duration = Duration::from_millis(20);

pub(crate) struct Writer {
    db: Arc<Mutex<Connection>>,
    pub stall: Stall,
}

impl Writer {
    pub fn new(db: Connection) -> Self {
        Self { db: Arc::new(Mutex::new(db)), stall: Stall::default() }
    }

    /// Waits behind the earlier writers. SQLite's own lock has no queue, so a busy writer would starve the others.
    pub async fn turn(&self, patience: &Patience) -> std::result::Result<OwnedMutexGuard<Connection>, Error> {
        tokio::time::timeout(patience.left(), self.db.clone().lock_owned()).await.map_err(|_| fault::locked())
    }

    /// Runs `work` in a transaction, with the time at which that got the lock.
    pub async fn write<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&Connection, Micros) -> Result<T> + Send + 'static,
    ) -> std::result::Result<T, Error> {
        let (patience, _caller) = Patience::new(limit);
        let db = self.turn(&patience).await?;
        let stall = self.stall.clone();
        blocking(move || {
            patience.begin(&db)?;
            let _open = RollBack(&db);
            stall.make_up(&db)?;
            let value = work(&db, clock::now())?;
            file::run(&db, "COMMIT")?;
            Ok(value)
        })
        .await
    }
}

/// Rolls back whatever is not committed when it is dropped.
pub(crate) struct RollBack<'a>(pub &'a Connection);

impl Drop for RollBack<'_> {
    fn drop(&mut self) {
        file::roll_back(self.0);
    }
}

/// When a handler took the write lock, and so stopped everyone from renewing their leases.
///
/// The handler's own transaction makes up for that. If SQLite rolled that back, the store's next one does.
#[derive(Clone, Default)]
pub(crate) struct Stall(Arc<parking_lot::Mutex<Option<Micros>>>);

impl Stall {
    pub fn begin(&self) {
        self.0.lock().get_or_insert_with(clock::now);
    }

    pub fn is_owed(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Gives the lost time back to every lease that was live when the stall began.
    pub fn make_up(&self, db: &Connection) -> Result<()> {
        let Some(began) = self.0.lock().take() else { return Ok(()) };
        let now = clock::now();
        if clock::between(began, now) < NOTICEABLE { Ok(()) } else { leases::extend(db, began, now - began) }
    }
}
