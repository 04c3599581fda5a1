//! One handler's transaction, on a connection where only the store can commit.

use super::{Body, Task};
use crate::fault::{Fault, excuse};
use crate::file::{self, BRIEF, Patience};
use crate::tables::settle;
use crate::writer::{RollBack, Stall};
use crate::{Joinable, Transaction, clock};
use ackord_core::Failure;
use ackord_core::handler::Handled;
use ackord_core::store::Change;
use rusqlite::Connection;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// What the connection's hooks know.
#[derive(Default)]
pub(super) struct Signals {
    in_handler: AtomicBool,
    rolled_back: AtomicBool,
    cut_off: AtomicBool,
}

pub(super) struct Guarded {
    path: Arc<Path>,
    tx: Transaction,
    signals: Arc<Signals>,
    stall: Stall,
}

impl Guarded {
    pub fn new(path: Arc<Path>, stall: Stall) -> Self {
        Self { path, tx: Transaction(Arc::default()), signals: Arc::default(), stall }
    }

    pub fn attempt(&self, task: Task, patience: &Patience) -> Result<Handled, Failure> {
        self.begin(patience).map_err(outage)?;
        let result = self.call(task.body);
        let ended = self.tx.with(|db| {
            self.signals.in_handler.store(false, SeqCst);
            let outcome = result.and_then(|()| self.commit(db, &task.mailbox, &task.done));
            self.end(db);
            Ok(outcome)
        });
        ended?
    }

    /// Fails the handler's running statement and all its later ones, and says whether a handler is running.
    pub fn cut_off(&self) -> bool {
        self.signals.cut_off.store(true, SeqCst);
        self.signals.in_handler.load(SeqCst)
    }

    /// Rolls a running handler back, and closes its connection.
    pub fn take_away(&self) {
        let slot = self.tx.0.lock();
        if self.signals.in_handler.swap(false, SeqCst)
            && let Some(db) = slot.take()
        {
            self.end(&db);
        }
    }

    fn connect(&self, patience: &Patience) -> rusqlite::Result<Connection> {
        let mut db = file::for_writing(&self.path, false, patience)?;
        let [commit, rollback, progress] = [(); 3].map(|()| self.signals.clone());
        // This turns the handler's own COMMIT into a rollback, and so too each statement that would commit by itself
        // once the transaction is gone.
        db.commit_hook(Some(move || commit.in_handler.load(SeqCst)))?;
        db.rollback_hook(Some(move || rollback.rolled_back.store(true, SeqCst)))?;
        db.progress_handler(1, Some(move || progress.cut_off.load(SeqCst) && progress.in_handler.load(SeqCst)))?;
        Ok(db)
    }

    fn begin(&self, patience: &Patience) -> Result<(), Fault> {
        let slot = self.tx.0.lock();
        if slot.borrow().is_none() {
            slot.replace(Some(self.connect(patience)?));
        }
        self.tx.lend(|db| {
            patience.begin(db)?;
            self.stall.begin();
            // A failed handler's writes are undone without letting go of the lock, so that nobody can take over a
            // lease before it is extended.
            file::run(db, "SAVEPOINT ackord_handler").inspect_err(|_| self.end(db))?;
            self.signals.rolled_back.store(false, SeqCst);
            self.signals.in_handler.store(true, SeqCst);
            Ok(())
        })?
    }

    fn call(&self, body: Body) -> Result<(), Failure> {
        self.check_time()?;
        let result = catch_unwind(AssertUnwindSafe(|| body(&self.tx))).map_err(|panic| Failure::panicked(&*panic))?;
        result.map_err(excuse)
    }

    fn check_time(&self) -> Result<(), Failure> {
        if self.signals.cut_off.load(SeqCst) { Err(Failure::retryable("the handler was cut off")) } else { Ok(()) }
    }

    fn commit(&self, db: &Connection, mailbox: &str, done: &[Change]) -> Result<Handled, Failure> {
        if self.signals.rolled_back.load(SeqCst) || db.is_autocommit() {
            return Err(Failure::retryable(
                "the handler returned success, but its transaction was rolled back: it ignored an error that ends \
                 a transaction, or ran COMMIT or ROLLBACK itself",
            ));
        }
        self.check_time()?;
        if settle::settle(db, mailbox, done, clock::now()).map_err(outage)?.contains(&false) {
            return Ok(Handled::Fenced);
        }
        self.stall.make_up(db).map_err(outage)?;
        // A deferred constraint is checked here, and is the handler's fault.
        file::run(db, "COMMIT").map_err(|error| excuse(error.into()))?;
        Ok(Handled::Committed)
    }

    /// Undoes whatever was not committed, and extends the leases that could not be renewed meanwhile.
    fn end(&self, db: &Connection) {
        if !db.is_autocommit() && file::run(db, "ROLLBACK TO ackord_handler").is_ok() && self.stall.make_up(db).is_ok()
        {
            file::run(db, "COMMIT").ok();
        }
        file::roll_back(db);
        if self.stall.is_owed() {
            self.make_up_alone(db).ok();
        }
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
