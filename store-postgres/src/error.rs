//! Sorts the drivers' errors into outages and the rest.

use ackord_core::{Error, Failure, FailureKind};
use std::error::Error as StdError;
use std::io::ErrorKind;

/// What `ackord.fence` raises for a stale token.
pub(crate) const FENCED: &str = "AK001";
pub(crate) const IN_FAILED_TRANSACTION: &str = "25P02";
const PROTOCOL_VIOLATION: &str = "08P01";

/// An error of either driver.
pub trait DriverError: StdError + Send + Sync + Sized + 'static {
    /// The SQLSTATE and the message, if the server sent the error.
    fn report(&self) -> Option<(&str, &str)>;

    /// Whether the connection is gone, or none could be had.
    fn is_disconnection(&self) -> bool;

    /// The SQLSTATE.
    fn state(&self) -> Option<&str> {
        self.report().map(|(state, _)| state)
    }

    /// Whether the database cannot serve anyone for now, so that no statement is at fault.
    fn is_outage(&self) -> bool {
        match self.report() {
            // A real server means a wrong call by it. PgBouncer gives every error this code.
            Some((PROTOCOL_VIOLATION, message)) => {
                self.is_disconnection()
                    && !["authentication", "no such", "not allowed", "unsupported", "required"]
                        .iter()
                        .any(|refusal| message.contains(refusal))
            }
            // Connection, operator and system errors; disk, memory or connections used up; read-only; idle too long.
            Some((state, _)) => ["08", "57P", "58", "53000", "53100", "53200", "53300", "25006", "25P03"]
                .iter()
                .any(|class| state.starts_with(class)),
            None => self.is_disconnection(),
        }
    }

    /// The error of one of the store's own statements.
    fn into_error(self) -> Error {
        match self.state() {
            _ if self.is_outage() => Error::unavailable("PostgreSQL is unavailable"),
            // Deadlock or serialization; lock or statement time-out.
            Some(state) if state.starts_with("40") || matches!(state, "55P03" | "57014") => {
                Error::unavailable("PostgreSQL is busy")
            }
            _ => Error::config("cannot use PostgreSQL"),
        }
        .because(self)
    }
}

impl DriverError for tokio_postgres::Error {
    fn report(&self) -> Option<(&str, &str)> {
        self.as_db_error().map(|error| (error.code().code(), error.message()))
    }

    fn is_disconnection(&self) -> bool {
        self.is_closed()
            || self.as_db_error().is_some_and(|error| error.severity() == "FATAL")
            || self.source().and_then(|source| source.downcast_ref()).is_some_and(is_broken)
    }
}

/// The drivers also use I/O errors for a bad certificate, and for what they cannot encode or parse.
pub(crate) fn is_broken(error: &std::io::Error) -> bool {
    !matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput)
}

/// Marks a handler's failure as an outage if an outage of PostgreSQL caused it, whatever the handler called it.
pub(crate) fn excuse_outage(failure: Failure) -> Failure {
    let is_outage = failure.find::<tokio_postgres::Error>().is_some_and(DriverError::is_outage);
    #[cfg(feature = "sqlx")]
    let is_outage = is_outage || failure.find::<sqlx::Error>().is_some_and(DriverError::is_outage);
    if is_outage { failure.with_kind(FailureKind::Unavailable) } else { failure }
}
