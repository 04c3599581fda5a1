//! Leases on messages and on names, and marks.

use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::store::Token;
use rusqlite::{Connection, params};
use std::time::Duration;

const RENEW: &str = "
    UPDATE OR FAIL ackord_open SET lease_end = iif(leased, ?4, NULL)
    WHERE seq = ?2 AND version = ?3 AND mailbox = ?1";
const EXTEND: [&str; 2] = [
    "UPDATE ackord_open INDEXED BY ackord_open_leased SET lease_end = lease_end + ?2 WHERE lease_end > ?1",
    "UPDATE ackord_leaders SET lease_end = lease_end + ?2 WHERE lease_end > ?1",
];
const LEAD: &str = "
    INSERT INTO ackord_leaders (name, holder, lease_end) VALUES (?1, ?2, ?3)
    ON CONFLICT DO UPDATE SET holder = ?2, lease_end = ?3 WHERE holder = ?2 OR lease_end <= ?4";
const RAISE: &str =
    "INSERT INTO ackord_marks (name, mark) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET mark = ?2 WHERE mark < ?2";
const MARK: &str = "SELECT coalesce((SELECT mark FROM ackord_marks WHERE name = ?1), 0)";

/// Returns the stale tokens.
pub(crate) fn renew(db: &Connection, mailbox: &str, tokens: Vec<Token>, end: Micros) -> Result<Vec<Token>> {
    let mut statement = db.prepare_cached(RENEW)?;
    let mut stale = Vec::new();
    for token in tokens {
        if statement.execute(params![mailbox, token.seq, token.version, end])? == 0 {
            stale.push(token);
        }
    }
    Ok(stale)
}

/// Adds `by` to every lease that was live at `live_at`.
pub(crate) fn extend(db: &Connection, live_at: Micros, by: Micros) -> Result<()> {
    for sql in EXTEND {
        db.prepare_cached(sql)?.execute([live_at, by])?;
    }
    Ok(())
}

pub(crate) fn lead(db: &Connection, name: &str, holder: &str, ttl: Duration, now: Micros) -> Result<bool> {
    Ok(db.prepare_cached(LEAD)?.execute(params![name, holder, clock::after(now, ttl), now])? > 0)
}

pub(crate) fn raise(db: &Connection, name: &str, to: Micros) -> Result<Micros> {
    db.prepare_cached(RAISE)?.execute(params![name, to])?;
    mark(db, name)
}

pub(crate) fn mark(db: &Connection, name: &str) -> Result<Micros> {
    Ok(db.prepare_cached(MARK)?.query_row([name], |row| row.get(0))?)
}
