//! SQLite's errors, by what the caller can do about them.

use ackord_core::{Error, Failure, FailureKind};
use rusqlite::ErrorCode;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// An [`Error`] that `?` can make from the driver's.
#[derive(Debug)]
pub(crate) struct Fault(pub Error);

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Error::config("the SQLite file is damaged"),
            Some(ErrorCode::DatabaseBusy) => return Self(locked().because(error)),
            _ => Error::unavailable("the SQLite store failed"),
        };
        Self(kind.because(error))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

pub(crate) fn locked() -> Error {
    Error::unavailable("another transaction holds the SQLite write lock")
}

/// Whether the database is at fault, and not the statement.
pub(crate) fn is_outage(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        Some(
            DatabaseBusy
                | DiskFull
                | ReadOnly
                | SystemIoFailure
                | CannotOpen
                | OutOfMemory
                | FileLockingProtocolFailed
                | DatabaseCorrupt
                | NotADatabase
        )
    )
}

/// Keeps an outage of the database from being charged to the message whose handler met it.
pub(crate) fn excuse(failure: Failure) -> Failure {
    if failure.find().is_some_and(is_outage) { failure.with_kind(FailureKind::Unavailable) } else { failure }
}

/// Runs `work` off the async runtime.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> std::result::Result<T, Error> {
    let ended = tokio::task::spawn_blocking(work).await;
    Ok(ended.map_err(|error| Error::unavailable("a call to SQLite did not finish").because(error))??)
}
