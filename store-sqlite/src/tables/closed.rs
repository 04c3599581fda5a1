//! Closed messages: when each was closed, how many there are, and their clean-up.

use super::rows::{self, Run};
use crate::clock::{MINUTE, Micros};
use crate::fault::Result;
use ackord_core::store::Prune;
use rusqlite::{Connection, OptionalExtension, params};

const RECORD: &str =
    "INSERT OR REPLACE INTO ackord_closed (mailbox, low, high, at, remains) VALUES (?1, ?2, ?3, ?4, ?5)";
const UNRECORD: &str = "DELETE FROM ackord_closed WHERE mailbox = ?1 AND low = ?2";
const OLDEST: &str = "
    SELECT low, high, at FROM ackord_closed INDEXED BY ackord_closed_by_age
    WHERE mailbox = ?1 AND remains = ?2 AND at <= ?3 ORDER BY at LIMIT 1";
const TALLY: &str = "
    INSERT OR FAIL INTO ackord_minutes (mailbox, minute, finished, discarded) VALUES (?1, ?2, ?3, ?4)
    ON CONFLICT DO UPDATE SET finished = finished + ?3, discarded = discarded + ?4";
const DROP_EMPTY_MINUTE: &str =
    "DELETE FROM ackord_minutes WHERE mailbox = ?1 AND minute = ?2 AND finished = 0 AND discarded = 0";
const DISCARD: &str = "UPDATE OR FAIL ackord_messages SET discarded = 1, body = NULL WHERE seq BETWEEN ?1 AND ?2";
const DROP_BODIES: &str = "UPDATE ackord_messages SET body = NULL WHERE seq BETWEEN ?1 AND ?2";
const DROP_MESSAGES: &str = "DELETE FROM ackord_messages WHERE seq BETWEEN ?1 AND ?2";
const DROP_HISTORY: &str =
    "DELETE FROM ackord_history INDEXED BY ackord_history_by_message WHERE seq BETWEEN ?1 AND ?2";
const RETIRE: &str = "UPDATE ackord_store SET retired = ?1 WHERE retired < ?1";

/// What is kept of a closed message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Remains {
    Whole,
    Bodiless,
    /// It was discarded.
    Id,
}

impl Remains {
    fn as_str(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Bodiless => "bodiless",
            Self::Id => "id",
        }
    }
}

/// Records that these messages, which are not open, were closed now.
pub(super) fn close(db: &Connection, mailbox: &str, numbers: Vec<i64>, remains: Remains, now: Micros) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    tally(db, mailbox, now, remains, rows::limit(numbers.len()))?;
    for run in rows::runs(numbers) {
        record(db, mailbox, run, now, remains)?;
        if remains == Remains::Id {
            on_run(db, DISCARD, run)?;
            on_run(db, DROP_HISTORY, run)?;
        }
    }
    Ok(())
}

/// Deletes messages and their histories.
pub(super) fn erase(db: &Connection, run: Run) -> Result<()> {
    on_run(db, DROP_MESSAGES, run)?;
    on_run(db, DROP_HISTORY, run)?;
    db.prepare_cached(RETIRE)?.execute([run.high])?;
    Ok(())
}

pub(crate) fn prune(db: &Connection, mailbox: &str, what: Prune, closed_by: Micros, limit: usize) -> Result<usize> {
    let kinds: &[Remains] = match what {
        Prune::Bodies => &[Remains::Whole],
        Prune::Messages => &[Remains::Id, Remains::Bodiless, Remains::Whole],
    };
    let mut left = rows::limit(limit);
    for &remains in kinds {
        while left > 0
            && let Some((mut run, at)) = oldest(db, mailbox, remains, closed_by)?
        {
            if run.len() > left {
                record(db, mailbox, Run { low: run.low + left, high: run.high }, at, remains)?;
                run.high = run.low + left - 1;
            }
            left -= run.len();
            match what {
                Prune::Bodies => {
                    on_run(db, DROP_BODIES, run)?;
                    record(db, mailbox, run, at, Remains::Bodiless)?;
                }
                Prune::Messages => {
                    erase(db, run)?;
                    db.prepare_cached(UNRECORD)?.execute(params![mailbox, run.low])?;
                    tally(db, mailbox, at, remains, -run.len())?;
                    db.prepare_cached(DROP_EMPTY_MINUTE)?.execute(params![mailbox, minute(at)])?;
                }
            }
        }
    }
    Ok(usize::try_from(rows::limit(limit) - left).unwrap_or(limit))
}

/// The start of the minute that `time` is in.
pub(super) fn minute(time: Micros) -> Micros {
    time - time.rem_euclid(MINUTE)
}

fn oldest(db: &Connection, mailbox: &str, remains: Remains, closed_by: Micros) -> Result<Option<(Run, Micros)>> {
    let found = db.prepare_cached(OLDEST)?.query_row(params![mailbox, remains.as_str(), closed_by], |row| {
        Ok((Run { low: row.get(0)?, high: row.get(1)? }, row.get(2)?))
    });
    Ok(found.optional()?)
}

fn record(db: &Connection, mailbox: &str, run: Run, at: Micros, remains: Remains) -> Result<()> {
    db.prepare_cached(RECORD)?.execute(params![mailbox, run.low, run.high, at, remains.as_str()])?;
    Ok(())
}

fn tally(db: &Connection, mailbox: &str, at: Micros, remains: Remains, change: i64) -> Result<()> {
    let (finished, discarded) = if remains == Remains::Id { (0, change) } else { (change, 0) };
    db.prepare_cached(TALLY)?.execute(params![mailbox, minute(at), finished, discarded])?;
    Ok(())
}

fn on_run(db: &Connection, sql: &str, run: Run) -> Result<()> {
    db.prepare_cached(sql)?.execute([run.low, run.high])?;
    Ok(())
}
