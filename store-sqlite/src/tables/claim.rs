//! Finds work. The index that it reads holds no blocked, leased, dead or finished message.

use super::rows;
use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::broker::Limit;
use ackord_core::store::{Claimed, Token};
use rusqlite::{Connection, params};
use std::time::Duration;

const NEXT_TIMES: &str = "
    SELECT
        (SELECT min(due) FROM ackord_open INDEXED BY ackord_open_ready
         WHERE mailbox = ?1 AND blocked = 0 AND lease_end IS NULL AND due IS NOT NULL),
        (SELECT min(lease_end) FROM ackord_open INDEXED BY ackord_open_leased
         WHERE mailbox = ?1 AND lease_end IS NOT NULL)";
/// Puts messages whose lease ran out back in their old place. Their tokens stay good until they are claimed.
const LAPSE: &str =
    "UPDATE ackord_open INDEXED BY ackord_open_leased SET lease_end = NULL WHERE mailbox = ?1 AND lease_end <= ?2";
const READY: &str = "
    SELECT o.seq, o.version + 1, o.leased, o.state, o.attempts, o.error, o.detail,
           m.id, m.topic, m.key, m.envelope, m.body
    FROM ackord_open o INDEXED BY ackord_open_ready CROSS JOIN ackord_messages m ON m.seq = o.seq
    WHERE o.mailbox = ?1 AND o.blocked = 0 AND o.lease_end IS NULL AND o.due <= ?2
    ORDER BY o.due, o.seq";
const LEASE: &str = "
    UPDATE OR FAIL ackord_open SET leased = 1, lease_end = ?3, version = version + 1 WHERE seq BETWEEN ?1 AND ?2";

/// When a claim will next find something, if nothing changes.
pub(crate) fn next_time(db: &Connection, mailbox: &str) -> Result<Option<Micros>> {
    let (due, lease_end): (Option<Micros>, Option<Micros>) =
        db.prepare_cached(NEXT_TIMES)?.query_row([mailbox], |row| row.try_into())?;
    Ok(due.into_iter().chain(lease_end).min())
}

pub(crate) fn claim(
    db: &Connection,
    mailbox: &str,
    limit: Limit,
    lease: Duration,
    now: Micros,
) -> Result<Vec<Claimed>> {
    db.prepare_cached(LAPSE)?.execute(params![mailbox, now])?;
    let claimed = ready(db, mailbox, limit, now)?;
    let mut take = db.prepare_cached(LEASE)?;
    for run in rows::runs(claimed.iter().map(|claimed| claimed.token.seq).collect()) {
        take.execute([run.low, run.high, clock::after(now, lease)])?;
    }
    Ok(claimed)
}

fn ready(db: &Connection, mailbox: &str, limit: Limit, now: Micros) -> Result<Vec<Claimed>> {
    let mut statement = db.prepare_cached(READY)?;
    let mut found = statement.query(params![mailbox, now])?;
    let (mut claimed, mut bytes, at) = (Vec::new(), 0, clock::timestamp(now));
    while let Some(row) = found.next()? {
        let (message, damage) = rows::message(row, 7)?;
        bytes += message.body.len();
        let token = Token { seq: row.get(0)?, version: row.get(1)? };
        claimed.push(Claimed { token, message, progress: rows::progress(row, 3)?, abandoned: row.get(2)?, at, damage });
        if claimed.len() >= limit.messages || bytes >= limit.bytes {
            break;
        }
    }
    Ok(claimed)
}
