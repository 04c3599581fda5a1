//! One handler's transaction, on a connection where only the store can commit.

use super::{Body, Task};
use crate::clock;
use crate::fault::{Fault, excuse};
use crate::file::{self, BRIEF, Patience};
use crate::tables::settle;
use crate::writer::{RollBack, Stall};
use ackord_core::Failure;
use ackord_core::handler::Handled;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What the connection's hooks know.
#[derive(Default)]
pub(super) struct Signals {
    in_handler: AtomicBool,
    rolled_back: AtomicBool,
    cut_off: AtomicBool,
}

impl Signals {
    /// Fails the handler's running statement and all its later ones. SQLite rolls back when that stops a write.
    pub fn cut_off(&self) {
        self.cut_off.store(true, Relaxed);
    }
}

pub(super) struct Guarded {
    path: Arc<Path>,
    db: Option<Connection>,
    signals: Arc<Signals>,
    stall: Stall,
}

impl Guarded {
    pub fn new(path: Arc<Path>, signals: Arc<Signals>, stall: Stall) -> Self {
        Self { path, db: None, signals, stall }
    }

    pub fn attempt(&mut self, task: Task, patience: &Patience) -> Result<Handled, Failure> {
        let db = self.db.take().map_or_else(|| self.connect(patience), Ok).map_err(outage)?;
        let outcome = self.transact(&db, task, patience);
        if self.stall.is_owed() {
            self.make_up_alone(&db).ok();
        }
        self.db = Some(db);
        outcome
    }

    fn connect(&self, patience: &Patience) -> rusqlite::Result<Connection> {
        let mut db = file::for_writing(&self.path, false, patience)?;
        let [commit, rollback, progress] = [(); 3].map(|()| self.signals.clone());
        // This turns the handler's own COMMIT into a rollback, and so too each statement that would commit by itself
        // once the transaction is gone.
        db.commit_hook(Some(move || commit.in_handler.load(Relaxed)))?;
        db.rollback_hook(Some(move || rollback.rolled_back.store(true, Relaxed)))?;
        db.progress_handler(1, Some(move || progress.cut_off.load(Relaxed) && progress.in_handler.load(Relaxed)))?;
        Ok(db)
    }

    fn transact(&self, db: &Connection, task: Task, patience: &Patience) -> Result<Handled, Failure> {
        let tx = patience.insist(|| Transaction::new_unchecked(db, TransactionBehavior::Immediate)).map_err(outage)?;
        self.stall.begin();
        // A failed handler's writes are undone without letting go of the lock, so that nobody can take over a lease
        // before it is extended.
        file::run(db, "SAVEPOINT ackord_handler").map_err(outage)?;
        let outcome = self.call(task.body, &tx).and_then(|()| {
            let applied = settle::settle(db, &task.mailbox, &task.done, clock::now()).map_err(outage)?;
            Ok(if applied.contains(&false) { Handled::Fenced } else { Handled::Committed })
        });
        if matches!(outcome, Ok(Handled::Committed)) {
            self.stall.make_up(db).map_err(outage)?;
            // A deferred constraint is checked here, and is the handler's fault.
            file::run(db, "COMMIT").map_err(|error| excuse(error.into()))?;
        } else if file::run(db, "ROLLBACK TO ackord_handler").is_ok() && self.stall.make_up(db).is_ok() {
            file::run(db, "COMMIT").ok();
        }
        outcome
    }

    fn call(&self, body: Body, tx: &Transaction<'_>) -> Result<(), Failure> {
        let signals = &self.signals;
        let in_time =
            || if signals.cut_off.load(Relaxed) { Err(Failure::retryable("the handler was cut off")) } else { Ok(()) };
        in_time()?;
        signals.rolled_back.store(false, Relaxed);
        signals.in_handler.store(true, Relaxed);
        let result = catch_unwind(AssertUnwindSafe(|| body(tx)));
        signals.in_handler.store(false, Relaxed);

        let result = result.map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Failure::retryable(format!("the handler panicked: {}", text.unwrap_or("with no message")))
        })?;
        result.map_err(excuse)?;
        if signals.rolled_back.load(Relaxed) || tx.is_autocommit() {
            return Err(Failure::retryable(
                "the handler returned success, but its transaction was rolled back: it ignored an error that ends \
                 a transaction, or ran COMMIT or ROLLBACK itself",
            ));
        }
        in_time()
    }

    /// Extends the leases after the handler's transaction was lost. If this fails, the store's next write does it.
    fn make_up_alone(&self, db: &Connection) -> Result<(), Fault> {
        let (patience, _caller) = Patience::new(BRIEF);
        patience.begin(db)?;
        let _open = RollBack(db);
        self.stall.make_up(db)?;
        Ok(file::run(db, "COMMIT")?)
    }
}

fn outage(fault: impl Into<Fault>) -> Failure {
    Failure::unavailable(fault.into().0)
}
