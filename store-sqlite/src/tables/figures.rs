//! Counts and summaries. None of them reads a finished message.

use super::{closed, rows};
use crate::clock::{self, MINUTE, Micros};
use crate::fault::Result;
use ackord_core::store::{BlockedKey, Overview, Stats};
use ackord_core::{Mailbox, State};
use rusqlite::{Connection, Params, Row, params};
use std::collections::BTreeMap;

/// Hops from one mailbox to the next in the index.
const MAILBOXES: &str = "
    WITH RECURSIVE mailboxes (name) AS (
        SELECT min(mailbox) FROM ackord_messages INDEXED BY ackord_messages_by_id
        UNION ALL
        SELECT (SELECT min(mailbox) FROM ackord_messages INDEXED BY ackord_messages_by_id WHERE mailbox > name)
        FROM mailboxes WHERE name IS NOT NULL
    )
    SELECT name FROM mailboxes WHERE name IS NOT NULL";
const IN_STATE: &str =
    "SELECT count(*), min(since) FROM ackord_open INDEXED BY ackord_open_by_state WHERE mailbox = ?1 AND state = ?2";
const FINISHED_AND_BLOCKERS: &str = "
    SELECT
        (SELECT coalesce(sum(finished), 0) FROM ackord_minutes WHERE mailbox = ?1),
        (SELECT count(key) FROM ackord_open INDEXED BY ackord_open_by_state
         WHERE mailbox = ?1 AND state = 'dead' AND blocked = 0)";
const BUSY: &str = "
    SELECT 1 FROM ackord_open INDEXED BY ackord_open_by_state
    WHERE mailbox = ?1 AND state IN ('pending', 'returned', 'retried') AND blocked = 0";
const THROUGHPUT: &str =
    "SELECT minute, finished FROM ackord_minutes WHERE mailbox = ?1 AND minute >= ?2 AND finished > 0";
const DEAD_ERRORS: &str = "
    SELECT coalesce(error, ''), count(*) FROM ackord_open INDEXED BY ackord_open_by_state
    WHERE mailbox = ?1 AND state = 'dead' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?2";
const BLOCKED_KEYS: &str = "
    SELECT o.key, m.id,
           (SELECT count(*) - 1 FROM ackord_open INDEXED BY ackord_open_by_key WHERE mailbox = ?1 AND key = o.key)
    FROM ackord_open o INDEXED BY ackord_open_by_state CROSS JOIN ackord_messages m NOT INDEXED ON m.seq = o.seq
    WHERE o.mailbox = ?1 AND o.state = 'dead' AND o.blocked = 0 AND o.key IS NOT NULL
    ORDER BY o.seq LIMIT ?2";

pub(crate) fn stats(db: &Connection, now: Micros) -> Result<BTreeMap<Mailbox, Stats>> {
    let names: Vec<String> = all(db, MAILBOXES, [], |row| row.get(0))?;
    // A kind of mailbox that only a newer release knows is left out.
    let known = names.iter().filter_map(|name| Some((name.parse().ok()?, name)));
    known.map(|(mailbox, name)| Ok((mailbox, of_mailbox(db, name, now)?))).collect()
}

fn of_mailbox(db: &Connection, mailbox: &str, now: Micros) -> Result<Stats> {
    let (finished, blocked_keys) = (db.prepare_cached(FINISHED_AND_BLOCKERS)?)
        .query_row([mailbox], |row| Ok((rows::count(row, 0)?, rows::count(row, 1)?)))?;
    let mut stats = Stats { blocked_keys, ..Stats::default() };
    for state in State::ALL {
        let (open, since): (u64, Option<Micros>) = (db.prepare_cached(IN_STATE)?)
            .query_row([mailbox, state.as_str()], |row| Ok((rows::count(row, 0)?, row.get(1)?)))?;
        let count = open + if state == State::Confirmed { finished } else { 0 };
        if count > 0 {
            stats.counts.insert(state, count);
        }
        if state.is_waiting() {
            stats.oldest_waiting = stats.oldest_waiting.max(since.map(|since| clock::between(since, now)));
        }
    }
    Ok(stats)
}

pub(crate) fn busy(db: &Connection, mailbox: &str) -> Result<bool> {
    Ok(db.prepare_cached(BUSY)?.exists([mailbox])?)
}

pub(crate) fn overview(db: &Connection, mailbox: &str, limit: usize, now: Micros) -> Result<Overview> {
    let (limit, hour_ago) = (rows::limit(limit), closed::minute(now) - 59 * MINUTE);
    Ok(Overview {
        throughput: all(db, THROUGHPUT, params![mailbox, hour_ago], |row| {
            Ok((clock::timestamp(row.get(0)?), rows::count(row, 1)?))
        })?,
        dead_errors: all(db, DEAD_ERRORS, params![mailbox, limit], |row| Ok((row.get(0)?, rows::count(row, 1)?)))?,
        blocked_keys: all(db, BLOCKED_KEYS, params![mailbox, limit], |row| {
            Ok(BlockedKey { key: row.get(0)?, blocker: row.get(1)?, followers: rows::count(row, 2)? })
        })?,
    })
}

fn all<T, C: FromIterator<T>>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<C> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
}
