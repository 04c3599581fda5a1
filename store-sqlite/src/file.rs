//! Connections to the file, and waiting for its locks.

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Result};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How long the engine's calls wait for a lock before they report an outage.
pub(crate) const BRIEF: Duration = Duration::from_secs(5);
/// How long the application's calls wait: longer than a handler may run by default.
pub(crate) const GENEROUS: Duration = Duration::from_secs(600);
/// SQLite's own busy time-out backs off to 100 ms, and so misses the short gaps that a busy writer leaves.
const RETRY: Duration = Duration::from_millis(1);

/// In WAL mode, only `FULL` makes a commit survive a power cut. macOS needs `fullfsync` too.
const DURABLE: &str = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864";
/// A batch fits in the cache, and several fit in the log between checkpoints.
const BATCHES: &str = "PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000";

/// Opens the file with no busy time-out, and reads nothing yet.
pub(crate) fn open(path: &Path, create: bool) -> Result<Connection> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, create);
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(Duration::ZERO)?;
    db.set_prepared_statement_cache_capacity(128);
    Ok(db)
}

/// A connection for the store's writes. It waits for locks only through [`Patience`].
pub(crate) fn for_writing(path: &Path, create: bool, patience: &Patience) -> Result<Connection> {
    let db = open(path, create)?;
    patience.insist(|| db.execute_batch(DURABLE).and_then(|()| db.execute_batch(BATCHES)))?;
    Ok(db)
}

pub(crate) fn for_reading(path: &Path) -> Result<Connection> {
    let db = open(path, false)?;
    db.busy_timeout(BRIEF)?;
    plan_once(&db)?;
    Ok(db)
}

/// For a connection that runs only the store's SQL. Once the file has statistics, SQLite would otherwise plan a
/// statement again each time that it is given new values.
pub(crate) fn plan_once(db: &Connection) -> Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}

pub(crate) fn for_application(path: &Path) -> Result<Connection> {
    fn wait(tries: i32) -> bool {
        std::thread::sleep(RETRY);
        RETRY * tries.unsigned_abs() < GENEROUS
    }
    let mut db = open(path, false)?;
    db.busy_handler(Some(wait))?;
    db.execute_batch(DURABLE)?;
    db.set_transaction_behavior(rusqlite::TransactionBehavior::Immediate);
    Ok(db)
}

/// Runs a statement that has no parameters, without parsing it again.
pub(crate) fn run(db: &Connection, sql: &str) -> Result<()> {
    db.prepare_cached(sql)?.execute([]).map(drop)
}

/// Rolls back the open transaction, if SQLite has not done so already.
pub(crate) fn roll_back(db: &Connection) {
    if !db.is_autocommit()
        && let Err(error) = run(db, "ROLLBACK")
    {
        tracing::error!(%error, "SQLite could not roll back");
    }
}

/// How long a thread waits for a lock: until a deadline, or until its [`Caller`] is dropped.
#[derive(Clone)]
pub(crate) struct Patience {
    deadline: Instant,
    caller: Weak<()>,
}

/// Held by the future that wants the result.
pub(crate) struct Caller(#[expect(dead_code, reason = "only its life matters")] Arc<()>);

impl Patience {
    pub fn new(limit: Duration) -> (Self, Caller) {
        let caller = Arc::new(());
        (Self { deadline: Instant::now() + limit, caller: Arc::downgrade(&caller) }, Caller(caller))
    }

    pub fn left(&self) -> Duration {
        if self.caller.strong_count() == 0 {
            return Duration::ZERO;
        }
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Repeats `call` while the file is locked.
    pub fn insist<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match call() {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && !self.left().is_zero() => {
                    std::thread::sleep(RETRY);
                }
                result => return result,
            }
        }
    }

    /// Takes the write lock. A transaction that began as a reader could not wait for it.
    pub fn begin(&self, db: &Connection) -> Result<()> {
        self.insist(|| run(db, "BEGIN IMMEDIATE"))
    }
}
