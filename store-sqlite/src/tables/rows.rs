//! Reads the groups of columns that several queries share.

use ackord_core::message::Parts;
use ackord_core::{Bytes, Detail, Message, Progress, State};
use rusqlite::types::Type;
use rusqlite::{Error, Result, Row};

/// Reads `id, topic, key, envelope, body`, from the column `at`. The second value is what could not be read.
pub(super) fn message(row: &Row<'_>, at: usize) -> Result<(Message, Option<String>)> {
    let bytes = |column| row.get_ref(column).map(|value| value.as_bytes_or_null().unwrap_or_default());
    let envelope = bytes(at + 3)?.map(String::from_utf8_lossy);
    Ok(Message::from_parts(Parts {
        id: row.get(at)?,
        topic: row.get(at + 1)?,
        key: row.get(at + 2)?,
        envelope: envelope.as_deref(),
        body: Bytes::copy_from_slice(bytes(at + 4)?.unwrap_or_default()),
    }))
}

/// Reads `state, attempts, error, detail`, from the column `at`. With no state, the message finished with no history.
pub(super) fn progress(row: &Row<'_>, at: usize) -> Result<Progress> {
    if row.get_ref(at)?.data_type() == Type::Null {
        return Ok(Progress::first_try());
    }
    Ok(Progress {
        state: state(row, at)?,
        attempts: row.get(at + 1)?,
        error: row.get(at + 2)?,
        detail: Detail::decode(row.get_ref(at + 3)?.as_str().ok()),
    })
}

pub(super) fn state(row: &Row<'_>, at: usize) -> Result<State> {
    let state = row.get_ref(at)?.as_str()?.parse::<State>();
    state.map_err(|error| Error::FromSqlConversionFailure(at, Type::Text, error.into()))
}

pub(super) fn count(row: &Row<'_>, at: usize) -> Result<u64> {
    row.get(at).map(i64::unsigned_abs)
}

/// A count as SQLite takes it.
pub(super) fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// Consecutive message numbers, which one statement can cover.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub low: i64,
    pub high: i64,
}

impl Run {
    /// The most in a run, which bounds how far back the start of a number's run can be.
    pub const MAX: i64 = 1024;

    pub fn len(self) -> i64 {
        self.high - self.low + 1
    }
}

pub(super) fn runs(mut numbers: Vec<i64>) -> Vec<Run> {
    numbers.sort_unstable();
    let mut runs: Vec<Run> = Vec::new();
    for seq in numbers {
        match runs.last_mut() {
            Some(run) if seq.checked_sub(1) == Some(run.high) && run.len() < Run::MAX => run.high = seq,
            _ => runs.push(Run { low: seq, high: seq }),
        }
    }
    runs
}
